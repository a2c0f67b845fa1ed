package sparkdeep.bridge

import java.nio.file.{Files, Path}
import java.util.Base64

import scala.collection.concurrent.TrieMap

import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import org.apache.spark.sql.{SparkSession, SQLContext}
import org.apache.spark.sql.sources.{BaseRelation, RelationProvider}
import org.apache.spark.sql.sparkdeep.Internals
import org.apache.spark.sql.types.{StringType, StructType}

import sparkdeep.{BackendException, InputException, ModelException, NoImagesException}
import sparkdeep.catalyst.Expressions
import sparkdeep.models.{Disk, Store, StoredModel}
import sparkdeep.runtime.Signature
import sparkdeep.search.Side

/**
 * What a Spark Connect client calls, as a data source, since it has no py4j. The option `request` is a
 * JSON list of a method's name and its arguments. The relation has no rows. Its first column is named by
 * this release's version, and its second by the reply: a JSON object with a `value`, or with the class
 * and message of an `error` of sparkdeep's own.
 */
final class ConnectBridge extends RelationProvider {
  import ConnectBridge._

  def createRelation(context: SQLContext, options: Map[String, String]): BaseRelation = {
    val (spark, reply) = (context.sparkSession, json.createObjectNode)
    try
      for (request <- options.get("request"))
        reply.putPOJO(
          "value",
          answer(spark, json.readValue(request, classOf[Array[String]]).toList)
        )
    catch {
      case e @ (_: BackendException | _: InputException | _: ModelException |
          _: NoImagesException) =>
        reply.put("error", e.getClass.getName).put("message", e.getMessage)
    }
    val names = Seq(new Bridge(spark).version, json.writeValueAsString(reply))
    new BaseRelation {
      def sqlContext: SQLContext = context
      def schema: StructType = names.foldLeft(new StructType)(_.add(_, StringType))
    }
  }
}

private object ConnectBridge {
  private val json = new ObjectMapper

  /** By the hash of their content, which is computed here: no client can replace another's model. */
  private val models = TrieMap.empty[String, StoredModel]

  private def answer(spark: SparkSession, request: List[String]): Any = {
    val (bridge, functions) = (new Bridge(spark), new FunctionJson(spark, received))
    val result: Any = request match {
      case List("probe", libraries, device, where) => bridge.probe(libraries, device, where)
      case List("probeGraph", function)         => functions.model(function).foreach(Signature.of)
      case List("receiveModel", id, files @ _*) => receive(id, files)
      case List("register", function, name)     =>
        Expressions.register(spark, name, functions.read(function))
      case List("registerPythonCall", name) => Expressions.registerPythonCall(spark, name)
      case List("view", source, name) => bridge.readFiles(source).createOrReplaceTempView(name)
      case List("nearest", queries, corpus, queryCol, corpusCol, k, metric, name) =>
        val frames = java.util.List.of(Seq(queries, corpus).distinct.map(spark.table): _*)
        bridge.nearest(frames, queryCol, corpusCol, k, metric).createOrReplaceTempView(name)
      case List("onDisk", rows, name) =>
        Side.onDisk(spark.table(rows)).createOrReplaceTempView(name)
      case List("predict", function, arrowStream) =>
        PythonLists.predict(functions.read(function), Base64.getDecoder.decode(arrowStream))
      case "file" :: method :: uri :: arguments =>
        new ServerFile(spark, uri, models).answer(method, arguments)
      case _ =>
        throw new IllegalArgumentException(s"There is no request ${request.take(1).mkString}.")
    }
    if (result == (())) null else result
  }

  /** Makes a model of the files that the client has added to its session, as `sparkdeep-ID-INDEX`. */
  private def receive(id: String, files: Seq[String]): Unit = {
    val model = Store.keep(id) { folder =>
      for ((file, index) <- files.zipWithIndex) {
        val target = inside(folder, file)
        Files.createDirectories(target.getParent)
        Disk.linkOrCopy(inside(Internals.addedFiles, s"sparkdeep-$id-$index"), target)
      }
    }
    models(model.id) = model
  }

  private def received(fields: JsonNode): StoredModel = {
    val name = fields.get("name").asText
    def damaged = throw new ModelException(s"$name did not reach the server whole.")
    models.getOrElse(fields.get("id").asText, damaged).copy(name = name)
  }

  private def inside(folder: Path, file: String): Path = {
    val path = folder.resolve(file).normalize
    require(path.startsWith(folder), s"'$file' is not a file of a model.")
    path
  }
}
