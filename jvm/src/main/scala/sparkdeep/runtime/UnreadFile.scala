package sparkdeep.runtime

import java.nio.charset.StandardCharsets.UTF_8

/**
 * A file that is too large to hold, or lost in a damaged archive, has a short notice as its content.
 * From that, the functions that take it learn the row's error. `HideNotices` keeps it from all else.
 */
private[sparkdeep] object UnreadFile {
  private val Prefix = "\u0000sparkdeep: ".getBytes(UTF_8)

  /** The content that stands for a file which was not read for this reason. */
  def notice(reason: String): Array[Byte] = Prefix ++ reason.getBytes(UTF_8)

  /** The reason for a file of `size` bytes, which is more than `limit`. */
  def tooLarge(path: String, size: String, limit: Long): String =
    s"the file has $size bytes, over the limit of ${limit >> 20} MiB, a sixteenth of an " +
      "executor's heap. Raise spark.executor.memory, or spark.driver.memory in local mode, to " +
      s"read $path"

  def isNotice(content: Array[Byte]): Boolean = content.startsWith(Prefix)

  /** Why the file was not read, if `content` is such a notice. */
  def reason(content: Array[Byte]): Option[String] =
    if (!isNotice(content)) None else Some(new String(content.drop(Prefix.length), UTF_8))
}
