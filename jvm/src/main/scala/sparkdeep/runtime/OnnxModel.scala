package sparkdeep.runtime

import java.nio.{ByteBuffer, ByteOrder}
import java.nio.file.Path

import scala.collection.concurrent.TrieMap
import scala.collection.mutable

import ai.onnxruntime.{OnnxTensor, OrtEnvironment, OrtException}

import sparkdeep.ModelException
import sparkdeep.models.{GraphEdit, GraphFile}

/**
 * A loaded graph, as a function of rows. Many threads may run it at once; a run uses only one.
 *
 * A row's answer must not depend on its batch. So a graph gets its rows one at a time if it
 * quantizes as it runs, or is found to mix rows in another way.
 */
private[sparkdeep] final class OnnxModel(
    name: String,
    graph: Path,
    gpu: Option[Int],
    edit: Option[GraphEdit] = None
) extends AutoCloseable {
  import OnnxModel._

  private val operators = GraphFile.read(graph, name).operators
  private val quantizes = operators.exists(_.startsWith("DynamicQuant"))
  private val (model, session) = Engines.load(name, graph, edit, gpu, tuned = true)
  val signature: Signature = Signature.of(session, graph, name)

  private val checks = TrieMap.empty[Seq[String], RowMixingCheck]
  private val sizes =
    new RunSizes(name, keepsShape = gpu.nonEmpty && operators.exists(_.contains("Conv")))

  /** For each of `count` rows, the `wanted` outputs. At most `limit` rows go in one run. */
  def run(
      count: Int,
      feeds: Seq[Feed],
      wanted: Seq[String],
      limit: Int
  ): IndexedSeq[Array[Dense]] = {
    val rowBytes = feeds.map(_.rowBytes).sum.max(1)
    def outputs = wanted.flatMap(name => signature.outputs.filter(_.name == name))
    def filled(rows: Range, feeds: Seq[Feed], limit: Int) =
      runOnce(rows, sizes.filled(rows.size, feeds.map(_.rowBytes).sum.max(1), limit), feeds, wanted)
    def plain(rows: Range, feeds: Seq[Feed]) = runOnce(rows, rows.size, feeds, wanted)
    val check = checks.getOrElseUpdate(
      wanted,
      new RowMixingCheck(
        plain,
        filled(_, _, Int.MaxValue),
        outputs,
        signature.fixedBatch,
        quantizes
      )
    )
    def runAll(all: Range): IndexedSeq[Array[Dense]] = {
      val step = signature.fixedBatch.getOrElse(sizes.most(rowBytes, limit))
      (all.start until all.end by step).flatMap { start =>
        val rows = start until (start + step).min(all.end)
        try {
          // Copies of a row are safe beside it only once the graph is known not to mix rows.
          val mayFill = rows.size > 1 || check.isTrusted
          val together =
            if (check.mixesRows) None
            else Some(if (mayFill) filled(rows, feeds, step) else plain(rows, feeds))
          together
            .filter(check.accepts(rows, feeds, _))
            .getOrElse(rows.map(row => plain(row to row, feeds).head))
        } catch {
          case e: ModelException
              if signature.fixedBatch.isEmpty && sizes.shrinksAfter(
                e,
                sizes.filled(rows.size, rowBytes, step),
                rowBytes
              ) =>
            runAll(rows)
        }
      }
    }
    runAll(0 until count)
  }

  def close(): Unit = {
    model.close()
    Engines.returnFreedMemory()
  }

  private def runOnce(
      rows: Range,
      filledSize: Int,
      feeds: Seq[Feed],
      wanted: Seq[String]
  ): IndexedSeq[Array[Dense]] = {
    val batch = signature.fixedBatch.getOrElse(filledSize)
    val lengths = feeds.map(feed => Math.toIntExact(feed.rowBytes * batch))
    val starts = lengths.scanLeft(0)((start, length) => Math.addExact(start, length + 63) & ~63)
    val memory = inputBuffer(starts.last)
    val tensors = new java.util.HashMap[String, OnnxTensor]
    try {
      for (((feed, start), length) <- feeds.zip(starts).zip(lengths)) {
        val buffer =
          memory.limit(start + length).position(start).slice().order(ByteOrder.nativeOrder)
        tensors.put(feed.input.name, tensor(feed, rows, batch, buffer))
      }
      val names = new java.util.HashSet(java.util.Arrays.asList(wanted: _*))
      def work() = session.run(tensors, names)
      val results = gpu.fold(work())(Gpus.current.inTurn(_, tensors)(work()))
      val columns =
        try wanted.map(o => column(o, results.get(o).get.asInstanceOf[OnnxTensor], batch)).toArray
        finally results.close()
      Vector.tabulate(rows.size) { row =>
        val outputs = new Array[Dense](columns.length)
        for (i <- columns.indices) outputs(i) = columns(i)(row)
        outputs
      }
    } catch {
      case e: OrtException =>
        val inputs = feeds.map(f => s"${f.input.name} ${TensorSpec.show(batch +: f.rowShape)}")
        throw new ModelException(s"$name failed on ${inputs.mkString(", ")}: ${e.getMessage}", e)
    } finally tensors.values.forEach(_.close())
  }

  /** A batch is filled up with copies of its last row. */
  private def tensor(feed: Feed, rows: Range, batch: Int, buffer: ByteBuffer): OnnxTensor = {
    def writeAll(sink: Array[_] => Unit): Unit =
      for (i <- 0 until batch) feed.write(rows.start + i.min(rows.size - 1), sink)
    val shape = (batch +: feed.rowShape).map(_.toLong).toArray
    val (environment, element) = (OrtEnvironment.getEnvironment, feed.input.element)
    if (element.name == "string") {
      val texts = mutable.ArrayBuffer.empty[String]
      writeAll(texts ++= _.asInstanceOf[Array[String]])
      StringTensors.create(texts.toArray, shape)
    } else {
      writeAll(element.put(_, buffer))
      OnnxTensor.createTensor(environment, buffer.rewind(), shape, element.javaType)
    }
  }

  private def column(output: String, result: OnnxTensor, batch: Int): Int => Dense = {
    val spec = signature.outputs.find(_.name == output).get
    val found = result.getInfo.getShape.toList.map(_.toInt)
    // A graph that squeezes its output drops the dimension of a batch of one.
    val squeezed = batch == 1 && (found.isEmpty || found.size == spec.shape.size - 1)
    val shape = if (squeezed) 1 :: found else found
    if (!shape.headOption.contains(batch) || spec.shape.nonEmpty && shape.size != spec.shape.size)
      throw new ModelException(
        s"The output '$output' of $name has shape ${TensorSpec.show(found)} for a batch of " +
          s"$batch. Its first dimension must be the batch."
      )
    val values: Array[_] = spec.element.get(result)
    val size = shape.tail.product
    row => new Dense(shape.tail, values, row * size)
  }
}

private object OnnxModel {
  private val buffers = ThreadLocal.withInitial[ByteBuffer](() => ByteBuffer.allocateDirect(0))

  /** The calling thread's input buffer, valid until it asks again. */
  private def inputBuffer(bytes: Int): ByteBuffer = {
    if (buffers.get.capacity < bytes)
      buffers.set(ByteBuffer.allocateDirect(bytes.max(Integer.highestOneBit(bytes) << 1)))
    buffers.get
  }
}
