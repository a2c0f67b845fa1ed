package sparkdeep.bridge

import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Paths
import java.util.{Arrays, List => JList, Map => JMap}

import net.razorvine.pickle.{Pickler, Unpickler}
import org.apache.spark.sql.{Column, DataFrame, Row, SparkSession}

import sparkdeep.execution._
import sparkdeep.execution.catalyst.Expressions
import sparkdeep.models.{Catalog, StoredModel}
import sparkdeep.runtime.{ImageModel, OnnxModel}
import sparkdeep.runtime.image.Decoded

/** The one class that Python calls. It is no public API: both sides must be the same release. */
final class Bridge(spark: SparkSession) {

  def version: String = new String(Catalog.resource("version"), UTF_8)

  def startEngine(): Unit = OnnxModel.engine

  def modelRows: Long = ImageModel.rowsRun.sum

  def readImages(
      paths: JList[String],
      recursive: Boolean,
      sample: Double,
      seed: Long,
      stream: Boolean,
      options: JMap[String, String]
  ): DataFrame = {
    val settings = strings(options.keySet).map(key => key -> options.get(key)).toMap
    ImageSource.read(spark, strings(paths), recursive, sample, seed, stream, settings)
  }

  def readFile(path: Column): Column =
    Expressions.read(FileReader.of(spark, Map.empty, missingIsNull = true), path)

  def decodeImage: AnyRef = DecodeImage

  def imageError: AnyRef = ImageError

  def score(
      name: String,
      id: String,
      folder: String,
      outputs: JList[String],
      asStruct: Boolean,
      topK: Int,
      normalize: Boolean,
      batchSize: Int,
      device: String,
      cacheBytes: Long
  ): AnyRef = {
    val model = new ShippedModel(StoredModel(name, id, Paths.get(folder)))
    Score(model, strings(outputs), asStruct, topK, normalize, batchSize, device, cacheBytes)
  }

  def call(function: AnyRef, image: Column): Column = Expressions.call(cast(function), image)

  def register(function: AnyRef, name: String): Unit =
    Expressions.register(spark, name, cast(function))

  /** From a pickled list of bytes or `(height, width, channels, data)` to one of results. */
  def predict(function: AnyRef, pickled: Array[Byte]): Array[Byte] = {
    val images = new Unpickler().loads(pickled).asInstanceOf[JList[AnyRef]].toArray.toVector.map {
      case Array(height: Integer, width: Integer, channels: Integer, data: Array[Byte]) =>
        Decoded(height, width, channels, data)
      case other => other
    }
    new Pickler(false).dumps(plain(Direct.predict(cast(function), images)))
  }

  private def plain(value: Any): Any = value match {
    case row: Row                       => row.toSeq.map(plain).toArray[Any]
    case items: scala.collection.Seq[_] => Arrays.asList(items.map(plain).toVector: _*)
    case other                          => other
  }

  private def cast(function: AnyRef): ImageFunction = function.asInstanceOf[ImageFunction]

  private def strings(items: java.util.Collection[String]): Seq[String] =
    items.toArray(Array.empty[String]).toVector
}
