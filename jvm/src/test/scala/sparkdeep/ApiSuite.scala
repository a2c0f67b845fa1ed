package sparkdeep

import java.awt.Color
import java.awt.image.BufferedImage
import java.io.ByteArrayOutputStream
import java.nio.file.Files
import javax.imageio.ImageIO

import org.apache.spark.ml.{Pipeline, PipelineModel}
import org.apache.spark.ml.attribute.AttributeGroup
import org.apache.spark.ml.classification.LogisticRegression
import org.apache.spark.ml.evaluation.MulticlassClassificationEvaluator
import org.apache.spark.ml.param.ParamMap
import org.apache.spark.ml.tuning.{CrossValidator, CrossValidatorModel, ParamGridBuilder}
import org.apache.spark.sql.{AnalysisException, Row, SparkSession}
import org.apache.spark.sql.functions.{col, expr, inline}
import org.scalatest.BeforeAndAfterAll
import org.scalatest.funsuite.AnyFunSuite

import sparkdeep.models.Disk
import sparkdeep.runtime.BatchStats
import sparkdeep.stages.{DeepImageFeaturizer, DeepImagePredictor}

/** The Scala API, on a real model. The Python suite covers the behaviour that lies behind it. */
class ApiSuite extends AnyFunSuite with BeforeAndAfterAll {
  private lazy val spark =
    SparkSession.builder().master("local[2]").config("spark.ui.enabled", false).getOrCreate()
  private lazy val classify = Classifier("mobilenetv3", topK = 2)
  private val files = Seq(Color.RED, Color.BLUE, Color.GREEN).map(disc)
  private val folder = Files.createTempDirectory(Disk.scratch, "photos")
  for ((file, i) <- files.zipWithIndex) Files.write(folder.resolve(s"_$i.png"), file)
  Files.write(folder.resolve("empty.jpg"), Array.emptyByteArray)

  override def beforeAll(): Unit = SparkSession.setActiveSession(spark)
  override def afterAll(): Unit = spark.stop()

  private def disc(colour: Color): Array[Byte] = {
    val image = new BufferedImage(90, 60, BufferedImage.TYPE_INT_RGB)
    for (x <- 0 until 90; y <- 0 until 60 if math.hypot(x - 45.0, y - 30.0) < 25)
      image.setRGB(x, y, colour.getRGB)
    val out = new ByteArrayOutputStream
    ImageIO.write(image, "png", out)
    out.toByteArray
  }

  test("columns, SQL, RDDs and lists give the same classes") {
    val expected = classify.predict(files).map(_.best.label) :+ null
    assert(expected.distinct.size > 2)

    val photos = readImages(folder.toString)
    val labels = photos.select(classify("content")(0)("label"))
    assert(labels.collect().map(_.getString(0)).toSeq == expected)

    classify.register("classify")
    val inSql = photos.selectExpr("classify(content)[0].label")
    assert(inSql.collect().map(_.getString(0)).toSeq == expected)

    val rdd =
      spark.sparkContext.parallelize((files :+ Array.emptyByteArray).zipWithIndex.map(_.swap), 2)
    val pairs = rdd.mapPartitions(classify.partitionFunction).collect().toSeq
    assert(pairs.map(_._1) == (0 to 3))
    assert(pairs.map(pair => Option(pair._2).map(_.best.label).orNull) == expected)
  }

  test("a predictor can be captured by a closure") {
    val embed = Embedder("MobileNetV3", normalize = true)
    val vectors = spark.sparkContext.parallelize(files).map(file => embed.predict(Seq(file)).head)
    for (vector <- vectors.collect()) {
      assert(vector.length == 1280)
      assert(math.abs(vector.map(x => x * x).sum - 1) < 1e-5)
    }
  }

  test("classes print a line each") {
    val classes =
      Classifications(Seq(Classification(1, "a, b", 0.814449f), Classification(0, "c", 0f)))
    assert(
      classes.toString == "class: \"a, b\", probability: 0.81445\nclass: \"c\", probability: 0.00000"
    )
  }

  test("several outputs take one pass, and the operator counts its rows") {
    val predict = Predictor("MobileNetV3", outputs = Seq("labels", "features", "error"))
    val results = readImages(folder.toString).select(predict("content").as("y")).select("y.*")
    val before = BatchStats.rowsRun.sum
    val bad = results.where(col("error").isNotNull)
    assert(bad.collect().toSeq == Seq(Row(null, null, "the file is empty")))
    assert(BatchStats.rowsRun.sum - before == 3)
    val metrics = bad.queryExecution.executedPlan.find(_.nodeName == "SparkDeep").get.metrics
    assert((metrics("rows").value, metrics("failures").value) == ((4, 1)))
    assert(
      Predictor("MobileNetV3", "error")
        .predict(Seq(files.head, Array[Byte](1)))
        .map(_ != null) == Seq(false, true)
    )
  }

  test("files are read and decoded") {
    import spark.implicits._
    val paths =
      Seq("_0.png", "empty.jpg", "missing.jpg").map(folder.resolve(_).toString).toDF("path")
    val content = readFile("path")
    val rows = paths.select(decodeImage(content), imageError(content)).collect()
    assert(rows.map(_.getString(1)).toSeq == Seq(null, "the file is empty", null))
    val image = rows(0).getStruct(0)
    assert((image.getAs[Int]("width"), image.getAs[Int]("height")) == ((90, 60)))
    assert(classify.predict(Seq(image)) == classify.predict(files.take(1)))
  }

  test("models are found by filters and fetched") {
    assert(listModels(dataset = "ImageNet", layers = 50).map(_.name) == Seq("ResNet50"))
    val out = fetch(listModels(name = "mobilenetv3").head, folder.resolve(".model").toString)
    for (name <- Seq(out.toString, out.toUri.toString))
      assert(Classifier(name, topK = 2).predict(files) == classify.predict(files))
  }

  test("a predictor's options change without another look at its model") {
    val copy = fetch("MobileNetV3", folder.resolve(".gone").toString)
    val (labels, features) = (Classifier(copy.toString), Embedder(copy.toString))
    val outputs = Predictor(copy.toString)
    Files.delete(copy.resolve("model.onnx"))
    val changed = labels.withTopK(2).withBatchSize(1).withDevice("cpu")
    assert(
      changed.predict(files).map(_.items.map(_.index)) == classify
        .predict(files)
        .map(_.items.map(_.index))
    )
    assert(features.withNormalize(true).predict(files).head.forall(_.abs <= 1))
    assert(outputs.withOutput("error").predict(Seq(Array[Byte]())) == Seq("the file is empty"))
  }

  test("mistakes are named before any job") {
    assert(intercept[ModelException](Classifier("ResNet5")).getMessage.contains("one of: ResNet50"))
    assert(
      intercept[ModelException](Predictor("MobileNetV3", "boxes")).getMessage.contains("'boxes'")
    )
    assert(
      intercept[IllegalArgumentException](Classifier("MobileNetV3", 0)).getMessage.contains("topK")
    )
    val wrong = intercept[AnalysisException](spark.range(1).select(classify("id")))
    assert(wrong.getMessage.contains("but this is bigint"))
    assertThrows[NoImagesException](readImages(folder.resolve("missing").toString))
  }

  test("stages give the schema that they promise, and run the model once a row") {
    val photos = readImages(folder.toString)
    val predictor = new DeepImagePredictor()
      .setInputCol("content")
      .setOutputCol("y")
      .setModelName("MobileNetV3")
      .setErrorCol("why")
    for (decode <- Seq(false, true)) {
      val stage = predictor.copy(ParamMap(predictor.decodePredictions -> decode))
      val result = stage.transform(photos)
      assert(result.schema.simpleString == stage.transformSchema(photos.schema).simpleString)
      assert(decode || AttributeGroup.fromStructField(result.schema("y")).size == 1000)
      assert(
        result.where(col("y").isNull).select("why").collect().toSeq == Seq(Row("the file is empty"))
      )
    }
    val before = BatchStats.rowsRun.sum
    val best =
      predictor.setDecodePredictions(true).setTopK(1).setHandleInvalid("skip").transform(photos)
    val labels = best.selectExpr("concat(y[0].class, ' ', y[0].description)", "why").collect()
    assert(BatchStats.rowsRun.sum - before == 3)
    assert(labels.map(_.getString(0)).toSeq == classify.predict(files).map(_.best.label))

    val failure =
      intercept[Exception](predictor.setHandleInvalid("error").transform(photos).collect())
    assert(failure.getMessage.contains("empty.jpg: the file is empty"))
    for ((input, message) <- Seq("path" -> "but path is string", "photo" -> "no column photo")) {
      val wrong = intercept[IllegalArgumentException](
        predictor.setInputCol(input).transformSchema(photos.schema)
      )
      assert(wrong.getMessage.contains(message))
    }
  }

  test("a search over models is saved and loaded, and the first saved format still opens") {
    val fixture = "../tests/saved/format-1"
    val photos =
      readImages(folder.toString).withColumn("label", col("path").endsWith("1.png").cast("double"))
    val redAndBlue = PipelineModel.load(fixture).transform(photos).select("prediction").take(2)
    assert(redAndBlue.toSeq == Seq(Row(0.0), Row(1.0)))

    val colours = new java.io.File(s"$fixture/stages").listFiles
      .map(new java.io.File(_, "model"))
      .find(_.exists)
      .get
    val featurizer = new DeepImageFeaturizer()
      .setInputCol("content")
      .setOutputCol("features")
      .setHandleInvalid("skip")
    val many = photos.crossJoin(spark.range(8))
    val search = new CrossValidator()
      .setEstimator(
        new Pipeline().setStages(Array(featurizer, new LogisticRegression().setMaxIter(2)))
      )
      .setEstimatorParamMaps(
        new ParamGridBuilder()
          .addGrid(featurizer.modelName, Seq(colours.toString, "MobileNetV3"))
          .build()
      )
      .setEvaluator(new MulticlassClassificationEvaluator)
      .setNumFolds(2)
      .setParallelism(2)
      .fit(many)
    search.save(folder.resolve(".search").toString)
    val loaded = CrossValidatorModel.load(folder.resolve(".search").toString)
    assert(loaded.transform(photos).where("label = prediction").count() == 3)
  }

  test("nearest finds each photo's crop among the photos") {
    val embed = Embedder("MobileNetV3")
    val photos = readImages(folder.toString)
    val box = expr("named_struct('left', 0, 'top', 0, 'right', 89.0, 'bottom', 1e9)")
    val crops = photos.select(col("path"), embed(cropImage(col("content"), box)).as("v"))
    val found = nearest(crops, photos.withColumn("v", embed("content")), "v", "v", k = 2)
    assert(found.count() == 6)
    assert(found.where("(query.path = match.path) = (rank = 1)").count() == 6)
    val wrong = intercept[InputException](nearest(photos, crops, "path", "v"))
    assert(wrong.getMessage.contains("but path is string"))
  }

  test("texts are chunked and reranked, in Scala and by Java's methods") {
    val rerank = SparkDeep.reranker("MiniLM-MSMARCO")
    val (query, texts) =
      ("Where do cats sleep?", Seq("Rates rose again.\n\n", "Cats sleep in boxes."))
    val documents = spark.createDataFrame(Seq((query, texts.mkString))).toDF("query", "body")
    val chunks =
      documents.select(col("query"), inline(SparkDeep.chunkText(col("body"), "MiniLM", 8, 0)))
    val rows = chunks.select(col("text"), rerank("query", "text")).collect().toSeq
    assert(rows.map(_.getString(0)) == texts)
    assert(rows(0).getFloat(1) < 0 && rows(1).getFloat(1) > 0)
    val items = Seq((query, texts(0)), Map("text" -> texts(1), "query" -> query), (null, "a"))
    assert(rerank.predict(items) == rows.map(_.get(1)) :+ null)
    assert(documents.select(chunkText("body", "MiniLM")(0)("end")).head().getInt(0) == 39)
    intercept[IllegalArgumentException](chunkText("body", "MiniLM", 8, overlap = 6))
    assert(intercept[ModelException](SparkDeep.tagger("MiniLM")).getMessage.contains("BERT-NER"))
  }

  test("a model of the wrong kind, and wrong labels, are refused with the fix") {
    for (
      (make, fix) <- Seq[(() => Any, String)](
        (() => Detector("MobileNetV3"), "such as DETR"),
        (() => Detector("facebook/detr-resnet-50"), "write hf://facebook/detr-resnet-50"),
        (() => Classifier("MobileNetV3", labels = Seq("a", "b")), "such as SigLIP"),
        (() => Classifier("SigLIP", labels = Nil), "one or more names"),
        (() => Classifier("SigLIP", labels = Seq("a", "a")), "'a' twice"),
        (() => Classifier("SigLIP", labels = Seq("a"), template = "a photo"), "needs {}")
      )
    ) assert(intercept[Exception](make()).getMessage.contains(fix))
  }

  test("DJL's telemetry is off, and its offline mode is left as it was") {
    classify.predict(files)
    assert(sys.props("OPT_OUT_TRACKING") == "true")
    assert(!sys.props.contains("ai.djl.offline"))
  }
}
