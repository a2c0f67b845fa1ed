package sparkdeep.runtime

import java.util.concurrent.Semaphore

import scala.collection.concurrent.TrieMap

import ai.onnxruntime.{OnnxTensor, OrtException, OrtSession}
import ai.onnxruntime.providers.OrtCUDAProviderOptions

import sparkdeep.BackendException
import sparkdeep.models.Constants

/** This machine's GPUs. */
private[sparkdeep] class Gpus {
  private val free = TrieMap.empty[Int, Semaphore]

  def addTo(options: OrtSession.SessionOptions, gpu: Int): Unit =
    try {
      val cuda = new OrtCUDAProviderOptions(gpu)
      try {
        cuda.add("use_tf32", "0")
        options.addCUDA(cuda)
      } finally cuda.close()
    } catch {
      case e: OrtException =>
        throw new BackendException(
          "A GPU was asked for or assigned, but ONNX Runtime cannot use one. Put " +
            "com.microsoft.onnxruntime:onnxruntime_gpu:1.28.0 first on the classpath, with CUDA 12 " +
            s"""and cuDNN 9, or pass device="cpu". (${e.getMessage})""",
          e
        )
    }

  /** Only a few runs use a GPU at once, of all models and threads. More would only take its memory. */
  final def inTurn[A](gpu: Int, inputs: java.util.Map[String, OnnxTensor])(work: => A): A = {
    val turns = free.getOrElseUpdate(gpu, new Semaphore(Constants("gpu.runs_at_once"), true))
    turns.acquire()
    try run(inputs)(work)
    finally turns.release()
  }

  protected def run[A](inputs: java.util.Map[String, OnnxTensor])(work: => A): A = work
}

private[sparkdeep] object Gpus {

  /** Tests replace this, to run on a CPU what is scheduled for a GPU, and to watch it. */
  @volatile var current: Gpus = new Gpus
}
