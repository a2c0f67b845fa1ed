package sparkdeep.encoders

import org.apache.spark.sql.Row
import org.apache.spark.sql.types.{DataType, NullType, StringType}
import org.apache.spark.unsafe.types.UTF8String

import sparkdeep.InputException

/** One string column, or the two of a pair. An input has each as UTF-8, which need not be valid. */
private[sparkdeep] trait TextArguments extends Arguments {
  type Input = Seq[Array[Byte]]

  protected def takesPair: Boolean = false

  /** The most that is kept of a text, and whether that is its end. */
  protected def maxBytes: Int = Int.MaxValue
  protected def keepsEnd: Boolean = false

  def refusal(types: Seq[DataType]): Option[String] =
    if (takesPair && types.size != 2)
      Some(s"It takes a query and a text, not ${types.size} arguments")
    else if (!takesPair && types.size != 1) Some(s"It takes one argument, not ${types.size}")
    else
      types.find(each => !each.isInstanceOf[StringType] && each != NullType).map { other =>
        s"A text is a string column, but this is ${other.simpleString}"
      }

  def reader(types: Seq[DataType]): Array[Any] => Input =
    _.toList.map(value => copyOf(value.asInstanceOf[UTF8String]))

  def fromExternal(value: Any): Input = {
    val texts = value match {
      case _ if !takesPair || value == null => List(value)
      case (query, text)                    => List(query, text)
      case row: Row if row.size == 2        =>
        val isNamed = row.schema != null && row.schema.fieldNames.toSet == Set("query", "text")
        if (isNamed) List[Any](row.getAs[Any]("query"), row.getAs[Any]("text")) else row.toSeq
      case named: Map[_, _] if named.keys.toSet[Any] == Set("query", "text") =>
        List("query", "text").map(named.asInstanceOf[Map[String, Any]])
      case list: java.util.List[_] if list.size == 2 => list.toArray.toList
      case _ => throw new InputException("An item for this model is a pair: a query and a text.")
    }
    if (texts.contains(null)) null
    else
      texts.map {
        // Java would write a lone surrogate as a question mark, which is a token.
        case text: String => copyOf(UTF8String.fromString(text.replaceAll("\\p{Cs}", "\ufffd")))
        case other        =>
          throw new IllegalArgumentException(
            s"A text is a String, not a ${other.getClass.getName}."
          )
      }
  }

  private def copyOf(text: UTF8String): Array[Byte] = {
    val (source, data) = (text.getByteBuffer, new Array[Byte](text.numBytes.min(maxBytes)))
    if (keepsEnd) source.position(source.limit() - data.length)
    source.get(data)
    data
  }

  def bytes(texts: Input): Long = texts.map(_.length.toLong).sum
}
