package sparkdeep.encoders

import org.apache.spark.sql.types.DataType

import sparkdeep.{InputException, ModelException}
import sparkdeep.models.{Description, StoredModel}
import sparkdeep.runtime.{Dense, Feed, LoadedModel, OnnxModel, Signature}

/** The columns that a function takes, and how it holds a row of them. */
private[sparkdeep] trait Arguments extends Serializable {

  /** A copy of a row's arguments, which can wait for its batch. */
  type Input >: Null <: AnyRef

  /** Why arguments of these types are refused, if they are. */
  def refusal(types: Seq[DataType]): Option[String]

  /** Whether a row with a null among its values can still have a result. */
  def takesNulls: Boolean = false

  /** How to read Spark's internal values of those types. It gets and gives nulls only if `takesNulls`. */
  def reader(types: Seq[DataType]): Array[Any] => Input

  /** The input for an item of a list or an RDD; null if it is or holds a null. */
  def fromExternal(value: Any): Input

  /** The heap that an input takes. A row function adds what its result will take. */
  def bytes(input: Input): Long
}

/**
 * From a row's columns to a graph's input tensors. It is made from a model on the driver, and holds
 * nothing that is loaded. Implementations are case classes, so that equal functions are equal.
 */
private[sparkdeep] trait Encoder extends Arguments {
  def mayFindRowsUnreadable: Boolean = true

  /** The values of `named`, in the order of the arguments. */
  def inOrder[A](named: Map[String, A]): Seq[A] =
    throw new InputException(
      s"The model takes one column with no name, but got ${named.keys.mkString(", ")}."
    )

  /** What the graph would have to take, if it does not. */
  def needsOfGraph(description: Description, signature: Signature): Option[String]

  /** `previous` is the size of the task's last batch, or 0. */
  def nextBatchSize(previous: Int, pace: Pace, onGpu: Boolean): Int

  /** Bytes that tell an input from any other, if its result may be cached. */
  def identifyingBytes(input: Input): Option[Seq[Array[Byte]]]

  /** The part of `encode` that needs the cores, if it makes a row small. `encode` takes its results. */
  def preparation: Option[(Input, LoadedModel) => Input] = None

  /** If a row runs in several parts: its output, from theirs in order and its note. */
  def join: Option[(Seq[Dense], Any) => Dense] = None

  /** Accounts for each row, or part, once. */
  def encode(rows: IndexedSeq[Input], model: LoadedModel): EncodedBatch
}

private[sparkdeep] object Encoder {

  /** The encoder that a model's description calls for. `options` are the predictor's. */
  def of(model: StoredModel, options: Map[String, Any]): Encoder = {
    val (kind, nulls) = (model.description.input, options.getOrElse("nulls", "null"))
    require(nulls == "null" || nulls == "nan", s"nulls must be null or nan, not $nulls.")
    if (nulls == "nan" && kind != "tensor")
      throw new ModelException(s"nulls is for models of tensors, but ${model.name} takes ${kind}s.")
    val description = model.description
    val prompt = TextEncoder.promptOf(model.textTower.getOrElse(model), options.get("prompt"))
    kind match {
      case "tensor" => TensorEncoder.of(model, nullsAreNaN = nulls == "nan")
      case "image"  =>
        model.textTower.fold[Encoder](ImageEncoder) { tower =>
          ImageOrTextEncoder(TextEncoder.of(tower, prompt))
        }
      case _ if description.optionalText("spans").nonEmpty => WindowsEncoder
      case _ if options.contains("labels")                 =>
        HypothesesEncoder(
          options("labels")
            .asInstanceOf[Seq[String]]
            .map(options("template").toString.replace("{}", _)),
          description.number("entailment").toInt,
          TextEncoder.keepsEnd(description)
        )
      case _ => TextEncoder.of(model, prompt)
    }
  }
}

/**
 * @param unreadable by a row's place, why it cannot be encoded. That is the row's answer.
 * @param repeats rows that have the same values as an earlier one, each with that one, whose result it gets
 * @param truncated of how many rows the model sees only a part
 */
private[sparkdeep] final case class EncodedBatch(
    groups: Seq[Group],
    unreadable: Map[Int, String],
    repeats: Seq[(Int, Int)] = Nil,
    truncated: Int = 0
)

/**
 * Rows of a batch whose tensors have one shape, so that they can run together.
 *
 * @param rows their places in the batch
 * @param notes if decoders need to know something of each row, that
 * @param parts if rows run in parts: which part of its row each one is
 */
private[sparkdeep] final case class Group(
    rows: IndexedSeq[Int],
    feeds: Seq[Feed],
    graph: OnnxModel,
    rowsPerRun: Int = Int.MaxValue,
    notes: Int => Any = _ => null,
    parts: Int => Int = _ => 0
)

/** What a row of a function's latest batch cost, on average. */
private[sparkdeep] final case class Pace(nanos: Long, inputBytes: Long, resultBytes: Long)

/** One argument with no name. */
private[sparkdeep] trait SoleArgument extends Arguments {
  protected def expected: String

  /** How to read a value of `dataType`, if that type fits. */
  def readerOf(dataType: DataType): Option[Any => Input]

  final def refusal(types: Seq[DataType]): Option[String] = types match {
    case Seq(only) if readerOf(only).nonEmpty => None
    case Seq(only) => Some(s"$expected, but this is ${only.simpleString}")
    case _         => Some(s"It takes one argument, not ${types.size}")
  }

  final def reader(types: Seq[DataType]): Array[Any] => Input =
    readerOf(types.head).get.compose[Array[Any]](_(0))
}
