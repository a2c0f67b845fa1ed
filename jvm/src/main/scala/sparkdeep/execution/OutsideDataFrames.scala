package sparkdeep.execution

import org.apache.spark.sql.catalyst.CatalystTypeConverters.createToScalaConverter
import org.apache.spark.sql.sparkdeep.Internals

import sparkdeep.runtime.BatchStats

/** Runs a function on a list or an RDD. Its results are the values that a `Row` would hold. */
private[sparkdeep] object OutsideDataFrames {

  def predict(function: RowFunction, items: Seq[Any]): Seq[Any] =
    results(function)(items.iterator.map(item => function.fromExternal(item)))

  def results(function: RowFunction)(inputs: Iterator[function.Input]): Seq[Any] = {
    val pairs = batches(function)(inputs.map(((), _)), _ => ())
    val external = createToScalaConverter(function.dataType)
    try pairs.map(pair => external(pair._2)).toVector
    finally pairs.close()
  }

  def partitionFunction[K](function: RowFunction): Iterator[(K, Any)] => Iterator[(K, Any)] = {
    def counter(name: String) = Internals.activeContext.map(_.longAccumulator(name))
    val (unreadable, truncated) = (counter("unreadable rows"), counter("truncated rows"))
    rows => {
      val external = createToScalaConverter(function.dataType)
      val inputs = rows.map { case (key, value) => key -> function.fromExternal(value) }
      def count(stats: BatchStats): Unit = {
        unreadable.foreach(_.add(stats.failures.size.toLong))
        truncated.foreach(_.add(stats.truncated.toLong))
      }
      batches(function)(inputs, count)
        .map { case (key, value) => key -> external(value) }
    }
  }

  private def batches[K](function: RowFunction)(
      rows: Iterator[(K, function.Input)],
      report: BatchStats => Unit
  ): Iterator[(K, Any)] with AutoCloseable = {
    val items = rows.map { case (key, input) =>
      new Item(key, input, if (input == null) 0 else function.bytes(input))
    }
    function.inBatches(items, (_, stats) => report(stats))
  }
}
