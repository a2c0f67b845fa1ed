package sparkdeep.execution

import org.apache.spark.TaskContext
import org.apache.spark.sql.types.{ArrayType, DataType, IntegerType, StringType, StructType}

import sparkdeep.ModelException
import sparkdeep.decoders.SparkValues
import sparkdeep.encoders.TextArguments
import sparkdeep.models.{Disk, Store, StoredModel}
import sparkdeep.runtime.{BatchStats, UnreadFile}
import sparkdeep.runtime.text.{Chunker, Tokenizer}

/** A text's chunks. `files` has nothing but the model's tokenizer, so that no weights are shipped. */
private[sparkdeep] final case class ChunkText(
    files: ShippedModel,
    prompts: Seq[String],
    maxTokens: Int,
    overlap: Int
) extends RowFunction
    with TextArguments {
  def name: String = "chunk_text"
  def dataType: DataType = ArrayType(
    new StructType().add("text", StringType).add("start", IntegerType).add("end", IntegerType)
  )

  override def bytes(texts: Input): Long = 2 * super.bytes(texts)

  def open(task: Option[TaskContext]): Worker[Input] =
    new ModelWorker[Tokenizer, Input]((name, files.id), task, () => ChunkText.load(files.stored)) {
      override def nextBatchSize(): Int = 32

      protected def runOn(
          tokenizer: Tokenizer,
          rows: IndexedSeq[Input],
          stats: BatchStats
      ): Seq[Any] = {
        val chunker = new Chunker(tokenizer, prompts, maxTokens, overlap)
        UnreadableLog(name, rows.flatMap(row => UnreadFile.reason(row.head).toList), stats)
        rows.map(_.head).map { text =>
          val all = Vector.newBuilder[Any]
          if (UnreadFile.isNotice(text)) null
          else {
            stats.decoding(chunker.chunks(text) { (chunk, start, end) =>
              all += SparkValues.struct(SparkValues.string(chunk), start, end)
            })
            SparkValues.array(all.result())
          }
        }
      }
    }
}

private[sparkdeep] object ChunkText {
  private val File = "tokenizer.json"

  /** No `maxTokens` means as many as the model reads. */
  def of(modelName: String, maxTokens: Option[Int], overlap: Int): ChunkText = {
    val model = ModelResolver.resolve(modelName)
    val description = model.textTower.getOrElse(model).description
    val tokenizerFile = description.optionalText("tokenizer").getOrElse {
      throw new ModelException(s"${model.name} has no tokenizer. chunk_text needs a model of text.")
    }
    val longest = description.number("max_length").toInt
    val most = maxTokens.getOrElse(longest)
    require(most <= longest, s"${model.name} reads $longest tokens, so maxTokens cannot be more.")
    val files = Store.keep(model.name) { folder =>
      Disk.linkOrCopy(model.folder.resolve(tokenizerFile), folder.resolve(File))
    }
    val named = description.namedTexts("prompts").map(_._2)
    val (prompts, tokenizer) = ((description.text("prompt") +: named).distinct.sorted, load(files))
    val room =
      try new Chunker(tokenizer, prompts, most, overlap).room
      finally tokenizer.close()
    require(room > 0, s"maxTokens must be more than the ${most - room} that ${model.name} adds.")
    require(
      0 <= overlap && overlap < room,
      s"overlap must be from 0 to ${room - 1} tokens, not $overlap."
    )
    ChunkText(new ShippedModel(files), prompts, most, overlap)
  }

  private def load(files: StoredModel): Tokenizer =
    new Tokenizer(files.folder.resolve(File), files.name)
}
