package sparkdeep.execution

import org.apache.spark.sql.Row
import org.apache.spark.sql.sparkdeep.Internals

import sparkdeep.execution.catalyst.Values
import sparkdeep.runtime.image.{Decoded, Encoded, Image}

/** Runs a function outside a DataFrame, on and to the values that a `Row` would hold. */
private[sparkdeep] object Direct {

  def predict(function: ImageFunction, items: Seq[Any]): Seq[Any] = {
    val results =
      new Batches[Unit](function, items.iterator.map(i => new Item((), image(i))), (_, _) => ())
    val external = Values.toExternal(function.dataType)
    try results.map(pair => external(pair._2)).toVector
    finally results.close()
  }

  def partitionFunction[K](function: ImageFunction): Iterator[(K, Any)] => Iterator[(K, Any)] = {
    val unreadable = Internals.activeContext.map(_.longAccumulator("unreadable images"))
    rows => {
      val items = rows.map { case (key, value) => new Item(key, image(value)) }
      val external = Values.toExternal(function.dataType)
      new Batches[K](
        function,
        items,
        (_, tally) => unreadable.foreach(_.add(tally.failures.size.toLong))
      )
        .map { case (key, value) => key -> external(value) }
    }
  }

  private def image(value: Any): Image = value match {
    case null                                                               => null
    case data: Array[Byte]                                                  => Encoded(data)
    case image: Image                                                       => image
    case row: Row if row.schema != null && Values.isImageStruct(row.schema) =>
      def int(name: String): Int = Option(row.getAs[Integer](name)).fold(-1)(_.intValue)
      val data = Option(row.getAs[Array[Byte]]("data")).getOrElse(Array.emptyByteArray)
      Decoded(int("height"), int("width"), int("nChannels"), data)
    case other =>
      throw new IllegalArgumentException(
        s"An image is an Array[Byte] or a Row of Spark's image struct, not a ${other.getClass.getName}."
      )
  }
}
