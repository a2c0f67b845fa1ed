package sparkdeep.runtime

import ai.onnxruntime.{NodeInfo, OrtSession, TensorInfo}

import sparkdeep.models.{Description, StoredModel}

/** A graph's inputs and outputs. */
private[sparkdeep] final case class Signature(inputs: Seq[TensorSpec], outputs: Seq[TensorSpec]) {

  /** The number of rows that the graph insists on, if it does. */
  val fixedBatch: Option[Int] = inputs.flatMap(_.shape.headOption).find(_ > 0)
}

private[sparkdeep] object Signature {
  private val known = scala.collection.concurrent.TrieMap.empty[String, Signature]

  /** Loads a model's graph just far enough to know that it is sound. */
  def of(model: StoredModel): Signature = known.getOrElseUpdate(
    model.id, {
      val graph = model.folder.resolve(Description.Graph)
      val (loaded, session) = Engines.load(model.name, graph, None, tuned = false)
      try of(session)
      finally loaded.close()
    }
  )

  def of(session: OrtSession): Signature =
    Signature(specs(session.getInputInfo), specs(session.getOutputInfo))

  private def specs(nodes: java.util.Map[String, NodeInfo]): Seq[TensorSpec] =
    nodes.values.toArray(Array.empty[NodeInfo]).toList.map { node =>
      node.getInfo match {
        case info: TensorInfo =>
          TensorSpec(node.getName, Element.of(info), info.getShape.toList.map(_.max(-1).toInt))
        case _ => TensorSpec(node.getName, Element("a sequence or map"), Nil)
      }
    }
}
