package sparkdeep.models

import java.nio.file.Path

import org.apache.hadoop.thirdparty.protobuf.{ByteString, UnknownFieldSet}

/**
 * An output that pairs each of a classifier's `scores` with its class, as scikit-learn's and LightGBM's
 * exports do. ONNX Runtime is slow to hand over such maps, so the graph gives the scores instead.
 *
 * @param keys the classes: strings or longs
 */
private[sparkdeep] final case class ZipMap(output: String, scores: String, keys: Seq[Any]) {
  def removal: GraphEdit = GraphEdit(
    entry => if (entry.field == Onnx.Node) entry.texts(2) == Seq(output) else entry.name == output,
    Seq(
      Onnx.node("Cast", Seq(scores), output, "to" -> Onnx.code("float")),
      Onnx.value(Onnx.Output, output, "float", Seq(-1, keys.size))
    )
  )
}

private[sparkdeep] object ZipMaps {

  /** Those whose map is an output of the graph, and is used for nothing else. */
  def read(graph: Path, name: String): Seq[ZipMap] =
    if (!GraphFile.read(graph, name).operators("ZipMap")) Nil
    else {
      val entries = GraphEntry.find(graph)(_ => true)
      val nodes = entries.filter(_.field == Onnx.Node)
      val outputs =
        entries.filter(_.field == Onnx.Output).map(_.name).diff(nodes.flatMap(_.texts(1)))
      for {
        node <- nodes if node.texts(4) == Seq("ZipMap")
        output <- node.texts(2) if outputs.contains(output)
      } yield ZipMap(output, node.texts(1).head, GraphEntry.parts(node.content, 5).flatMap(keys))
    }

  private def keys(attribute: ByteString): Seq[Any] = {
    val fields = UnknownFieldSet.parseFrom(attribute)
    val packed = GraphEntry.parts(fields, 8).map(_.newCodedInput).flatMap { numbers =>
      Iterator.continually(numbers).takeWhile(!_.isAtEnd).map(_.readInt64())
    }
    val texts: Seq[Any] = GraphEntry.parts(fields, 9).map(_.toStringUtf8)
    texts ++ packed ++ fields.getField(8).getVarintList.toArray.toVector
  }
}
