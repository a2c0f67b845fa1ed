package sparkdeep.stages

import org.apache.spark.ml.functions.array_to_vector
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.util.{Identifiable, MLReadable, MLReader}
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.sql.{Column, SparkSession}

import sparkdeep.execution.Score

/**
 * Adds a Vector of each image's features, for an estimator to learn from. Executors remember
 * features, since fitting asks for each row's more than once.
 */
final class DeepImageFeaturizer(override val uid: String) extends ImageStage {
  def this() = this(Identifiable.randomUID("DeepImageFeaturizer"))
  setDefault(handleInvalid -> "error")

  private[stages] def output: String = "features"
  private[stages] def convert(value: Column): Column = array_to_vector(value)
  private[stages] def adjust(score: Score, spark: SparkSession): Score =
    score.copy(cacheBytes =
      JavaUtils.byteStringAsBytes(spark.conf.get("spark.sparkdeep.featureCacheSize", "128m"))
    )

  override def copy(extra: ParamMap): DeepImageFeaturizer = copied(extra)
}

object DeepImageFeaturizer extends MLReadable[DeepImageFeaturizer] {
  def read: MLReader[DeepImageFeaturizer] = new StageReader(new DeepImageFeaturizer(_))
  override def load(path: String): DeepImageFeaturizer = super.load(path)
}
