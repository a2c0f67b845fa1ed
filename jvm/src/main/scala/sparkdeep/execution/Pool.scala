package sparkdeep.execution

import java.util.concurrent._
import java.util.concurrent.atomic.AtomicInteger

import sparkdeep.models.Constants
import sparkdeep.reading.{Cores, Threads}
import sparkdeep.runtime.{IdleThreads, Room}

/** Threads that all of an executor's tasks share, and a bound on the heap that their batches take. */
private[sparkdeep] sealed abstract class Pool(workers: ExecutorService, maxBytes: Long) {
  private val users = new AtomicInteger

  // The pool's lock guards these, and the fields of its shares.
  private var (heldBytes, shareCount) = (0L, 0L)
  private val waiting = new java.util.TreeSet[java.lang.Long]

  /** How many batches all operators together may have in the pool. */
  protected def capacity: Int

  /**
   * The bytes at which a batch that should have `rows` rows ends early. Large photos spend most of
   * their time being decoded, and small batches of them keep every thread busy.
   */
  def batchBytes(rows: Int): Long = (rows * Pool.BytesPerRow).min(Pool.MaxBatchBytes)

  protected def bytesForEachUser: Long = maxBytes / users.get.max(1)

  /** Counts one more operator that uses the pool, until it calls `leave`. */
  def join(): Unit = users.incrementAndGet()
  def leave(): Unit = users.decrementAndGet()

  /** Whether an operator with `pending` batches in the pool may read ahead for another. */
  def hasRoom(pending: Int): Boolean =
    pending < math.max(2, capacity / users.get.max(1)) &&
      synchronized(heldBytes < maxBytes && waiting.isEmpty)

  def submit[A](work: => A): Future[A] = workers.submit(() => work)

  /** The heap that one batch and its results take. Shares that must wait grow oldest first. */
  final class Share(rowBytes: Long) extends Room {
    private var bytes = rowBytes
    private val number = Pool.this.synchronized { heldBytes += bytes; shareCount += 1; shareCount }
    private var isAwaited = false
    @volatile var isAbandoned: Boolean = false

    def resize(resultBytes: Long, beforeWaiting: () => Unit): Unit = Pool.this.synchronized {
      val size = rowBytes + resultBytes
      def mayGrow = isAwaited || isAbandoned || size <= bytes ||
        heldBytes - bytes + size <= maxBytes && waiting.lower(number) == null
      if (!mayGrow) {
        beforeWaiting()
        waiting.add(number)
        try while (!mayGrow) Pool.this.wait()
        finally waiting.remove(number)
      }
      if (isAbandoned) throw new InterruptedException
      change(size)
    }

    /** A task waits for this batch, so it gets whatever it needs. Otherwise nothing would free room. */
    def markAwaited(): Unit = Pool.this.synchronized { isAwaited = true; change(bytes) }

    def release(): Unit = Pool.this.synchronized { isAbandoned = true; change(0) }

    private def change(size: Long): Unit = {
      heldBytes += size - bytes
      bytes = size
      if (!waiting.isEmpty) Pool.this.notifyAll()
    }
  }
}

private[sparkdeep] object Pool {
  private val Heap = Runtime.getRuntime.maxMemory
  private val BytesPerRow = 512L << 10
  private val MaxBatchBytes = Constants("batch.max_bytes").toLong

  // Its greatest size is never reached: with an unbounded queue, the core size is the size.
  private val oneForEachCore = new ThreadPoolExecutor(
    1,
    Int.MaxValue,
    60,
    TimeUnit.SECONDS,
    new LinkedBlockingQueue[Runnable],
    Threads.named("sparkdeep")
  )
  oneForEachCore.allowCoreThreadTimeOut(true)

  /**
   * For decoding and models. Spark sizes partitions by bytes, so a job often has fewer tasks than
   * cores; through this pool, any task can use them all.
   */
  object Computing extends Pool(oneForEachCore, Heap / 8) {
    protected def capacity: Int = 4 * oneForEachCore.getCorePoolSize

    override def join(): Unit = synchronized {
      super.join()
      oneForEachCore.setCorePoolSize(Cores.count)
    }
  }

  /** For waiting on a GPU, with rows that the cores have prepared. Only the heap cuts a batch short. */
  object Gpu extends Pool(Executors.newCachedThreadPool(Threads.named("sparkdeep-gpu")), Heap / 8) {
    protected val capacity: Int = 2 * Constants("gpu.runs_at_once")
    override def batchBytes(rows: Int): Long = bytesForEachUser.max(MaxBatchBytes)
  }

  /** For waiting on files. Each read has a thread, so that none queues behind one that needs room. */
  object Reading
      extends Pool(Executors.newCachedThreadPool(Threads.named("sparkdeep-read")), Heap / 16) {
    @volatile protected var capacity: Int = 0

    override def join(): Unit = {
      super.join()
      capacity = Constants("reading.files_per_core") * Cores.forReading
    }
  }

  /**
   * Lets a long batch share its work with the other computing threads. That work joins the end of the
   * pool's queue, so a thread takes it up only when no earlier batch is waiting.
   */
  val idleThreads: IdleThreads = new IdleThreads(job =>
    for (_ <- 1 until oneForEachCore.getCorePoolSize) oneForEachCore.execute(job)
  )
}
