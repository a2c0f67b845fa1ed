package sparkdeep.runtime

import scala.collection.mutable

import sparkdeep.models.{Description, StoredModel}

/** A model in memory. Its parts, such as graphs and a tokenizer, each load when rows first need them. */
private[sparkdeep] final class LoadedModel(val stored: StoredModel, val gpu: Option[Int])
    extends AutoCloseable {
  val name: String = stored.name
  val description: Description = stored.description
  private val parts = mutable.Map.empty[String, Any]

  def part[A](key: String)(load: => A): A =
    synchronized(parts.getOrElseUpdate(key, load).asInstanceOf[A])

  def graph(file: String = stored.graph): OnnxModel =
    part(file)(new OnnxModel(name, stored.folder.resolve(file), gpu))

  def textTower: LoadedModel = part("text")(new LoadedModel(stored.textTower.get, gpu))

  def close(): Unit = synchronized(
    parts.values.collect { case open: AutoCloseable => open }.foreach(_.close())
  )
}
