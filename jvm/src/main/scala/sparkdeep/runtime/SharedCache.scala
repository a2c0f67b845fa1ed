package sparkdeep.runtime

import scala.collection.mutable

/**
 * Loads each value once for all threads, and keeps the `capacity` most recently used. Closing a
 * model during a run would crash the JVM, so only values with no lease are ever closed.
 */
private[sparkdeep] final class SharedCache[K, V <: AutoCloseable](capacity: Int) {
  private final class Entry {
    var leases: Int = 0 // guarded by the cache
    @volatile var value: Option[V] = None
  }

  /** Keeps `value` open until it is closed, which must happen once. */
  final class Lease private[SharedCache] (val value: V, release: () => Unit) extends AutoCloseable {
    def close(): Unit = release()
  }

  private val entries = mutable.LinkedHashMap.empty[K, Entry]

  def lease(key: K)(load: => V): Lease = {
    val entry = synchronized {
      val found = entries.remove(key).getOrElse(new Entry)
      found.leases += 1
      entries(key) = found
      found
    }
    try
      entry.synchronized {
        if (entry.value.isEmpty) entry.value = Some(load)
        new Lease(entry.value.get, () => release(entry))
      }
    catch { case e: Throwable => release(entry); throw e }
  }

  private def release(entry: Entry): Unit = {
    val evicted = synchronized {
      entry.leases -= 1
      val (empty, loaded) = entries.toList.filter(_._2.leases == 0).partition(_._2.value.isEmpty)
      val oldest = loaded.take(entries.size - empty.size - capacity)
      entries --= (empty ++ oldest).map(_._1)
      oldest
    }
    for ((_, old) <- evicted; value <- old.value) value.close()
  }
}
