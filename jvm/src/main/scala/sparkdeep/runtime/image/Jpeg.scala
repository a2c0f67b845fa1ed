package sparkdeep.runtime.image

import java.awt.{Point, Transparency}
import java.awt.color.ColorSpace
import java.awt.image._
import java.io.{ByteArrayInputStream, EOFException, InputStream, SequenceInputStream}
import java.util.zip.CRC32
import javax.imageio.ImageReader

import scala.util.Try

import JpegHeader.{EndOfImage, StartOfScan}

/** A JPEG, read by the JDK's libjpeg with the same result as Pillow's. */
private final class Jpeg(data: Array[Byte], header: JpegHeader)
    extends Picture(header.width, header.height, header.orientation) {
  import Jpeg._

  /**
   * libjpeg fills whatever is missing with grey. A file with no end marker or a grey last pixel may
   * still be whole: it is if its pixels do not depend on what follows its data.
   */
  def decode(sink: RowSink): Unit = {
    var endsGrey = false
    read(data.length, End) { (y, rgb) =>
      if (y == height - 1) endsGrey = (1 to 3).forall(i => rgb(3 * width - i) == -128)
      sink.row(y, rgb)
    }
    val marker = lastEndMarker
    if (marker.isEmpty && !hasAllScans) throw new EOFException
    if (marker.isEmpty || endsGrey) {
      val length = marker.getOrElse(data.length)
      if (!Try(checksum(length, Noise)).toOption.contains(checksum(length, End)))
        throw new EOFException
    }
  }

  private def isMarker(at: Int, code: Int): Boolean = data(at) == -1 && data(at + 1) == code.toByte

  private def lastEndMarker: Option[Int] = {
    var at = data.length - 2
    while (at >= header.scanStart && !isMarker(at, EndOfImage)) at -= 1
    Some(at).filter(_ >= header.scanStart)
  }

  /** The headers of the scans after the first. */
  private lazy val laterScans: Seq[Array[Byte]] = {
    val found = Seq.newBuilder[Array[Byte]]
    var at = header.scanStart
    while (header.hasSeveralScans && at + 3 < data.length && !isMarker(at, EndOfImage)) {
      val code = data(at + 1) & 255
      val hasLength = data(at) == -1 && code >= 0xc0 && code != 0xff && (code & 0xf8) != 0xd0
      val next = at + (if (hasLength) 2 + ((data(at + 2) & 255) << 8 | data(at + 3) & 255) else 1)
      if (isMarker(at, StartOfScan)) found += data.slice(at + 4, next)
      at = next
    }
    found.result()
  }

  /** Whether each channel has had the scan that brings the last bit of its last coefficient. */
  private def hasAllScans: Boolean = !header.isProgressive ||
    laterScans.count(scan =>
      scan.length == 6 && scan(4) == 63 && (scan(5) & 15) == 0
    ) >= header.components

  private def checksum(length: Int, ending: Array[Byte]): Long = {
    val crc = new CRC32
    read(length, ending)((_, rgb) => crc.update(rgb, 0, 3 * width))
    crc.getValue
  }

  private def read(length: Int, ending: Array[Byte])(sink: RowSink): Unit = {
    val parts = Seq[InputStream](
      new ByteArrayInputStream(header.bytes),
      new ByteArrayInputStream(data, header.scanStart, length - header.scanStart),
      new ByteArrayInputStream(ending)
    )
    Decoder.withReader("JPEG", parts.reduce[InputStream](new SequenceInputStream(_, _))) { reader =>
      if (header.components == 4) readInks(reader, sink) else readColours(reader, sink)
    }
  }

  /** The reader copies each row into its destination with `setRect`, once for every scan. */
  private def readColours(reader: ImageReader, sink: RowSink): Unit = {
    var skipped = laterScans.size.toLong * height
    var rows = 0
    val layout = new PixelInterleavedSampleModel(Bytes, width, height, 3, 3 * width, Array(0, 1, 2))
    val raster = new WritableRaster(layout, new DataBufferByte(1), new Point) {
      override def setRect(x: Int, y: Int, row: Raster): Unit =
        if (skipped > 0) skipped -= 1
        else {
          if (rows == y) sink.row(y, row.getDataBuffer.asInstanceOf[DataBufferByte].getData)
          rows += 1
        }
    }
    val param = reader.getDefaultReadParam
    param.setDestination(new BufferedImage(Rgb, raster, false, null))
    reader.read(0, param)
    if (rows != height) throw Decoder.damaged("JPEG", "its scans are incomplete")
  }

  /** Four channels are stored inverted, as Adobe's programs write them. */
  private def readInks(reader: ImageReader, sink: RowSink): Unit = {
    val stored = new Array[Int](4 * width)
    val rgb = new Array[Byte](3 * width)
    RasterPicture.foreachBand(reader, bitsPerPixel = 32) { (param, top) =>
      val band = reader.readRaster(0, param)
      for (y <- 0 until band.getHeight) {
        band.getPixels(0, y, width, 1, stored)
        for (x <- 0 until width) {
          val (a, b, c) = (stored(4 * x), stored(4 * x + 1), stored(4 * x + 2))
          def put(channel: Int, ink: Int): Unit =
            rgb(3 * x + channel) = Picture.underInk(ink.max(0).min(255), 255 - stored(4 * x + 3))
          if (header.isYcc) { // libjpeg's fixed-point YCbCr conversion
            put(0, a + ((91881 * (c - 128) + 32768) >> 16))
            put(1, a + ((-22554 * (b - 128) - 46802 * (c - 128) + 32768) >> 16))
            put(2, a + ((116130 * (b - 128) + 32768) >> 16))
          } else { put(0, 255 - a); put(1, 255 - b); put(2, 255 - c) }
        }
        sink.row(top + y, rgb)
      }
    }
  }
}

private[image] object Jpeg {
  def open(data: Array[Byte]): Picture = new Jpeg(data, JpegHeader.parse(data))

  private val Bytes = DataBuffer.TYPE_BYTE
  private val Rgb = new ComponentColorModel(
    ColorSpace.getInstance(ColorSpace.CS_sRGB),
    false,
    false,
    Transparency.OPAQUE,
    Bytes
  )
  private val End = Array(0xff, EndOfImage).map(_.toByte)

  /** Scan data that a decoder takes up wherever it was cut, at a restart marker too. */
  private val Noise: Array[Byte] =
    (0 to 8).flatMap(n => (0x55 until 0xd5) ++ Seq(0xff, 0xd0 + n % 8)).map(_.toByte).toArray ++ End
}
