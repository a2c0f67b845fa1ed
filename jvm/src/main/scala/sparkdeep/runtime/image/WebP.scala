package sparkdeep.runtime.image

import java.awt.image.DataBufferInt
import java.nio.{ByteBuffer, ByteOrder}
import javax.imageio.ImageReader

import com.luciad.imageio.webp.{WebPReadParam, WebPWrapper}

import sparkdeep.runtime.Engines

/** A still WebP, read by libwebp as in Pillow. */
private final class WebP(reader: ImageReader, columns: Int, lines: Int, orientation: Int)
    extends Picture(columns, lines, orientation) {

  def decode(sink: RowSink): Unit = {
    val rgb = new Array[Byte](3 * width)
    val rows = RasterPicture.bandRows(width, height, bitsPerPixel = 32)
    for (top <- 0 until height by rows) {
      // Colour is interpolated between pairs of rows, so a band needs a pair more on either side.
      val (first, end) = ((top - 2).max(0) & ~1, (top + rows + 2).min(height))
      val param = new WebPReadParam
      param.setUseCropping(rows < height)
      param.setCropTop(first)
      param.setCropWidth(width)
      param.setCropHeight(end - first)
      val pixels = read(param)
      for (y <- top until (top + rows).min(height)) {
        var x = 0
        while (x < width) {
          val argb = pixels((y - first) * width + x)
          rgb(3 * x) = Picture.onWhite(argb >> 16 & 255, argb >>> 24)
          rgb(3 * x + 1) = Picture.onWhite(argb >> 8 & 255, argb >>> 24)
          rgb(3 * x + 2) = Picture.onWhite(argb & 255, argb >>> 24)
          x += 1
        }
        sink.row(y, rgb)
      }
    }
  }

  /** libwebp reports damaged alpha as a lack of memory. The JVM's own lack has a message. */
  private def read(param: WebPReadParam): Array[Int] =
    try {
      val image = Damage.whileReading("WebP")(reader.read(0, param))
      image.getRaster.getDataBuffer.asInstanceOf[DataBufferInt].getData
    } catch {
      case e: OutOfMemoryError if e.getMessage == null =>
        throw Damage("WebP", "its pixels cannot be decoded")
    }
}

private[image] object WebP {
  private val FrameHeaderBytes = 16

  lazy val natives: Unit = Engines.native("libwebp")(WebPWrapper.loadNativeLibrary())

  def open[A](file: Array[Byte])(use: Picture => A): A = {
    natives
    if (ByteBuffer.wrap(file).order(ByteOrder.LITTLE_ENDIAN).getInt(4) > file.length - 8)
      throw Damage.endsEarly("WebP")
    val orientation = Exif.orientationOf("WebP", file)
    val frame = Chunks.inWebP(file, "ANMF")
    val still = ByteBuffer.wrap(frame.getOrElse(file))
    if (frame.nonEmpty) still.position(FrameHeaderBytes.min(still.limit()))
    Readers.lend("WebP", new ByteStream(still)) { reader =>
      val (width, height) = Readers.size("WebP", reader)
      val picture: Picture = new WebP(reader, width, height, orientation)
      use(frame.zip(Chunks.inWebP(file, "VP8X")).foldLeft(picture)(onCanvas))
    }
  }

  private def onCanvas(frame: Picture, headers: (Array[Byte], Array[Byte])): Picture = {
    val (place, canvas) = headers
    def number(bytes: Array[Byte], at: Int): Int = BigInt(1, bytes.slice(at, at + 3).reverse).toInt
    val (width, height) = (number(canvas, 4) + 1, number(canvas, 7) + 1)
    new Canvas(width, height, frame, 2 * number(place, 0), 2 * number(place, 3))
  }
}
