package sparkdeep.stages

import org.apache.spark.ml.functions.array_to_vector
import org.apache.spark.ml.param.{Param, ParamMap}
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.sql.{Column, SparkSession}

/**
 * Adds a Vector of each row's features, for an estimator to learn from. Executors remember
 * features, since fitting asks for each row's more than once.
 */
sealed abstract class Featurizer(input: String) extends ContentStage(input) {
  setDefault(handleInvalid -> "error")

  private[stages] def output: String = "features"
  private[stages] def convert(value: Column): Column = array_to_vector(value)
  private[stages] def cacheBytes(spark: SparkSession): Long =
    JavaUtils.byteStringAsBytes(spark.conf.get("spark.sparkdeep.featureCacheSize", "128m"))
}

final class DeepImageFeaturizer(override val uid: String) extends Featurizer("image") {
  def this() = this(Identifiable.randomUID("DeepImageFeaturizer"))
  override def copy(extra: ParamMap): DeepImageFeaturizer = copied(extra)
}

object DeepImageFeaturizer extends MLReadable[DeepImageFeaturizer] {
  def read: MLReader[DeepImageFeaturizer] = new StageReader(new DeepImageFeaturizer(_))
  override def load(path: String): DeepImageFeaturizer = super.load(path)
}

final class DeepTextFeaturizer(override val uid: String) extends Featurizer("text") {
  def this() = this(Identifiable.randomUID("DeepTextFeaturizer"))

  val prompt: Param[String] =
    new Param(this, "prompt", "the name of one of the model's prompts, in place of its default one")

  def getPrompt: String = $(prompt)
  def setPrompt(value: String): this.type = set(prompt, value)

  override private[stages] def decoderOptions: Map[String, Any] =
    get(prompt).map("prompt" -> _).toMap
  override def copy(extra: ParamMap): DeepTextFeaturizer = copied(extra)
}

object DeepTextFeaturizer extends MLReadable[DeepTextFeaturizer] {
  def read: MLReader[DeepTextFeaturizer] = new StageReader(new DeepTextFeaturizer(_))
  override def load(path: String): DeepTextFeaturizer = super.load(path)
}
