package sparkdeep.runtime

import java.nio.file.Path

import ai.onnxruntime.{NodeInfo, OrtSession, TensorInfo}

import sparkdeep.models.{GraphEntry, Onnx, StoredModel, ZipMaps}

/** A graph's inputs and outputs. */
private[sparkdeep] final case class Signature(inputs: Seq[TensorSpec], outputs: Seq[TensorSpec]) {

  /** The number of rows that the graph insists on, if it does. */
  val fixedBatch: Option[Int] = inputs.flatMap(_.shape.headOption).find(_ > 0)
}

private[sparkdeep] object Signature {
  private val known = scala.collection.concurrent.TrieMap.empty[(String, String), Signature]

  /** Loads a model's graph just far enough to know that it is sound. */
  def of(model: StoredModel): Signature = known.getOrElseUpdate(
    (model.id, model.graph), {
      val graph = model.folder.resolve(model.graph)
      val (loaded, session) = Engines.load(model.name, graph, None, None, tuned = false)
      try of(session, graph, model.name)
      finally loaded.close()
    }
  )

  def of(session: OrtSession, graph: Path, name: String): Signature = {
    val keys = ZipMaps.read(graph, name).map(each => each.output -> each.keys).toMap
    val outputs = specs(session.getOutputInfo).map(o => o.copy(keys = keys.getOrElse(o.name, Nil)))
    // The edit that took out a ZipMap put its output last.
    val order =
      if (keys.isEmpty) Nil else GraphEntry.find(graph)(_.field == Onnx.Output).map(_.name)
    Signature(specs(session.getInputInfo), outputs.sortBy(output => order.indexOf(output.name)))
  }

  private def specs(nodes: java.util.Map[String, NodeInfo]): Seq[TensorSpec] =
    nodes.values.toArray(Array.empty[NodeInfo]).toList.map { node =>
      node.getInfo match {
        case info: TensorInfo =>
          TensorSpec(node.getName, Element.of(info), info.getShape.toList.map(_.max(-1).toInt))
        case _ => TensorSpec(node.getName, Element("a sequence or map"), Nil)
      }
    }
}
