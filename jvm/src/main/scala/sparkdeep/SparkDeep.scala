package sparkdeep

import java.nio.file.Path

import scala.annotation.varargs

import org.apache.spark.sql.{Column, DataFrame}

import sparkdeep.models.CatalogEntry

/** The API for Java, as static methods. A predictor's options are its `with` methods. */
object SparkDeep {
  def classifier(model: String): Classifier = Classifier(model)
  def classifier(model: String, labels: java.util.List[String]): Classifier =
    classifier(model, labels, null)
  def classifier(model: String, labels: java.util.List[String], template: String): Classifier =
    Classifier(model, labels = labels.toArray(Array.empty[String]).toVector, template = template)
  def detector(model: String): Detector = Detector(model)
  def embedder(model: String): Embedder = Embedder(model)
  def predictor(model: String): Predictor = Predictor(model)
  def reranker(model: String): Reranker = Reranker(model)
  def tagger(model: String): Tagger = Tagger(model)

  @varargs def readImages(paths: String*): DataFrame = sparkdeep.readImages(paths)
  @varargs def streamImages(paths: String*): DataFrame = sparkdeep.readImages(paths, stream = true)
  @varargs def readFiles(paths: String*): DataFrame = sparkdeep.readFiles(paths)
  @varargs def streamFiles(paths: String*): DataFrame = sparkdeep.readFiles(paths, stream = true)
  def readFile(path: Column): Column = sparkdeep.readFile(path)
  def readFile(path: Column, timeout: Double): Column = sparkdeep.readFile(path, timeout)
  def tryReadFile(path: Column): Column = sparkdeep.tryReadFile(path)
  def tryReadFile(path: Column, timeout: Double): Column = sparkdeep.tryReadFile(path, timeout)
  def decodeImage(image: Column): Column = sparkdeep.decodeImage(image)
  def cropImage(image: Column, box: Column): Column = sparkdeep.cropImage(image, box)
  def imageError(image: Column): Column = sparkdeep.imageError(image)
  def chunkText(text: Column, model: String): Column = sparkdeep.chunkText(text, model)
  def chunkText(text: Column, model: String, maxTokens: Integer, overlap: Int): Column =
    sparkdeep.chunkText(text, model, maxTokens, overlap)

  def nearest(
      queries: DataFrame,
      corpus: DataFrame,
      queryCol: String,
      corpusCol: String
  ): DataFrame =
    sparkdeep.nearest(queries, corpus, queryCol, corpusCol)
  def nearest(
      queries: DataFrame,
      corpus: DataFrame,
      queryCol: String,
      corpusCol: String,
      k: Int,
      metric: String
  ): DataFrame = sparkdeep.nearest(queries, corpus, queryCol, corpusCol, k, metric)

  def listModels(): java.util.List[CatalogEntry] = java.util.List.of(sparkdeep.listModels(): _*)
  def fetch(model: String): Path = sparkdeep.fetch(model)
  def fetch(model: String, out: String): Path = sparkdeep.fetch(model, out)
}
