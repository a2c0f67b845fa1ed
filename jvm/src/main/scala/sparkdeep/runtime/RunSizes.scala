package sparkdeep.runtime

import java.util.concurrent.atomic.AtomicLong

import scala.collection.concurrent.TrieMap

import org.slf4j.LoggerFactory

import sparkdeep.models.Constants

/**
 * How many rows go into each run of one graph.
 *
 * @param keepsShape whether short runs are filled up, because a GPU plans each convolution anew
 *   whenever the shape of its input changes
 */
private[runtime] final class RunSizes(model: String, keepsShape: Boolean) {
  private val maxBytes = new AtomicLong(RunSizes.MaxBytes)
  private val largestRuns = TrieMap.empty[Long, AtomicLong] // By the bytes of a row.

  def most(rowBytes: Long, limit: Int): Int = (maxBytes.get / rowBytes).toInt.min(limit).max(1)

  /** The size of the run for `rows` rows. */
  def filled(rows: Int, rowBytes: Long, limit: Int): Int =
    if (!keepsShape) rows
    else {
      val largest = largestRuns.getOrElseUpdate(rowBytes, new AtomicLong)
      largest.accumulateAndGet(rows.toLong, _ max _).toInt.min(most(rowBytes, limit)).max(rows)
    }

  /** If a run of `rows` failed for lack of memory, and can be smaller, halves all later runs. */
  def shrinksAfter(error: Throwable, rows: Int, rowBytes: Long): Boolean =
    if (RunSizes.OutOfMemory.findFirstIn(error.getMessage).isEmpty) false
    else if (rows == 1) { // The size was not the cause, and later jobs should not pay for it.
      maxBytes.set(RunSizes.MaxBytes)
      false
    } else {
      val bytes = rows / 2 * rowBytes
      if (maxBytes.getAndAccumulate(bytes, _ min _) > bytes)
        LoggerFactory
          .getLogger("sparkdeep")
          .warn(s"$model ran out of memory on $rows rows, and goes on with ${rows / 2}.")
      true
    }
}

private object RunSizes {
  private val MaxBytes = Constants("run.max_bytes").toLong
  private val OutOfMemory = Constants.words("run.out_of_memory").mkString("|").r
}
