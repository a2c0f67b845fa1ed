package sparkdeep

import java.nio.file.Path
import java.util.concurrent.atomic.AtomicInteger

import ai.djl.engine.{Engine, EngineProvider}
import ai.djl.ndarray.NDList
import ai.djl.repository.zoo.Criteria
import ai.djl.translate.{Translator, TranslatorContext}
import org.apache.spark.sql.{AnalysisException, SparkSession}
import org.scalatest.BeforeAndAfterAll
import org.scalatest.funsuite.AnyFunSuite

/** A team's own `Criteria` and `Translator`, on DJL's PyTorch engine. */
class DjlSuite extends AnyFunSuite with BeforeAndAfterAll {
  import DjlSuite._

  private lazy val spark =
    SparkSession.builder().master("local[2]").config("spark.ui.enabled", false).getOrCreate()

  // TorchScript of a Linear(2, 1) with the weights 1 and 10, and the bias 100.
  private val predictor = DjlPredictor.shipping("src/test/resources/linear.pt")(criteria)

  override def beforeAll(): Unit = SparkSession.setActiveSession(spark)
  override def afterAll(): Unit = spark.stop()

  test("RDDs, columns, SQL and lists share one loaded model") {
    val session = spark
    import session.implicits._
    val rows = (0 until 99).map(i => i -> (if (i % 7 == 3) null else Array(i.toFloat, 1f)))
    val expected = rows.map { case (i, row) => Option(row).map(_ => i + 110f) }

    val pairs = spark.sparkContext.parallelize(rows, 5).mapPartitions(predictor.partitionFunction)
    assert(pairs.collect().toSeq.map(pair => Option(pair._2).map(_.head)) == expected)

    val score = predictor.withBatchSize(3).udf((row: Seq[Float]) => row.toArray, _.head)
    val table = rows.toDF("id", "x")
    assert(table.select(score("x")).collect().toSeq.map(row => Option(row(0))) == expected)
    score.register("score")
    assert(table.selectExpr("sum(score(x))").head().getDouble(0) == expected.flatten.sum)
    assert(predictor.predict(Seq(Array(2f, 3f))).map(_.head) == Seq(132f))
    assert(loads.get == 1)
    assert(
      intercept[AnalysisException](table.select(score("id"))).getMessage.contains("array<float>")
    )
  }

  test("a translator's failure and a missing file are named") {
    assert(intercept[Exception](predictor.predict(Seq(Array(1f)))).getMessage.contains("shapes"))
    assertThrows[ModelException](DjlPredictor.shipping("gone.pt")(criteria))
  }

  test("DJL's telemetry was off before it looked for engines") {
    predictor.predict(Seq(Array(0f, 0f)))
    assert(Witness.saw == Seq("true", "true"))
  }
}

private object DjlSuite {
  private val loads = new AtomicInteger

  private def criteria(file: Path): Criteria[Array[Float], Array[Float]] = {
    loads.incrementAndGet()
    val translator = new Translator[Array[Float], Array[Float]] {
      def processInput(context: TranslatorContext, row: Array[Float]): NDList =
        new NDList(context.getNDManager.create(row))
      def processOutput(context: TranslatorContext, outputs: NDList): Array[Float] =
        outputs.singletonOrThrow.toFloatArray
    }
    Criteria.builder
      .setTypes(classOf[Array[Float]], classOf[Array[Float]])
      .optModelPath(file)
      .optTranslator(translator)
      .optEngine("PyTorch")
      .build
  }
}

/** DJL makes this as its `Engine` class loads, just before it would report home. */
final class Witness extends EngineProvider {
  Witness.saw = Seq("OPT_OUT_TRACKING", "ai.djl.offline").map(System.getProperty(_))

  def getEngineName: String = "Witness"
  def getEngineRank: Int = Int.MaxValue
  def getEngine: Engine = throw new UnsupportedOperationException
}

object Witness {
  @volatile var saw: Seq[String] = Nil
}
