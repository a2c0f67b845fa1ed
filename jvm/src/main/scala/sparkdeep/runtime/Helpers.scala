package sparkdeep.runtime

import java.util.concurrent.{ExecutionException, FutureTask}

import scala.util.Try

/** Threads that may be idle. `offer` hands each a job, which it starts whenever it is, or never. */
private[sparkdeep] final class Helpers(offer: Runnable => Unit) {

  /** The caller does whatever no helper has started, and so never waits for a busy thread. */
  def map[A, B](items: Seq[A])(work: A => B): Seq[B] = {
    val parts = items.toVector.map(item => new FutureTask[B](() => work(item)))
    val all: Runnable = () => parts.foreach(_.run())
    if (parts.size > 1) offer(all)
    all.run()
    val outcomes =
      parts.map(part => Try(part.get)) // None may outlast the caller's hold on a model.
    try outcomes.map(_.get)
    catch { case e: ExecutionException => throw e.getCause }
  }
}
