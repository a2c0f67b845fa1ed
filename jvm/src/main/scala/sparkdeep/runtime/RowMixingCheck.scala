package sparkdeep.runtime

import java.util.Objects
import java.util.concurrent.atomic.AtomicLong

import scala.collection.mutable

import sparkdeep.ModelException
import sparkdeep.models.Constants

/**
 * Finds out whether a row's answer depends on the other rows of its run, for one choice of a graph's
 * outputs.
 *
 * Until the graph is trusted, every row of a run is compared with that row run alone. It is trusted
 * after a run whose rows differ, if a row also keeps its answer beside extreme neighbours. After that
 * only a few runs are checked. A graph that fails once `mixesRows` for good.
 *
 * `runInUsualShape` may fill a run up with copies of its row, since a GPU is slow to change shapes.
 */
private[runtime] final class RowMixingCheck(
    run: (Range, Seq[Feed]) => IndexedSeq[Array[Dense]],
    runInUsualShape: (Range, Seq[Feed]) => IndexedSeq[Array[Dense]],
    outputs: Seq[TensorSpec],
    fixedBatch: Option[Int],
    @volatile var mixesRows: Boolean
) {
  import RowMixingCheck._

  @volatile private var trusted = false
  private val runs = new AtomicLong

  def isTrusted: Boolean = trusted

  /** Whether the `results` of a run on those `rows` may be used. */
  def accepts(rows: Range, feeds: Seq[Feed], results: IndexedSeq[Array[Dense]]): Boolean = {
    if (rows.size > 1 && !passes(rows, feeds, results)) mixesRows = true
    rows.size == 1 || !mixesRows
  }

  private def passes(rows: Range, feeds: Seq[Feed], results: IndexedSeq[Array[Dense]]): Boolean = {
    lazy val tolerances = outputs.indices.map(i => tolerance(outputs(i), results.map(_(i))))
    def hasAnswer(place: Int, found: Array[Dense]): Boolean =
      outputs.indices.forall(i => agree(results(place)(i), found(i), tolerances(i)))
    def alone(place: Int): Array[Dense] =
      (if (trusted) runInUsualShape else run) (rows(place) to rows(place), feeds).head

    if (trusted)
      runs.incrementAndGet() % CheckEvery != 0 || Seq(0, rows.size - 1)
        .forall(i => hasAnswer(i, alone(i)))
    else {
      var (previous, answer, distinctRows) = (Array.empty[AnyRef], results.head, 0)
      val allAgree = rows.indices.forall { place =>
        val values = valuesOf(rows(place), feeds)
        if (place == 0 || !Objects.deepEquals(values, previous)) {
          previous = values
          answer = alone(place)
          distinctRows += 1
        }
        hasAnswer(place, answer)
      }
      // Rows that are all the same are no evidence.
      if (!allAgree || distinctRows == 1) allAgree
      else {
        trusted = besideExtremeNeighbours(rows.head, feeds).forall(hasAnswer(0, _))
        trusted
      }
    }
  }

  /** The row's answer there. None if the graph does not take made-up values. */
  private def besideExtremeNeighbours(row: Int, feeds: Seq[Feed]): Option[Array[Dense]] = {
    val trial = feeds.map { feed =>
      def write(place: Int, out: Array[_] => Unit): Unit =
        feed.write(row, values => out(if (place < 2) madeUp(values, place) else values))
      new Feed(feed.input, feed.rowShape, write)
    }
    try Some(run((0 to 2).takeRight(fixedBatch.getOrElse(3)), trial).last)
    catch { case _: ModelException => None }
  }
}

private object RowMixingCheck {
  private val CheckEvery = Constants("row_mixing.check_every")
  private val Extreme = Constants("row_mixing.extreme_value")

  /** The values of neighbour 0 or 1. Other whole numbers than those may be indices that do not exist. */
  private def madeUp(like: Array[_], neighbour: Int): Array[_] = {
    val extreme = if (neighbour == 0) Extreme.toDouble else -Extreme / 3.0
    like match {
      case _: Array[Float]  => Array.fill(like.length)(extreme.toFloat)
      case _: Array[Double] => Array.fill(like.length)(extreme)
      case _: Array[Long]   => Array.fill(like.length)(neighbour.toLong)
      case _: Array[Byte]   => Array.fill(like.length)((-neighbour).toByte) // Black, and white.
      case _                => like
    }
  }

  /** Copies of the pieces that the feeds write for a row. */
  private def valuesOf(row: Int, feeds: Seq[Feed]): Array[AnyRef] = {
    val pieces = mutable.ArrayBuffer.empty[AnyRef]
    feeds.foreach(_.write(row, pieces += _.clone()))
    pieces.toArray
  }

  private def number(row: Dense, i: Int): Double = row.values match {
    case floats: Array[Float] => floats(row.offset + i).toDouble
    case doubles              => doubles(row.offset + i).asInstanceOf[Double]
  }

  /** How far rounding may move a value, at the scale of the largest in a run. */
  private def tolerance(output: TensorSpec, rows: Seq[Dense]): Option[Double] =
    if (!output.element.isFloating) None
    else {
      var largest = 0.0
      for (row <- rows; i <- 0 until row.size) {
        val size = math.abs(number(row, i))
        if (size > largest && size <= Double.MaxValue) largest = size
      }
      Some(largest * (if (output.element.name == "float16") 1e-2 else 1e-4))
    }

  private def agree(a: Dense, b: Dense, tolerance: Option[Double]): Boolean =
    a.shape == b.shape && (0 until a.size).forall { i =>
      tolerance.exists(math.abs(number(a, i) - number(b, i)) <= _) ||
      Objects.equals(a.values(a.offset + i), b.values(b.offset + i))
    }
}
