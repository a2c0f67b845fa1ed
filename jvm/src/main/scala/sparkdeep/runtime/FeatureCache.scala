package sparkdeep.runtime

import java.nio.ByteBuffer
import java.nio.charset.StandardCharsets.UTF_8
import java.security.MessageDigest
import java.util.LinkedHashMap

import sparkdeep.runtime.image.Decoded

/**
 * Remembers features, within a bound in bytes.
 *
 * Once it is full, a newcomer gets in only if it was asked for more recently than the entry that it
 * would push out. So repeated scans of a larger table keep their hits, where plain LRU has none.
 */
private[sparkdeep] final class FeatureCache {
  import FeatureCache._

  private val kept = new LinkedHashMap[ByteBuffer, Entry](16, 0.75f, true)
  private val refused = new LinkedHashMap[ByteBuffer, java.lang.Long] // when each was last offered
  private var used = 0L
  private var clock = 0L

  def bytes: Long = synchronized(used)

  def get(key: ByteBuffer): Option[Array[Float]] = synchronized {
    clock += 1
    Option(kept.get(key)).map { entry =>
      entry.lastUse = clock
      entry.features
    }
  }

  def offer(key: ByteBuffer, features: Array[Float], capacity: Long): Unit = synchronized {
    clock += 1
    if (!kept.containsKey(key)) {
      val entry = new Entry(features, clock)
      val lastOffer = Option(refused.remove(key)).fold(-1L)(_.longValue)
      val oldest = kept.values.iterator
      var evicting = true
      while (evicting && used + entry.bytes > capacity && oldest.hasNext) {
        val victim = oldest.next()
        evicting = used > capacity || victim.lastUse < lastOffer
        if (evicting) {
          oldest.remove()
          used -= victim.bytes
        }
      }
      if (used + entry.bytes <= capacity) {
        kept.put(key, entry)
        used += entry.bytes
      } else refused.put(key, clock)
      while (refused.size > kept.size) refused.remove(refused.keySet.iterator.next())
    }
  }

  /** `model`'s results, for which it runs only on the contents that are not remembered. */
  def through(scope: String, contents: Seq[Content], capacity: Long)(
      model: Seq[Content] => Seq[Either[String, RawOutputs]]
  ): Seq[Either[String, RawOutputs]] = {
    val keys = contents.map(key(scope, _))
    val known = keys.map(get)
    val fresh = model(contents.zip(known).collect { case (content, None) => content }).iterator
    keys.zip(known).map {
      case (_, Some(features)) => Right(new RawOutputs(null, features))
      case (missed, None)      =>
        val result = fresh.next()
        result.foreach(outputs => offer(missed, outputs.features, capacity))
        result
    }
  }
}

private[sparkdeep] object FeatureCache {

  /** The executor's one cache. */
  val shared: FeatureCache = new FeatureCache

  private final class Entry(val features: Array[Float], var lastUse: Long) {
    // With its key and bookkeeping, and one refused key's.
    def bytes: Long = 4L * features.length + 400
  }

  private def key(scope: String, content: Content): ByteBuffer = {
    val layout = content match {
      case Decoded(height, width, channels, _) => s"$height $width $channels"
      case _                                   => "file"
    }
    val digest = MessageDigest.getInstance("SHA-256")
    digest.update(s"$scope $layout\n".getBytes(UTF_8))
    ByteBuffer.wrap(digest.digest(content.data))
  }
}
