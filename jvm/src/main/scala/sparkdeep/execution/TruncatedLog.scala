package sparkdeep.execution

import java.util.concurrent.atomic.AtomicLong

import org.slf4j.LoggerFactory

import sparkdeep.models.Constants
import sparkdeep.runtime.BatchStats

/** Counts truncated rows for the Spark UI. It logs this JVM's first one, and a few of the rest. */
private[execution] object TruncatedLog {
  private val log = LoggerFactory.getLogger("sparkdeep")
  private val seen = new AtomicLong

  def apply(function: String, rows: Int, stats: BatchStats): Unit = {
    stats.truncated += rows
    for (_ <- 0 until rows; count = seen.incrementAndGet())
      if (count == 1 || count % Constants("truncated.log_every") == 0)
        log.warn(s"$function truncated a text ($count so far). chunk_text splits long texts.")
  }
}
