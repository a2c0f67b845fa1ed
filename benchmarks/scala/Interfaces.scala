import java.io.ByteArrayInputStream
import java.nio.file.Paths

import ai.djl.modality.Classifications
import ai.djl.modality.cv.{Image, ImageFactory}
import ai.djl.modality.cv.transform.{CenterCrop, Normalize, Resize, ToTensor}
import ai.djl.modality.cv.translator.ImageClassificationTranslator
import ai.djl.repository.zoo.Criteria
import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.sql.functions.{col, lit, size, sum}

/** The Scala side of `interface.py`, with the same arguments, input and output. */
object Interfaces {
  def main(args: Array[String]): Unit = {
    val (interface, source) = (args(0), args(1))
    val kind = if (source == "urls") "photos" else source
    val isOfPhotos = Set("photos", "objects", "labels")
    val spark = SparkSession.builder().getOrCreate()
    lazy val predict = kind match {
      case "photos"  => sparkdeep.Classifier("MobileNetV3", topK = 1)
      case "objects" => sparkdeep.Detector("DETR")
      case "labels"  =>
        sparkdeep.Classifier("SigLIP", 1, labels = Seq("a person", "an animal", "a meal"))
      case "texts" => sparkdeep.Embedder("MiniLM")
      case "ranks" => sparkdeep.Reranker("MiniLM-MSMARCO")
      case "names" => sparkdeep.Tagger("BERT-NER")
      case _       => sparkdeep.Predictor("model.onnx")
    }
    for (folder <- scala.io.Source.stdin.getLines()) {
      val table = source match {
        case _ if isOfPhotos(source) => sparkdeep.readImages(folder).select(col("content").as("x"))
        case "nearest"               => spark.read.parquet(folder)
        case "urls" => spark.read.parquet(folder).select(sparkdeep.readFile(col("x")).as("x"))
        case _      => spark.read.parquet(folder).select("x")
      }
      val total = interface match {
        case "Scala" if kind == "nearest" =>
          val asked = table.where(col("id") % 10 === 0)
          sparkdeep.nearest(asked, table, "x", "x").select(sum("score")).head().get(0)
        case "Scala" if kind == "ranks" =>
          table.select(sum(predict(lit("How are exceptions handled?"), col("x")))).head().get(0)
        case "Scala" if kind == "names" || kind == "chunks" =>
          val found = if (kind == "names") predict("x") else sparkdeep.chunkText("x", "MiniLM", 32)
          table.select(sum(size(found))).head().get(0)
        case "Scala" =>
          val first = predict("x")(0)
          table.select(sum(if (isOfPhotos(kind)) first("probability") else first)).head().get(0)
        case "Scala RDD" =>
          table.rdd
            .map(row => ((), row.get(0)))
            .mapPartitions(predict.partitionFunction[Unit])
            .map(pair => firstOf(pair._2))
            .sum()
        case "Scala RDD, no model" => table.rdd.map(row => firstOf(row.get(0))).sum()
        case _                     => tutorial(table)
      }
      println(s"done $total")
    }
    spark.stop()
  }

  private def firstOf(result: Any): Double = result match {
    case classes: sparkdeep.Classifications => classes.items.head.probability.toDouble
    case values: Array[Float]               => values.head.toDouble
    case values => values.asInstanceOf[scala.collection.Seq[Float]].head.toDouble
  }

  /** As DJL's Spark tutorial does it: PyTorch, loaded in each partition, and a photo at a time. */
  private def tutorial(table: DataFrame): Double = table.rdd
    .mapPartitions { rows =>
      val translator = ImageClassificationTranslator
        .builder()
        .addTransform(new Resize(256, 256))
        .addTransform(new CenterCrop(224, 224))
        .addTransform(new ToTensor)
        .addTransform(new Normalize(Array(0.485f, 0.456f, 0.406f), Array(0.229f, 0.224f, 0.225f)))
        .optSynset(java.util.List.of((0 until 1000).map(_.toString): _*))
        .optApplySoftmax(true)
        .build()
      val predictor = Criteria
        .builder()
        .setTypes(classOf[Image], classOf[Classifications])
        .optModelPath(Paths.get("model.pt"))
        .optEngine("PyTorch")
        .optTranslator(translator)
        .build()
        .loadModel()
        .newPredictor()
      rows.map { row =>
        val file = new ByteArrayInputStream(row.getAs[Array[Byte]](0))
        val classes = predictor.predict(ImageFactory.getInstance().fromInputStream(file))
        classes.best[Classifications.Classification]().getProbability
      }
    }
    .sum()
}
