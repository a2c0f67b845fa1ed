package sparkdeep.runtime

import java.nio.{ByteBuffer, ByteOrder}
import java.nio.file.Path

import scala.collection.concurrent.TrieMap
import scala.collection.mutable

import ai.onnxruntime.{OnnxTensor, OrtEnvironment, OrtException}

import sparkdeep.ModelException
import sparkdeep.models.{Constants, GraphFile}

/**
 * A loaded graph, as a function of rows. Many threads may run it at once; a run uses only one.
 *
 * A row's answer must not depend on its batch. So a graph gets its rows one at a time if it
 * quantizes as it runs, or is found to mix rows in another way.
 */
private[sparkdeep] final class OnnxModel(name: String, graph: Path, gpu: Option[Int])
    extends AutoCloseable {
  import OnnxModel._

  private val quantizes = GraphFile.read(graph, name).operators.exists(_.startsWith("DynamicQuant"))
  private val (model, session) = Engines.load(name, graph, gpu, tuned = true)
  val signature: Signature = Signature.of(session)

  private val checks = TrieMap.empty[Seq[String], RowMixingCheck]

  /** For each of `count` rows, the `wanted` outputs. At most `limit` rows go in one run. */
  def run(
      count: Int,
      feeds: Seq[Feed],
      wanted: Seq[String],
      limit: Int
  ): IndexedSeq[Array[Dense]] = {
    val fitting = (MaxRunBytes / feeds.map(_.rowBytes).sum.max(1)).toInt.min(limit).max(1)
    val step = signature.fixedBatch.getOrElse(fitting)
    def outputs = wanted.flatMap(name => signature.outputs.filter(_.name == name))
    val check = checks.getOrElseUpdate(
      wanted,
      new RowMixingCheck(runOnce(_, _, wanted), outputs, signature.fixedBatch, quantizes)
    )
    (0 until count by step).flatMap { start =>
      val rows = start until (start + step).min(count)
      val together = if (check.mixesRows) None else Some(runOnce(rows, feeds, wanted))
      together
        .filter(check.accepts(rows, feeds, _))
        .getOrElse(rows.map(row => runOnce(row to row, feeds, wanted).head))
    }
  }

  def close(): Unit = {
    model.close()
    Engines.returnFreedMemory()
  }

  private def runOnce(
      rows: Range,
      feeds: Seq[Feed],
      wanted: Seq[String]
  ): IndexedSeq[Array[Dense]] = {
    val batch = signature.fixedBatch.getOrElse(rows.size)
    val lengths = feeds.map(feed => Math.toIntExact(feed.rowBytes * batch))
    val starts = lengths.scanLeft(0)((start, length) => Math.addExact(start, length + 63) & ~63)
    val memory = inputBuffer(starts.last)
    val tensors = new java.util.HashMap[String, OnnxTensor]
    try {
      for (((feed, start), length) <- feeds.zip(starts).zip(lengths)) {
        val buffer = memory.limit(start + length).position(start).slice().order(ByteOrder.nativeOrder)
        tensors.put(feed.input.name, tensor(feed, rows, batch, buffer))
      }
      val results = session.run(tensors, new java.util.HashSet(java.util.Arrays.asList(wanted: _*)))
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

  /** A fixed batch is filled up with copies of its last row. */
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
  private val MaxRunBytes = Constants("run.max_bytes")

  private val buffers = ThreadLocal.withInitial[ByteBuffer](() => ByteBuffer.allocateDirect(0))

  /** The calling thread's input buffer, valid until it asks again. */
  private def inputBuffer(bytes: Int): ByteBuffer = {
    if (buffers.get.capacity < bytes)
      buffers.set(ByteBuffer.allocateDirect(bytes.max(Integer.highestOneBit(bytes) << 1)))
    buffers.get
  }
}
