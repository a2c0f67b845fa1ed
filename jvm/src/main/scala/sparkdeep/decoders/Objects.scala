package sparkdeep.decoders

import org.apache.spark.sql.types._

import sparkdeep.ModelException
import sparkdeep.models.{Axis, Constants, StoredModel}
import sparkdeep.runtime.{Dense, LoadedModel, TensorSpec}

/**
 * `objects`: what a detector found, with boxes in the upright photo's pixels. A row of the graph has
 * six values for each candidate: its four sides as fractions of the input, its probability and its
 * class. The note is the photo's two axes.
 */
private[sparkdeep] final case class Objects(tensor: String, threshold: Double, topK: Int)
    extends Decoder {
  require(topK > 0, s"topK must be 1 or more, not $topK.")
  require(
    threshold >= 0 && threshold <= 1,
    s"threshold must be a probability from 0 to 1, not $threshold."
  )

  def tensors: Seq[String] = Seq(tensor)
  def dataType: DataType = ArrayType(
    Classes.Fields.add("box", StructType(Objects.Sides.map(StructField(_, FloatType))))
  )

  def open(model: LoadedModel): (Array[Dense], Any) => Any = (outputs, note) => {
    val (shape, (x, y)) = (outputs(0).shape, note.asInstanceOf[(Axis, Axis)])
    if (shape.size != 2 || shape.last != 6)
      throw new ModelException(
        s"${model.name} gives objects of shape ${TensorSpec.show(shape)}, not [?, 6]."
      )
    val likely = outputs(0).floats.grouped(6).filter(_(4) > threshold).toVector
    SparkValues.array(likely.sortWith(_(4) > _(4)).take(topK).map { found =>
      val box = Seq(x, y, x, y).zip(found).map { case (axis, share) =>
        val pixels = (share.toDouble * axis.size + axis.offset) * axis.length / axis.resized
        pixels.max(0).min(axis.length.toDouble).toFloat
      }
      val index = found(5).toInt
      SparkValues.struct(
        index,
        Classes.label(index, Classes.labels(model)),
        found(4),
        SparkValues.struct(box: _*)
      )
    })
  }
}

private[sparkdeep] object Objects {
  val Sides: Seq[String] = Seq("left", "top", "right", "bottom")
  val DefaultThreshold: Double = Constants("objects.threshold_percent") / 100.0
  val DefaultTopK: Int = Constants("objects.top_k")

  def offered(model: StoredModel, options: Decoder.Options): Seq[(String, Decoder)] =
    model.description.optionalText("objects").toList.map { tensor =>
      val threshold = options.getOrElse("threshold", DefaultThreshold).asInstanceOf[Double]
      val topK = options.getOrElse("top_k", DefaultTopK).asInstanceOf[Int]
      "objects" -> Objects(tensor, threshold, topK)
    }
}
