package sparkdeep.runtime

import java.util.concurrent.CancellationException
import java.util.concurrent.atomic.LongAdder

/** What happened while a batch ran. Only `modelling` may be called by several threads. */
private[sparkdeep] final class BatchStats(val room: Room = Room.Unlimited) {

  /** Why each unreadable row could not be read. */
  var failures: List[String] = Nil
  var truncated: Int = 0
  var decodeNanos: Long = 0
  var modelNanos: Long = 0

  def decoding[A](decode: => A): A = {
    val start = System.nanoTime
    try decode
    finally decodeNanos += System.nanoTime - start
  }

  def modelling[A](rows: Int)(run: => A): A = {
    if (room.isAbandoned) throw new CancellationException
    val start = System.nanoTime
    val result = run
    synchronized(modelNanos += System.nanoTime - start)
    BatchStats.rowsRun.add(rows.toLong)
    result
  }
}

private[sparkdeep] object BatchStats {

  /** How many rows this JVM has put through a model. */
  val rowsRun: LongAdder = new LongAdder
}
