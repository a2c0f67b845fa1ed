package sparkdeep.runtime.image

import java.awt.color.ColorSpace
import java.nio.ByteBuffer
import java.nio.charset.StandardCharsets.{ISO_8859_1, UTF_8}

import sparkdeep.models.Axis
import sparkdeep.runtime.UnreadFile

/** An image as a row holds it. */
private[sparkdeep] sealed trait Image { def data: Array[Byte] }

/** The bytes of an image file. */
private[sparkdeep] final case class Encoded(data: Array[Byte]) extends Image

/** Spark's image struct: grey, BGR or BGRA. A height of -1 marks a file that Spark failed on. */
private[sparkdeep] final case class Decoded(
    height: Int,
    width: Int,
    channels: Int,
    data: Array[Byte]
) extends Image

/** What a model sees of a photo, as rows of RGB, and where in the photo that lies. */
private[sparkdeep] final case class Crop(rgb: Array[Byte], x: Axis, y: Axis)

/** An image's crop, or why the image could not be read. */
private[sparkdeep] final case class Cropped(crop: Either[String, Crop]) extends Image {
  def data: Array[Byte] = crop.fold(_.getBytes(UTF_8), _.rgb)
}

/** Chooses how to read an image by its content, and says why one cannot be read. */
private[sparkdeep] object Decoder {
  // The JDK sets these up lazily, and not safely for several threads.
  Seq(ColorSpace.CS_sRGB, ColorSpace.CS_GRAY).foreach(
    ColorSpace.getInstance(_).toRGB(Array(0f, 0f, 0f))
  )

  private val Signatures = Seq(
    "JPEG" -> "\\xff\\xd8\\xff",
    "PNG" -> "\\x89PNG",
    "GIF" -> "GIF8[79]a",
    "WebP" -> "RIFF....WEBP",
    "TIFF" -> "II[*+]\\x00|MM\\x00[*+]",
    "BMP" -> "BM.{13}\\x00\\x00\\x00",
    "AVIF" -> "....ftyp(....)*?avi[fs]",
    "HEIC" -> "....ftyp(hei[cxms]|hev[cx]|mif1|msf1)"
  ).map { case (format, pattern) => format -> s"(?s)$pattern".r }

  /**
   * The TIFF reader refuses a file that is over 512 times smaller than its pixels, as a blank scan
   * is. We limit the pixels ourselves, and read them in bands. Any image within our limit passes with
   * this length.
   */
  private val LengthForTiffReader = 16L << 20

  /** Loads the native code of every format, which otherwise waits for its first file. */
  def loadLibraries(): Unit = {
    Readers.lend("JPEG", new ByteStream(ByteBuffer.allocate(0)))(_ => ())
    WebP.natives
  }

  /** What `use` makes of the image, or why the image cannot be read. Errors of `use` are raised. */
  def read[A](image: Image)(use: Picture => A): Either[String, A] =
    try
      Right(image match {
        case pixels: Decoded => use(new StructPicture(pixels))
        case Encoded(data)   => readFile(data, use)
        case _: Cropped      => throw new IllegalStateException("A crop is not read again.")
      })
    catch { case e: UnreadableImage => Left(e.getMessage) }

  private def readFile[A](data: Array[Byte], use: Picture => A): A = {
    if (data.isEmpty) throw new UnreadableImage("the file is empty")
    for (reason <- UnreadFile.reason(data)) throw new UnreadableImage(reason)
    val head = new String(data, 0, data.length.min(48), ISO_8859_1)
    val format = Signatures
      .collectFirst { case (name, pattern) if pattern.findPrefixOf(head).nonEmpty => name }
      .getOrElse(throw new UnreadableImage("the file is not an image of a known format"))
    if (!Readers.canRead(format))
      throw new UnreadableImage(
        s"""the JVM backend cannot read $format files; use backend="python", or convert them"""
      )
    format match {
      case "JPEG" => use(Jpeg.open(data))
      case "WebP" => WebP.open(data)(use)
      case _      => readRaster(format, data, use)
    }
  }

  private def readRaster[A](format: String, data: Array[Byte], use: Picture => A): A = {
    val stream = new ByteStream(ByteBuffer.wrap(data))
    Readers.lend(format, stream) { reader =>
      val (width, height) = Readers.size(format, reader)
      // Only now, since the header's offsets are checked against the true length.
      if (format == "TIFF") stream.reportAtLeast(LengthForTiffReader)
      val orientation = Exif.orientationOf(format, data)
      val clearGrey = if (format == "PNG") missedTransparency(data) else None
      val picture = new RasterPicture(format, reader, width, height, orientation, clearGrey)
      use(if (format == "GIF") Canvas.ofGif(reader, picture) else picture)
    }
  }

  /** The transparent level of a 2- or 4-bit grey PNG. The JDK scales samples, but not that level. */
  private def missedTransparency(png: Array[Byte]): Option[Int] =
    for {
      header <- Chunks.inPng(png, "IHDR")
      if header.length > 9 && header(9) == 0 && (header(8) == 2 || header(8) == 4)
      key <- Chunks.inPng(png, "tRNS") if key.length > 1
    } yield key(1) * 255 / ((1 << header(8).toInt) - 1)
}

private final class StructPicture(image: Decoded)
    extends Picture(StructPicture.checked(image).width, image.height, 1) {

  def decode(sink: RowSink): Unit = {
    val (data, channels) = (image.data, image.channels)
    val step = if (channels == 1) 0 else 1
    val rgb = new Array[Byte](width * 3)
    for (y <- 0 until height) {
      var x = 0
      while (x < width) {
        val at = (y * width + x) * channels
        rgb(3 * x) = data(at + 2 * step)
        rgb(3 * x + 1) = data(at + step)
        rgb(3 * x + 2) = data(at)
        if (channels == 4) {
          var i = 3 * x
          while (i < 3 * x + 3) {
            rgb(i) = Picture.onWhite(rgb(i) & 255, data(at + 3) & 255)
            i += 1
          }
        }
        x += 1
      }
      sink.row(y, rgb)
    }
  }
}

private object StructPicture {
  private def checked(image: Decoded): Decoded = {
    import image._
    if (height < 0) throw new UnreadableImage("the image struct marks a file that was not decoded")
    if (!Set(1, 3, 4)(channels) || data.length != height.toLong * width * channels)
      throw new UnreadableImage(
        s"the image struct has ${data.length} bytes for $width x $height pixels of $channels " +
          "channels; it needs 1, 3 or 4 channels of one byte each"
      )
    image
  }
}
