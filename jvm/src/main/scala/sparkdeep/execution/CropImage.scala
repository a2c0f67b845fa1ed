package sparkdeep.execution

import java.util.Arrays

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.types.{DataType, Decimal, NullType, NumericType, StructType}

import sparkdeep.decoders.Objects.Sides
import sparkdeep.encoders.ImageEncoder
import sparkdeep.runtime.BatchStats
import sparkdeep.runtime.image.{Decoded, Decoder, Encoded, Image, Region}

/** A photo, and a box's sides in the order of `Sides`. A repeat shares the photo of the row before. */
private[sparkdeep] final class Boxed(val image: Image, val box: Seq[Double], val isRepeat: Boolean)

/**
 * The part of the upright photo inside a box, as Spark's image struct. `explode` gives a photo's boxes
 * one after another, and those in one batch are cut from one decoding.
 */
private[sparkdeep] case object CropImage extends RowFunction with Worker[Boxed] {
  type Input = Boxed

  def name: String = "crop_image"
  def dataType: DataType = ImageStruct.Type
  override def takesImageFirst: Boolean = true
  def open(task: Option[TaskContext]): Worker[Boxed] = this
  override def nextBatchSize(): Int = 64

  def refusal(types: Seq[DataType]): Option[String] = types match {
    case Seq(image, box) =>
      val expected = "A box is a struct of the numbers left, top, right and bottom"
      val ofBox = if (isBox(box)) None else Some(s"$expected, but this is ${box.simpleString}")
      ImageEncoder.refusal(Seq(image)).orElse(ofBox)
    case _ => Some(s"It takes an image and a box, not ${types.size} arguments")
  }

  private def isBox(dataType: DataType): Boolean = dataType match {
    case struct: StructType =>
      Sides.forall(struct.filter(_.dataType.isInstanceOf[NumericType]).map(_.name).contains)
    case other => other == NullType
  }

  def reader(types: Seq[DataType]): Array[Any] => Boxed = {
    val readImage = ImageEncoder.reader(types.take(1))
    var last = Option.empty[Image]
    values => {
      val (struct, row) = (types(1).asInstanceOf[StructType], values(1).asInstanceOf[InternalRow])
      val box = Sides.map(struct.fieldIndex).map { place =>
        if (row.isNullAt(place)) Double.NaN else number(row.get(place, struct(place).dataType))
      }
      val image = readImage(values)
      val same = last.filter(isSame(_, image))
      last = same.orElse(Some(image))
      new Boxed(same.getOrElse(image), box, same.nonEmpty)
    }
  }

  private def number(value: Any): Double = value match {
    case decimal: Decimal => decimal.toDouble
    case other            => other.asInstanceOf[Number].doubleValue
  }

  private def isSame(a: Image, b: Image): Boolean = Arrays.equals(a.data, b.data) && ((a, b) match {
    case (first: Decoded, second: Decoded) => first == second.copy(data = first.data)
    case _                                 => a.isInstanceOf[Encoded]
  })

  def fromExternal(value: Any): Boxed =
    throw new UnsupportedOperationException("crop_image takes columns.")

  def bytes(input: Boxed): Long = {
    val area = (input.box(2) - input.box(0)) * (input.box(3) - input.box(1))
    (if (input.isRepeat) 0 else input.image.data.length) +
      (3 * area).toLong.max(0).min(ImageStruct.MaxBytes)
  }

  def run(inputs: IndexedSeq[Boxed], stats: BatchStats): Seq[Any] = {
    val starts = inputs.indices.filter(i => i == 0 || !inputs(i).isRepeat) :+ inputs.size
    val structs = starts.zip(starts.tail).flatMap { case (start, end) =>
      stats.decoding(crops(inputs(start).image, inputs.slice(start, end).map(_.box)))
    }
    UnreadableLog(name, structs.collect { case Left(reason) => reason }, stats)
    structs.map(_.getOrElse(null))
  }

  private def crops(image: Image, boxes: Seq[Seq[Double]]): Seq[Either[String, Any]] = {
    val found = Decoder.read(image) { picture =>
      val regions = boxes.map { box =>
        for {
          xs <- span(box(0), box(2), picture.uprightWidth)
          ys <- span(box(1), box(3), picture.uprightHeight)
        } yield Region(xs, ys)
      }
      val structs = ImageStruct.of(picture, regions.flatten).iterator
      regions.map(region => if (region.isEmpty) Right(null) else structs.next())
    }
    found.fold(reason => boxes.map(_ => Left(reason)), identity)
  }

  /** The nearest whole pixels, with a half rounded up, but at least one if any is touched. */
  private def span(from: Double, to: Double, length: Int): Option[Range] = {
    val (start, end) = (from.max(0), to.min(length.toDouble))
    if (start < end) {
      val rounded = (start + 0.5).toInt until (end + 0.5).toInt
      Some(if (rounded.nonEmpty) rounded else start.toInt until start.toInt + 1)
    } else None
  }
}
