import org.apache.spark.{SparkConf, SparkContext}

/**
 * Classifies a folder of photos, and writes each one's three likeliest classes as text.
 *
 * In spark-shell: `:load ClassifyPhotos.scala`, then `ClassifyPhotos.run(sc, "photos", "output")`.
 * Under spark-submit its arguments are those two folders.
 */
object ClassifyPhotos {
  def run(sc: SparkContext, photos: String, output: String): Unit = {
    val model = sparkdeep.listModels(dataset = "imagenet", layers = 50).head
    val classify = sparkdeep.Classifier(model, topK = 3)

    val images = sc.binaryFiles(photos).repartition(sc.defaultParallelism).mapValues(_.toArray())
    val results = images.mapPartitions(classify.partitionFunction)
    results.map { case (path, classes) => s"$path\n$classes" }.saveAsTextFile(output)
  }

  def main(args: Array[String]): Unit = {
    val sc = new SparkContext(new SparkConf().setAppName("Classify photos"))
    try run(sc, args(0), args(1))
    finally sc.stop()
  }
}
