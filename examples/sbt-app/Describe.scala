import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.col

/** Shows each photo's likeliest class, and that label's embedding. Its argument is a folder. */
object Describe {
  def main(args: Array[String]): Unit = {
    val spark = SparkSession.builder().appName("Describe photos").getOrCreate()
    val label = sparkdeep.Classifier("MobileNetV3", topK = 1).apply("content")(0)("label")
    val embed = sparkdeep.Embedder("MiniLM")
    sparkdeep.readImages(args(0)).select(col("path"), label, embed(label)).show(20, 40)
    spark.stop()
  }
}
