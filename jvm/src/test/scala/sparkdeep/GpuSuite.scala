package sparkdeep

import java.awt.image.BufferedImage
import java.io.ByteArrayOutputStream
import java.util.concurrent.ConcurrentLinkedQueue
import java.util.concurrent.atomic.AtomicInteger
import javax.imageio.ImageIO

import ai.onnxruntime.{OnnxTensor, OrtException, OrtSession}
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.{col, udf}
import org.scalatest.{BeforeAndAfterAll, BeforeAndAfterEach}
import org.scalatest.funsuite.AnyFunSuite

import sparkdeep.runtime.Gpus

/** What is scheduled for a GPU, run on the CPU and watched. */
class GpuSuite extends AnyFunSuite with BeforeAndAfterAll with BeforeAndAfterEach {
  import GpuSuite._

  private lazy val spark =
    SparkSession.builder().master("local[8]").config("spark.ui.enabled", false).getOrCreate()
  private var gpus: Watched = _

  override def beforeEach(): Unit = { gpus = new Watched; Gpus.current = gpus }
  override def afterAll(): Unit = { Gpus.current = new Gpus; spark.stop() }

  private def assertClose(found: Seq[Array[Float]], expected: Seq[Array[Float]]): Unit = {
    assert(found.map(_ == null) == expected.map(_ == null))
    for ((a, b) <- found.zip(expected) if a != null)
      assert(a.indices.map(i => (a(i) - b(i)).abs).max < 1e-4)
  }

  test("large photos go as uint8, in full runs of one shape, two at a time") {
    val (count, embed) = (70, Embedder("MobileNetV3", batchSize = 8, device = "gpu"))
    val file = udf((id: Long) => photo(id.toInt, extraBytes = 3 << 20))
    def vectors(partitions: Int) = spark
      .range(0, count.toLong, 1, partitions)
      .select(embed(file(col("id"))))
      .collect()
      .map(row => if (row.isNullAt(0)) null else row.getSeq[Float](0).toArray)
      .toSeq
    val expected = embed.withDevice("cpu").predict((0 until count).map(photo(_, 0)))
    assertClose(vectors(partitions = 1), expected) // The graph also earns its batches here.
    gpus.runs.clear()
    assertClose(vectors(partitions = 1), expected)
    assert(gpus.seen == Seq.fill(9)("UINT8" -> List(8L, 224L, 224L, 3L)))
    assertClose(vectors(partitions = 8), expected)
    assert(gpus.seen.distinct.size == 1)
    assert(gpus.mostAtOnce.get == 2)
  }

  test("texts are padded to a few lengths, and keep their answers") {
    val texts = (1 to 120).map(words => "word " * words)
    val embed = Embedder("MiniLM", device = "gpu")
    assertClose(embed.predict(texts), embed.withDevice("cpu").predict(texts))
    assert(gpus.seen.map(_._2.last).distinct.sorted == Seq(16, 32, 48, 64, 96, 128))
  }

  test("after running out of memory, runs are smaller and no row is lost") {
    gpus.mostRows = 5
    val (photos, embed) = ((0 until 40).map(photo(_, 0)), Embedder("ResNet18", batchSize = 16))
    assertClose(embed.withDevice("gpu").predict(photos), embed.predict(photos))
    gpus.runs.clear()
    embed.withDevice("gpu").predict(photos)
    assert(gpus.seen.map(_._2.head).max <= 5)
    gpus.mostRows = 0
    val error = intercept[ModelException](embed.withDevice("gpu").predict(photos))
    assert(error.getMessage.contains("Failed to allocate"))
  }
}

private object GpuSuite {

  /** One is a null, and one cannot be read. */
  def photo(number: Int, extraBytes: Int): Array[Byte] = {
    val image = new BufferedImage(40, 30, BufferedImage.TYPE_INT_RGB)
    for (x <- 0 until 40; y <- 0 until 30)
      image.setRGB(x, y, (number + 1) * 40503 * (x / 8 + y / 8))
    val out = new ByteArrayOutputStream
    if (number != 11) ImageIO.write(image, "png", out)
    out.write(new Array[Byte](extraBytes))
    if (number == 20) null else out.toByteArray
  }

  final class Watched extends Gpus {
    val runs = new ConcurrentLinkedQueue[(String, List[Long])]
    val mostAtOnce = new AtomicInteger
    @volatile var mostRows: Int = Int.MaxValue
    private val running = new AtomicInteger

    def seen: Seq[(String, List[Long])] = runs.toArray(Array.empty[(String, List[Long])]).toSeq

    override def addTo(options: OrtSession.SessionOptions, gpu: Int): Unit = ()

    override protected def run[A](inputs: java.util.Map[String, OnnxTensor])(work: => A): A = {
      val info = inputs.values.iterator.next().getInfo
      runs.add(info.`type`.name -> info.getShape.toList)
      if (info.getShape()(0) > mostRows)
        throw new OrtException("Failed to allocate memory for requested buffer of size 1")
      mostAtOnce.accumulateAndGet(running.incrementAndGet(), _ max _)
      try work
      finally running.decrementAndGet()
    }
  }
}
