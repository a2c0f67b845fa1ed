package sparkdeep.models

import java.nio.ByteBuffer
import java.nio.channels.FileChannel
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

import scala.collection.mutable

import sparkdeep.ModelException

/** What ONNX Runtime does not tell of an `.onnx` file: its weight files, and its operators. */
private[sparkdeep] final case class GraphFile(weightFiles: Set[String], operators: Set[String])

private[sparkdeep] object GraphFile {
  private val MaxDepth = 100

  /** For each message of `onnx.proto` that can lead to a tensor, the fields that do. */
  private val Fields: Map[String, Map[Long, String]] = Map(
    "model" -> Map(7L -> "graph", 25L -> "function"),
    "function" -> Map(7L -> "node"),
    "graph" -> Map(1L -> "node", 5L -> "tensor", 15L -> "sparse"),
    "node" -> Map(4L -> "operator", 5L -> "attribute"),
    "attribute" -> Map(5L -> "tensor", 6L -> "graph", 10L -> "tensor", 11L -> "graph"),
    "sparse" -> Map(1L -> "tensor", 2L -> "tensor"),
    "tensor" -> Map(13L -> "external")
  )

  def read(file: Path, name: String): GraphFile = {
    if (Files.size(file) > Int.MaxValue) throw damaged(name)
    val channel = FileChannel.open(file)
    try parse(channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size), name)
    finally channel.close()
  }

  private[models] def parse(bytes: ByteBuffer, name: String): GraphFile = {
    val (files, operators) = (mutable.Set.empty[String], mutable.Set.empty[String])
    def text(value: ByteBuffer): String = UTF_8.decode(value).toString
    def visit(kind: String, message: ByteBuffer, depth: Int): Unit = kind match {
      case _ if depth > MaxDepth => throw damaged(name)
      case "operator"            => operators += text(message)
      case "external"            =>
        val entry = mutable.Map.empty[Long, ByteBuffer]
        eachField(message, name)(entry.update)
        if (entry.get(1L).map(text).contains("location")) files ++= entry.get(2L).map(text)
      case _ =>
        eachField(message, name) { (number, value) =>
          Fields(kind).get(number).foreach(visit(_, value, depth + 1))
        }
    }
    visit("model", bytes, 0)
    GraphFile(files.toSet, operators.toSet)
  }

  /** Gives `use` each field of a protocol buffer that has a length, and steps over the rest. */
  private def eachField(
      message: ByteBuffer,
      name: String
  )(use: (Long, ByteBuffer) => Unit): Unit = {
    def take(length: Long): ByteBuffer = {
      if (length < 0 || length > message.remaining) throw damaged(name)
      val value = message.slice(message.position(), length.toInt)
      message.position(message.position() + length.toInt)
      value
    }
    def varint(shift: Int = 0): Long = {
      if (shift > 63 || !message.hasRemaining) throw damaged(name)
      val byte = message.get
      (byte & 127L) << shift | (if (byte < 0) varint(shift + 7) else 0)
    }
    while (message.hasRemaining) {
      val tag = varint()
      tag & 7 match {
        case 0 => varint()
        case 1 => take(8)
        case 2 => use(tag >>> 3, take(varint()))
        case 5 => take(4)
        case _ => throw damaged(name)
      }
    }
  }

  private def damaged(name: String): ModelException = new ModelException(
    s"$name could not be loaded: it is not a whole ONNX file. For a model of another framework, " +
      "run `sparkdeep convert`."
  )
}
