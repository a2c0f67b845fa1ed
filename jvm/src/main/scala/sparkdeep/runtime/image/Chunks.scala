package sparkdeep.runtime.image

import java.nio.{ByteBuffer, ByteOrder}
import java.nio.charset.StandardCharsets.ISO_8859_1

import scala.annotation.tailrec

/** Finds the body of a chunk, without the cost of reading all of a file's metadata. */
private[image] object Chunks {
  def inPng(file: Array[Byte], name: String): Option[Array[Byte]] = find(file, name, 8, png = true)
  def inWebP(file: Array[Byte], name: String): Option[Array[Byte]] =
    find(file, name, 12, png = false)

  @tailrec
  private def find(file: Array[Byte], name: String, at: Long, png: Boolean): Option[Array[Byte]] =
    if (at + 8 > file.length) None
    else {
      val (lengthAt, nameAt) = if (png) (at.toInt, at.toInt + 4) else (at.toInt + 4, at.toInt)
      val order = if (png) ByteOrder.BIG_ENDIAN else ByteOrder.LITTLE_ENDIAN
      val length = Integer.toUnsignedLong(ByteBuffer.wrap(file).order(order).getInt(lengthAt))
      val end = at + 8 + length
      if (new String(file, nameAt, 4, ISO_8859_1) == name)
        Some(file.slice(at.toInt + 8, end.min(file.length.toLong).toInt))
      else find(file, name, end + (if (png) 4 else length % 2), png)
    }
}
