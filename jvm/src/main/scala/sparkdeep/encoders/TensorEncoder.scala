package sparkdeep.encoders

import org.apache.spark.sql.Row
import org.apache.spark.sql.types.DataType

import sparkdeep.{InputException, ModelException}
import sparkdeep.models.{Constants, Description, StoredModel}
import sparkdeep.runtime._

/**
 * For each of a graph's inputs a column, or a scalar column for each of its values. Rows run with those of their own shape, never padded.
 *
 * Sparse rows go to the graph that gathers weights, if the model has one. It takes `NAME.indices`
 * and `NAME.values` for each of `sparseInputs`.
 */
private[sparkdeep] final case class TensorEncoder(
    inputs: Seq[TensorSpec],
    sparseInputs: Seq[String],
    nullsAreNaN: Boolean
)(
    modelName: String
) extends Encoder {
  import TensorEncoder._

  type Input = Array[RowValue]

  private val specs = inputs.toArray
  private val gathered = specs.map(spec => sparseInputs.contains(spec.name))

  override def takesNulls: Boolean = nullsAreNaN
  override def mayFindRowsUnreadable: Boolean = false
  def needsOfGraph(description: Description, signature: Signature): Option[String] = None
  def identifyingBytes(row: Input): Option[Seq[Array[Byte]]] = None

  private def takes: String = s"$modelName takes ${inputs.map(_.name).mkString(", ")}"

  override def inOrder[A](named: Map[String, A]): Seq[A] =
    if (named.keySet == inputs.map(_.name).toSet) inputs.map(input => named(input.name))
    else throw new InputException(s"$takes, but got ${named.keys.mkString(", ")}.")

  /** For each input, the places of the columns that feed it, if `types` are the right number. */
  private def spans(types: Seq[DataType]): Option[Seq[Range]] = {
    val ends = inputs.indices.scanLeft(0) { (start, input) =>
      val (spec, others) = (specs(input), inputs.size - input - 1)
      val isSpread = types.size > inputs.size && types.lift(start).exists(ScalarColumns.isScalar)
      start + (if (!isSpread) 1
               else if (spec.width < 0) (types.size - start - others).max(1)
               else spec.width)
    }
    Some(ends.zip(ends.tail).map { case (start, end) => start until end })
      .filter(_ => ends.last == types.size)
  }

  def refusal(types: Seq[DataType]): Option[String] = spans(types) match {
    case None =>
      val widths = inputs
        .filter(_.width > 1)
        .map(spec => s" '${spec.name}' takes one column, or ${spec.width} of scalars")
      Some(s"$takes, but got ${types.size} arguments" + widths.map("." + _).mkString)
    case Some(all) =>
      inputs
        .zip(all)
        .flatMap {
          case (spec, span) if span.size == 1 => TensorColumn.refusal(spec, types(span.head))
          case (spec, span)                   => ScalarColumns.refusal(spec, span.map(types))
        }
        .headOption
  }

  def reader(types: Seq[DataType]): Array[Any] => Input = {
    val readers = inputs
      .zip(spans(types).get)
      .map { case (spec, span) =>
        if (
          span.size > 1 || nullsAreNaN && spec.width == 1 && ScalarColumns.isScalar(
            types(span.head)
          )
        )
          new ScalarColumns(spec, span).read _
        else {
          val (read, place) =
            (new TensorColumn(spec, types(span.head), nullsAreNaN).read, span.head)
          (values: Array[Any]) => if (values(place) == null) null else read(values(place))
        }
      }
      .toArray
    values => {
      val row = new Array[RowValue](readers.length)
      var i = 0
      while (i < row.length && { row(i) = readers(i)(values); row(i) != null }) i += 1
      if (i == row.length) row else null
    }
  }

  def fromExternal(value: Any): Input = {
    val values: Seq[Any] = value match {
      case null => inputs.map(_ => null)
      case named: scala.collection.Map[_, _] if named.keys.exists(_.isInstanceOf[String]) =>
        inOrder(named.map { case (key, item) => key.toString -> item }.toMap)
      case row: Row                       => row.toSeq
      case items: scala.collection.Seq[_] => if (inputs.size == 1) Seq(value) else items.toVector
      case tuple: Product if tuple.productPrefix.startsWith("Tuple") || inputs.size > 1 =>
        tuple.productIterator.toVector
      case _ => Seq(value)
    }
    val (types, internal) = values.map(TensorValues.toInternal).unzip
    refusal(types).foreach(why => throw new InputException(s"$why."))
    if (!nullsAreNaN && internal.contains(null)) null else reader(types)(internal.toArray)
  }

  def bytes(row: Input): Long = {
    var total = 0L
    for (i <- row.indices) total += TensorColumn.bytes(row(i))
    total
  }

  /** A batch is one run. On a CPU, the rows that wait for it should stay in the core's cache too. */
  def nextBatchSize(previous: Int, pace: Pace, onGpu: Boolean): Int =
    if (onGpu) {
      val rowBytes = pace.inputBytes.max(pace.resultBytes)
      (GpuBatchBytes / rowBytes).min(GpuMaxBatch).max(1).toInt
    } else {
      val run = (RunBytes / pace.inputBytes).max(RunMinRows).min(RunMaxRows)
      run.min(BatchNanos / pace.nanos).min(BatchResultBytes / pace.resultBytes).max(1).toInt
    }

  def encode(rows: IndexedSeq[Input], model: LoadedModel): EncodedBatch = {
    val batch =
      if (sparseInputs.isEmpty) rows else rows.map(row => if (gathers(row)) allSparse(row) else row)
    val alike =
      if (batch.forall(sameShapes(_, batch.head))) Seq(batch.indices)
      else batch.indices.groupBy(i => specs.indices.map(shape(batch(i), _))).values.toVector
    val groups = alike.map { places =>
      val first = batch(places.head)
      val gathering = specs.indices.filter(gathered(_) && gathers(first))
      val feeds = specs.indices.flatMap { input =>
        val (spec, rowShape) = (specs(input), shape(first, input))
        def value(i: Int): RowValue = batch(places(i))(input)
        if (gathering.contains(input)) sparseFeeds(spec, rowShape.last, value)
        else Seq(new Feed(spec, rowShape, (i, out) => writeDense(spec, value(i), out)))
      }
      val sparseValues = gathering.map(shape(first, _).last).sum
      val limit =
        if (sparseValues > 0 && model.gpu.isEmpty) RunSparseValues / sparseValues else Int.MaxValue
      val graph = if (gathering.isEmpty) Description.Graph else Description.SparseGraph
      Group(places, feeds, model.graph(graph), limit)
    }
    EncodedBatch(groups, Map.empty)
  }

  private def gathers(row: Array[RowValue]): Boolean = {
    var i = 0
    while (i < row.length && !(gathered(i) && row(i).isInstanceOf[Sparse])) i += 1
    i < row.length
  }

  private def allSparse(row: Array[RowValue]): Array[RowValue] = Array.tabulate(row.length) { i =>
    if (!gathered(i) || row(i).isInstanceOf[Sparse]) row(i)
    else new Sparse(Array.tabulate(row(i).values.length)(_.toLong), row(i).values)
  }

  private def sameShapes(a: Array[RowValue], b: Array[RowValue]): Boolean = {
    var i = 0
    while (i < a.length && (shape(a, i).eq(shape(b, i)) || shape(a, i) == shape(b, i))) i += 1
    i == a.length
  }

  /** A gathered row is filled up with zeros to one of a few lengths, which changes no sum. */
  private def shape(row: Array[RowValue], input: Int): Seq[Int] = row(input) match {
    case dense: Dense                      => dense.shape
    case sparse: Sparse if gathered(input) =>
      val count = sparse.indices.length.max(1)
      val step = (Integer.highestOneBit(count) / 8).max(8)
      Seq(1, (count + step - 1) / step * step)
    case _ => specs(input).rowShape
  }

  private def sparseFeeds(spec: TensorSpec, length: Int, value: Int => RowValue): Seq[Feed] = {
    def feed(part: String, element: Element, shape: Seq[Int])(of: Sparse => Array[_]): Feed =
      new Feed(
        TensorSpec(s"${spec.name}.$part", element, Nil),
        shape,
        (i, out) => {
          val values = of(value(i).asInstanceOf[Sparse])
          out(values)
          out(element.allocate(length - values.length))
        }
      )
    Seq(
      feed("indices", Indices, Seq(length))(_.indices),
      feed("values", spec.element, Seq(1, length))(_.values)
    )
  }

  private def writeDense(spec: TensorSpec, value: RowValue, out: Array[_] => Unit): Unit =
    value match {
      case dense: Dense   => out(dense.values)
      case sparse: Sparse => out(sparse.scatter(spec.element, spec.width))
    }
}

private[sparkdeep] object TensorEncoder {
  private val Indices = Element("int64")
  private val BatchNanos = Constants("tensor.batch_milliseconds") * 1000000L
  private val BatchResultBytes = Constants("tensor.batch_result_bytes")
  private val GpuBatchBytes = Constants("tensor.gpu_batch_bytes")
  private val GpuMaxBatch = Constants("tensor.gpu_max_batch").toLong
  private val RunBytes = Constants("tensor.run_bytes")
  private val RunMinRows = Constants("tensor.run_min_rows").toLong
  private val RunMaxRows = Constants("tensor.run_max_rows").toLong
  private val RunSparseValues = Constants("tensor.run_sparse_values")

  def of(model: StoredModel, nullsAreNaN: Boolean): TensorEncoder = {
    val inputs = Signature.of(model).inputs
    if (inputs.isEmpty) throw new ModelException(s"${model.name} has no inputs.")
    inputs.foreach(_.checkFitsAColumn("input", model.name))
    TensorEncoder(inputs, model.description.texts("sparse_inputs"), nullsAreNaN)(model.name)
  }
}
