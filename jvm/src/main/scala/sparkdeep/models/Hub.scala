package sparkdeep.models

import java.io.{FilterInputStream, IOException, InputStream}
import java.net.{HttpURLConnection, URI}
import java.nio.file.{Files, Path}

import scala.annotation.tailrec

import sparkdeep.DownloadException

/** Downloads catalog weights from the Hugging Face hub: the only use of the network. */
private[sparkdeep] final class Hub(env: Map[String, String]) {
  import Hub._

  private def setting(name: String): Option[String] = env.get(name).filter(_.nonEmpty)

  /** Writes the entry's weights to `target`, or fails if they do not have the catalog's hash. */
  def download(entry: CatalogEntry, target: Path): Unit = {
    def fail(why: String, cause: Throwable = null): Nothing = throw new DownloadException(
      s"${entry.name} is not in the cache and could not be downloaded: $why. On a machine with " +
        s"internet, run `sparkdeep fetch ${entry.name} --out FOLDER`, then name that folder as " +
        "the model.",
      cause
    )
    if (setting("HF_HUB_OFFLINE").exists(v => Set("1", "on", "yes", "true")(v.toLowerCase)))
      fail("HF_HUB_OFFLINE is set")
    val endpoint = setting("HF_ENDPOINT").getOrElse("https://huggingface.co").stripSuffix("/")
    val uri =
      URI.create(s"$endpoint/${entry.repository}/resolve/${entry.revision}/${Catalog.Weights}")
    val hash =
      try {
        val body = new Progress(open(uri, setting("HF_TOKEN"), MaxRedirects), entry)
        Disk.sha256(body, Files.newOutputStream(target))
      } catch { case e: IOException => fail(e.toString, e) }
    if (hash != entry.sha256) fail("what arrived was cut short or corrupt (its SHA-256 differs)")
  }

  @tailrec
  private def open(uri: URI, token: Option[String], redirects: Int): InputStream = {
    val connection = uri.toURL.openConnection().asInstanceOf[HttpURLConnection]
    connection.setInstanceFollowRedirects(false)
    connection.setConnectTimeout(ConnectMillis)
    connection.setReadTimeout(ReadMillis)
    token.foreach(t => connection.setRequestProperty("Authorization", s"Bearer $t"))
    val status = connection.getResponseCode
    if (status == 200) connection.getInputStream
    else {
      val location = Option(connection.getHeaderField("Location")).map(uri.resolve(_: String))
      connection.disconnect()
      location match {
        case Some(next) if redirects > 0 && Set("http", "https")(next.getScheme) =>
          val sameOrigin = next.getScheme == uri.getScheme && next.getAuthority == uri.getAuthority
          open(next, token.filter(_ => sameOrigin), redirects - 1)
        case _ => throw new IOException(s"HTTP $status from ${uri.getHost}")
      }
    }
  }
}

private object Hub {
  private val MaxRedirects = 10
  private val ConnectMillis = 10000
  private val ReadMillis = 120000
  private val BarWidth = 25

  private final class Progress(source: InputStream, entry: CatalogEntry)
      extends FilterInputStream(source) {
    private var done = 0L
    private var shown = -1

    override def read(buffer: Array[Byte], offset: Int, length: Int): Int = {
      val count = super.read(buffer, offset, length)
      done += count.max(0)
      val filled = (done * BarWidth / entry.bytes).toInt.min(BarWidth)
      if (filled != shown) {
        shown = filled
        val bar = ("#" * filled).padTo(BarWidth, ' ')
        System.err.print(s"\r${entry.name}: [$bar] ${done / 1000000}/${entry.bytes / 1000000} MB")
      }
      count
    }

    override def close(): Unit = {
      System.err.println()
      super.close()
    }
  }
}
