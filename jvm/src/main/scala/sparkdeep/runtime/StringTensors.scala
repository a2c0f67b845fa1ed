package sparkdeep.runtime

import java.lang.reflect.Field
import java.net.URLClassLoader
import java.nio.charset.StandardCharsets.UTF_8

import scala.language.reflectiveCalls

import ai.onnxruntime.{OnnxTensor, OnnxTensorLike, OrtEnvironment, OrtException}

/**
 * Tensors of strings, to and from ONNX Runtime, in UTF-8.
 *
 * ONNX Runtime's Java binding uses JNI's "modified UTF-8", which has other bytes for NUL and for
 * characters above U+FFFF. So strings go through ONNX Runtime's C API instead, which JNA calls.
 */
private[sparkdeep] object StringTensors {
  def create(texts: Array[String], shape: Array[Long]): OnnxTensor = {
    val tensor = OnnxTensor.createTensor(OrtEnvironment.getEnvironment, texts, shape)
    try {
      for (i <- texts.indices if texts(i).exists(c => c == 0 || c.isSurrogate))
        api.overwrite(tensor, i, texts(i).getBytes(UTF_8))
      tensor
    } catch { case e: Throwable => tensor.close(); throw e }
  }

  /** The tensor's strings, in row-major order. */
  def read(tensor: OnnxTensor): Array[String] = {
    val count = Math.toIntExact(tensor.getInfo.getNumElements)
    if (count == 0) Array.empty[String] else api.read(tensor, count)
  }

  def loadLibrary(): Unit = api

  // JNA takes a while to start, so it does only for a model that needs it.
  private lazy val api =
    Engines.native("JNA", "jna.tmpdir (on Linux, by default ~/.cache/JNA)")(new CApi)

  // What is used of JNA's classes, which can be named only at run time.
  private type Function = { def invokeLong(arguments: Array[AnyRef]): Long }
  private type Pointer = {
    def getLong(offset: Long): Long
    def getString(offset: Long): String
    def write(offset: Long, bytes: Array[Byte], from: Int, length: Int): Unit
  }

  /** ONNX Runtime runs only on 64-bit systems, so a `Long` holds a pointer or a `size_t`. */
  private final class CApi {
    // The bundle keeps JNA in a folder off the classpath, so that DJL does not start it as well.
    private val jna =
      new URLClassLoader(
        Option(getClass.getResource("/sparkdeep/jna/")).toArray,
        getClass.getClassLoader
      )
    private val pointerClass = jna.loadClass("com.sun.jna.Pointer")
    private val newPointer = pointerClass.getConstructor(classOf[Long])
    private val tensorHandle = field(classOf[OnnxTensorLike], "nativeHandle")
    private val table = {
      val runtime =
        Class.forName("ai.onnxruntime.OnnxRuntime", true, classOf[OnnxTensor].getClassLoader)
      pointer(field(runtime, "ortApiHandle").getLong(null))
    }

    // Positions in `struct OrtApi` of onnxruntime_c_api.h, to which releases only ever append.
    private val getErrorMessage = function(2)
    private val getStringTensorDataLength = function(53)
    private val getStringTensorContent = function(54)
    private val releaseStatus = function(93)
    private val getResizedStringTensorElementBuffer = function(252)

    def overwrite(tensor: OnnxTensor, index: Int, bytes: Array[Byte]): Unit = {
      val address = new Array[Long](1)
      call(getResizedStringTensorElementBuffer, tensor, index.toLong, bytes.length.toLong, address)
      pointer(address(0)).write(0, bytes, 0, bytes.length)
    }

    def read(tensor: OnnxTensor, count: Int): Array[String] = {
      val length = new Array[Long](1)
      call(getStringTensorDataLength, tensor, length)
      val bytes = new Array[Byte](Math.toIntExact(length(0)))
      val starts = Array.fill(count + 1)(length(0))
      call(getStringTensorContent, tensor, bytes, length(0), starts, count.toLong)
      Array.tabulate(count) { i =>
        new String(bytes, starts(i).toInt, (starts(i + 1) - starts(i)).toInt, UTF_8)
      }
    }

    private def call(function: Function, tensor: OnnxTensor, arguments: Any*): Unit = {
      val all = tensorHandle.get(tensor) +: arguments.map(_.asInstanceOf[AnyRef])
      val status = function.invokeLong(all.toArray)
      if (status != 0) {
        val message = pointer(getErrorMessage.invokeLong(Array(Long.box(status)))).getString(0)
        releaseStatus.invokeLong(Array(Long.box(status)))
        throw new OrtException(message)
      }
    }

    private def pointer(address: Long): Pointer =
      newPointer.newInstance(Long.box(address)).asInstanceOf[Pointer]

    private def function(position: Int): Function = jna
      .loadClass("com.sun.jna.Function")
      .getMethod("getFunction", pointerClass)
      .invoke(null, pointer(table.getLong(position * 8L)))
      .asInstanceOf[Function]

    private def field(owner: Class[_], name: String): Field = {
      val found = owner.getDeclaredField(name)
      found.setAccessible(true)
      found
    }
  }
}
