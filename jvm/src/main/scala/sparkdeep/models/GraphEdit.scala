package sparkdeep.models

import java.io.{FileInputStream, RandomAccessFile}
import java.nio.file.{Files, Path}

import scala.collection.mutable

import org.apache.hadoop.thirdparty.protobuf.{ByteString, CodedInputStream, UnknownFieldSet}
import org.apache.hadoop.thirdparty.protobuf.WireFormat._

/** A change to a graph that is made as it loads: some entries go, and others are `added`. */
private[sparkdeep] final case class GraphEdit(
    removes: GraphEntry => Boolean,
    added: Seq[ByteString]
)

/** A node, input or output of a graph, whose tag is at `offset` in the file. */
private[sparkdeep] final case class GraphEntry(field: Int, offset: Long, content: UnknownFieldSet) {
  def name: String = texts(1).headOption.getOrElse("")

  def texts(number: Int): Seq[String] = GraphEntry.parts(content, number).map(_.toStringUtf8)
}

private[sparkdeep] object GraphEntry {
  private val Fields = Set(Onnx.Node, Onnx.Input, Onnx.Output, Onnx.InnerValue)

  // Larger nodes hold weights or trees, which no edit needs, and which should not reach the heap.
  private val MaxBytes = 8 << 20

  def parts(message: UnknownFieldSet, number: Int): Seq[ByteString] =
    message.getField(number).getLengthDelimitedList.toArray(Array.empty[ByteString]).toVector

  /** The entries that are `wanted`, of a file that `GraphFile` has read. */
  def find(file: Path)(wanted: GraphEntry => Boolean): Seq[GraphEntry] = {
    val (stream, found) = (new FileInputStream(file.toFile), mutable.Buffer.empty[GraphEntry])
    val input = CodedInputStream.newInstance(stream)
    def scan(inGraph: Boolean): Unit = while (!input.isAtEnd) {
      val (offset, tag) = (input.getTotalBytesRead.toLong, input.readTag())
      if (getTagWireType(tag) != WIRETYPE_LENGTH_DELIMITED) input.skipField(tag)
      else {
        val (field, length) = (getTagFieldNumber(tag), input.readRawVarint32())
        val outer = input.pushLimit(length)
        if (!inGraph && field == Onnx.Graph) scan(inGraph = true)
        else if (!inGraph || !Fields(field) || length > MaxBytes) input.skipRawBytes(length)
        else
          found ++= Seq(GraphEntry(field, offset, UnknownFieldSet.parseFrom(input))).filter(wanted)
        input.popLimit(outer)
      }
    }
    try scan(inGraph = false)
    finally stream.close()
    found.toVector
  }
}

private[sparkdeep] object GraphEdit {
  private val UnusedTag = 3 << 3 | WIRETYPE_LENGTH_DELIMITED

  /** Puts a copy of `graph` in `folder`, with links to its weights. */
  def copyBesideWeights(graph: Path, name: String, folder: Path): Path = {
    for (file <- GraphFile.read(graph, name).weightFiles) {
      val link = folder.resolve(file).normalize
      Files.createDirectories(link.getParent)
      if (!Files.exists(link)) Disk.linkOrCopy(graph.resolveSibling(file), link)
    }
    Files.copy(graph, folder.resolve(graph.getFileName))
  }

  /**
   * Lends `use` an edited copy of `graph`, beside links to its weights. The graph is never held in
   * memory: an entry is removed by giving it a tag that readers skip, and protobuf merges a second graph
   * at the file's end into the first.
   */
  def applied[A](edits: Seq[GraphEdit], graph: Path, name: String)(use: Path => A): A =
    if (edits.isEmpty) use(graph)
    else
      Disk.temporary(Disk.scratch) { folder =>
        val copy = copyBesideWeights(graph, name, Files.createDirectory(folder))
        val out = new RandomAccessFile(copy.toFile, "rw")
        try {
          for (entry <- GraphEntry.find(graph)(entry => edits.exists(_.removes(entry)))) {
            out.seek(entry.offset)
            out.write(UnusedTag)
          }
          out.seek(out.length)
          out.write(
            Onnx.message(Onnx.Graph -> edits.flatMap(_.added).reduce(_ concat _)).toByteArray
          )
        } finally out.close()
        use(copy)
      }
}
