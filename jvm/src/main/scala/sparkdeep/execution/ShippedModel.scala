package sparkdeep.execution

import java.io.{ObjectInputStream, ObjectOutputStream}
import java.nio.file.{Files, Paths}

import scala.collection.mutable

import org.apache.spark.SparkContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.sparkdeep.Internals

import sparkdeep.models.{Disk, StoredModel}

/**
 * A model that reaches executors by being serialised. Its files are broadcast then, once for each
 * SparkContext, so a predictor outlives a session. (`addFile` would not reach the executors of an
 * application under spark-submit, whose artifacts are isolated.)
 */
private[sparkdeep] final class ShippedModel private (
    val name: String,
    val id: String,
    folder: String
) extends Serializable {
  import ShippedModel._

  def this(model: StoredModel) = this(model.name, model.id, model.folder.toString)

  /** What came with this copy. Empty on the driver, and for executors that share its JVM. */
  @transient private var received: Parcels = Nil

  /** The model on this machine's disk. */
  @transient lazy val stored: StoredModel = {
    val onDriver = received.isEmpty || Internals.activeContext.nonEmpty
    StoredModel(name, id, if (onDriver) Paths.get(folder) else unpack(id, received))
  }

  override def equals(other: Any): Boolean = other match {
    case that: ShippedModel => id == that.id
    case _                  => false
  }
  override def hashCode: Int = id.hashCode
  override def toString: String = name

  private def writeObject(out: ObjectOutputStream): Unit = {
    out.defaultWriteObject()
    out.writeObject(Internals.activeContext.fold(received)(broadcast(_, stored)))
  }

  private def readObject(in: ObjectInputStream): Unit = {
    in.defaultReadObject()
    received = in.readObject().asInstanceOf[Parcels]
  }
}

private object ShippedModel {
  private type Parcels = Seq[(String, Seq[Broadcast[Array[Byte]]])]

  // Small enough for the block manager to spill one at a time, whatever the size of the heap.
  private val ChunkBytes = 8 << 20

  private val sent = mutable.WeakHashMap.empty[SparkContext, mutable.Map[String, Parcels]]

  private def broadcast(context: SparkContext, model: StoredModel): Parcels = synchronized {
    def parcels: Parcels = Disk.names(model.folder).toVector.map { file =>
      val stream = Files.newInputStream(model.folder.resolve(file))
      val chunks = Iterator.continually(stream.readNBytes(ChunkBytes)).takeWhile(_.nonEmpty)
      try file -> chunks.map(context.broadcast(_)).toVector
      finally stream.close()
    }
    if (context.isLocal) Nil
    else sent.getOrElseUpdate(context, mutable.Map.empty).getOrElseUpdate(model.id, parcels)
  }

  private def unpack(id: String, parcels: Parcels): java.nio.file.Path = synchronized {
    Disk.publish(Disk.scratch.resolve(id)) { folder =>
      for ((file, chunks) <- parcels) {
        Files.createDirectories(folder.resolve(file).getParent)
        val out = Files.newOutputStream(folder.resolve(file))
        try chunks.foreach(chunk => out.write(chunk.value))
        finally out.close()
      }
    }
  }
}
