package sparkdeep.execution

import org.apache.spark.sql.types.{BinaryType, IntegerType, StringType, StructType}

import sparkdeep.decoders.SparkValues
import sparkdeep.runtime.image.{Picture, Region}

/** Spark's image struct, in three channels. */
private[sparkdeep] object ImageStruct {
  private val Bgr8 = 16 // OpenCV's CV_8UC3

  // Spark copies a row into buffers of twice its size, so larger pixels would exhaust the heap.
  val MaxBytes: Long = (Runtime.getRuntime.maxMemory / 8).min(Int.MaxValue - 1024L)

  val Type: StructType = new StructType()
    .add("origin", StringType)
    .add("height", IntegerType)
    .add("width", IntegerType)
    .add("nChannels", IntegerType)
    .add("mode", IntegerType)
    .add("data", BinaryType)

  /** For each region of the upright picture its struct, or why there is none. */
  def of(picture: Picture, regions: Seq[Region]): Seq[Either[String, Any]] = {
    def fits(region: Region): Boolean = 3L * region.xs.size * region.ys.size <= MaxBytes
    lazy val pixels = picture.toBgr(regions.filter(fits)).iterator
    regions.toVector.map { case region @ Region(xs, ys) =>
      Either.cond(
        fits(region),
        SparkValues.struct(SparkValues.string(""), ys.size, xs.size, 3, Bgr8, pixels.next()),
        s"its ${xs.size} x ${ys.size} pixels are over the limit of ${MaxBytes >> 20} MiB, an " +
          "eighth of an executor's heap"
      )
    }
  }
}
