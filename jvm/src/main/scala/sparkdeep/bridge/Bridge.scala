package sparkdeep.bridge

import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Paths
import java.util.{List => JList}

import org.apache.spark.sql.{Column, DataFrame, SparkSession}

import sparkdeep.catalyst.Expressions
import sparkdeep.models.{Catalog, StoredModel}
import sparkdeep.runtime.{BatchStats, Signature}
import sparkdeep.search.Nearest

/**
 * The one class that Python calls on a classic session. It is no public API: both sides must be the
 * same release. A `function` is a row function as JSON, and a `source` the arguments of `read_files`.
 */
final class Bridge(spark: SparkSession) {
  private val functions = new FunctionJson(
    spark,
    model =>
      StoredModel(
        model.get("name").asText,
        model.get("id").asText,
        Paths.get(model.get("folder").asText)
      )
  )

  def version: String = new String(Catalog.resource("version"), UTF_8)

  def probe(libraries: String, device: String, where: String): Unit =
    Probe(
      spark,
      libraries.split(' ').filter(_.nonEmpty).toVector,
      device,
      onExecutor = where == "executor"
    )

  /** Fails if this ONNX Runtime cannot load a model's graph. */
  def probeGraph(function: String): Unit = functions.model(function).foreach(Signature.of)

  def modelRows: Long = BatchStats.rowsRun.sum

  def readFiles(source: String): DataFrame = SourceJson.read(source).read(spark)

  /** `frames` is the queries and the corpus, or one that is both. */
  def nearest(
      frames: JList[DataFrame],
      queryCol: String,
      corpusCol: String,
      k: String,
      metric: String
  ): DataFrame =
    Nearest(frames.get(0), frames.get(frames.size - 1), queryCol, corpusCol, k.toInt, metric)

  def call(function: String, inputs: JList[Column]): Column =
    Expressions.call(functions.read(function), inputs.toArray(Array.empty[Column]).toVector: _*)

  def callPython(replacement: Column, udf: Column, rules: String): Column =
    Expressions.callPython(replacement, udf, rules)

  def register(function: String, name: String): Unit =
    Expressions.register(spark, name, functions.read(function))

  def predict(function: String, arrowStream: Array[Byte]): Array[Byte] =
    PythonLists.predict(functions.read(function), arrowStream)
}
