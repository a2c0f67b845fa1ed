package sparkdeep.encoders

import org.apache.spark.sql.types.DataType

import sparkdeep.models.Description
import sparkdeep.runtime.{LoadedModel, Signature}
import sparkdeep.runtime.image.Image

/** An image or a text, for a model that has a tower for each. A tower loads with its first row. */
private[sparkdeep] final case class ImageOrTextEncoder(texts: TextEncoder)
    extends Encoder
    with SoleArgument {

  type Input = Either[Image, Seq[Array[Byte]]]

  protected def expected: String =
    "This model takes an image (binary, or Spark's image struct) or a text (string)"

  def readerOf(dataType: DataType): Option[Any => Input] = {
    val asImage = ImageEncoder.readerOf(dataType).map(_.andThen[Input](Left(_)))
    def asText(value: Any): Input = Right(texts.reader(Seq(dataType))(Array(value)))
    asImage.orElse(Some(asText _).filter(_ => texts.refusal(Seq(dataType)).isEmpty))
  }

  def fromExternal(value: Any): Input = value match {
    case null         => null
    case text: String => Right(texts.fromExternal(text))
    case image        => Left(ImageEncoder.fromExternal(image))
  }

  def bytes(input: Input): Long = input.fold(ImageEncoder.bytes, texts.bytes)

  def identifyingBytes(input: Input): Option[Seq[Array[Byte]]] =
    input.fold(ImageEncoder.identifyingBytes, text => Some("text\n".getBytes +: text))

  def needsOfGraph(description: Description, signature: Signature): Option[String] =
    ImageEncoder.needsOfGraph(description, signature)

  /** Such towers take as long for four texts as for a photo, so texts need no long batches. */
  def nextBatchSize(previous: Int, pace: Pace, onGpu: Boolean): Int =
    ImageEncoder.nextBatchSize(previous, pace, onGpu)

  override def preparation: Option[(Input, LoadedModel) => Input] =
    ImageEncoder.preparation.map(crop => (input, model) => input.left.map(crop(_, model)))

  def encode(rows: IndexedSeq[Input], model: LoadedModel): EncodedBatch = {
    def part[A](own: IndexedSeq[(A, Int)])(encode: IndexedSeq[A] => EncodedBatch): EncodedBatch = {
      val (inputs, places) = own.unzip
      val batch = if (own.isEmpty) EncodedBatch(Nil, Map.empty) else encode(inputs)
      EncodedBatch(
        batch.groups.map(group => group.copy(rows = group.rows.map(places))),
        batch.unreadable.map { case (row, reason) => places(row) -> reason },
        batch.repeats.map { case (row, first) => places(row) -> places(first) },
        batch.truncated
      )
    }
    val numbered = rows.zipWithIndex
    val ofImages = part(numbered.collect { case (Left(image), row) => (image, row) })(
      ImageEncoder.encode(_, model)
    )
    val ofTexts = part(numbered.collect { case (Right(text), row) => (text, row) })(
      texts.encode(_, model.textTower)
    )
    ofTexts.copy(ofImages.groups ++ ofTexts.groups, ofImages.unreadable ++ ofTexts.unreadable)
  }
}
