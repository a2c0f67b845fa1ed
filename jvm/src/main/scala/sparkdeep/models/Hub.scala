package sparkdeep.models

import java.io.{FilterInputStream, IOException, InputStream}
import java.net.{HttpURLConnection, URI, URLEncoder}
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

import scala.annotation.tailrec

import sparkdeep.DownloadException

/** A repository of the Hugging Face hub, for the model `name`: the only use of the network. */
private[sparkdeep] final class Hub(env: Map[String, String], name: String, repository: String) {
  import Hub._

  private def setting(key: String): Option[String] = env.get(key).filter(_.nonEmpty)

  def failure(why: String, cause: Throwable = null): DownloadException = new DownloadException(
    s"$name is not in the cache and could not be downloaded: $why. On a machine with internet, " +
      s"run `sparkdeep fetch $name --out FOLDER`, then name that folder as the model.",
    cause
  )

  /** What the hub says of a file, or None if it has no such file. */
  def find(revision: String, file: String): Option[Remote] =
    request("HEAD", revision, file) { (first, _) =>
      val tag = Option(first.getHeaderField("X-Linked-Etag"))
        .orElse(Option(first.getHeaderField("ETag")))
        .map(_.stripPrefix("W/").replace("\"", ""))
      Remote(
        Option(first.getHeaderField("X-Repo-Commit")).filter(isCommit),
        tag.filter(_.matches("[0-9a-f]{64}"))
      )
    }

  /** Writes a file to `target`, or fails if it does not arrive whole, with the hash `sha256`. */
  def download(revision: String, file: String, sha256: Option[String], target: Path): Unit =
    request("GET", revision, file) { (_, last) =>
      val length = last.getContentLengthLong
      val body = new Progress(last.getInputStream, name, length)
      val hash = Disk.sha256(body, Files.newOutputStream(target))
      if (sha256.exists(_ != hash) || length >= 0 && length != Files.size(target))
        throw failure(s"$file arrived cut short or corrupt")
    }.getOrElse(throw failure(s"HTTP 404 for $file"))

  /** Gives `use` the hub's own response and the one that its redirects end in. */
  private def request[A](method: String, revision: String, file: String)(
      use: (HttpURLConnection, HttpURLConnection) => A
  ): Option[A] = {
    if (setting("HF_HUB_OFFLINE").exists(v => Set("1", "on", "yes", "true")(v.toLowerCase)))
      throw failure("HF_HUB_OFFLINE is set")
    val endpoint = setting("HF_ENDPOINT").getOrElse("https://huggingface.co").stripSuffix("/")
    val path = (revision +: file.split('/').toList).map(escape).mkString("/")

    @tailrec
    def follow(
        uri: URI,
        token: Option[String],
        seen: List[HttpURLConnection],
        retries: Int
    ): Option[A] = {
      val response = uri.toURL.openConnection().asInstanceOf[HttpURLConnection]
      response.setRequestMethod(method)
      response.setInstanceFollowRedirects(false)
      response.setConnectTimeout(ConnectMillis)
      response.setReadTimeout(ReadMillis)
      token.foreach(t => response.setRequestProperty("Authorization", s"Bearer $t"))
      val status = response.getResponseCode
      val next = Option(response.getHeaderField("Location")).map(uri.resolve(_: String))
      if (status != 200) response.disconnect()
      if (status == 200) {
        val own = seen.find(_.getHeaderField("X-Repo-Commit") != null)
        Some(use(own.getOrElse(response), response))
      } else if (status == 404) None
      else if (Busy(status) && retries < MaxRetries) {
        val seconds = response.getHeaderFieldInt("Retry-After", 1 << retries)
        Thread.sleep(1000L * seconds.max(0).min(MaxWaitSeconds))
        follow(uri, token, seen, retries + 1)
      } else if (seen.size < MaxRedirects && next.exists(n => Set("http", "https")(n.getScheme))) {
        val atHome =
          next.exists(n => n.getScheme == uri.getScheme && n.getAuthority == uri.getAuthority)
        follow(next.get, token.filter(_ => atHome), response :: seen, retries)
      } else {
        val hint =
          if (status == 401 || status == 403) " (for a private model, set HF_TOKEN)" else ""
        throw failure(s"HTTP $status from ${uri.getHost}$hint")
      }
    }

    try follow(URI.create(s"$endpoint/$repository/resolve/$path"), setting("HF_TOKEN"), Nil, 0)
    catch { case e: IOException if !e.isInstanceOf[DownloadException] => throw failure(s"$e", e) }
  }
}

private[sparkdeep] object Hub {

  /** The commit that a revision stands for, and the file's hash, where the hub tells them. */
  final case class Remote(commit: Option[String], sha256: Option[String])

  def isCommit(revision: String): Boolean = revision.matches("[0-9a-f]{40}")

  private val Busy = Set(429, 500, 502, 503, 504)
  private val MaxRetries = 4
  private val MaxWaitSeconds = 60
  private val MaxRedirects = 10
  private val ConnectMillis = 10000
  private val ReadMillis = 120000
  private val BarWidth = 25

  private def escape(part: String): String = URLEncoder.encode(part, UTF_8).replace("+", "%20")

  private final class Progress(source: InputStream, name: String, total: Long)
      extends FilterInputStream(source) {
    private var done = 0L
    private var shown = -1

    override def read(buffer: Array[Byte], offset: Int, length: Int): Int = {
      val count = super.read(buffer, offset, length)
      done += count.max(0)
      val filled = (done * BarWidth / total.max(1)).min(BarWidth.toLong).toInt
      if (filled != shown) {
        shown = filled
        val bar = ("#" * filled).padTo(BarWidth, ' ')
        System.err.print(s"\r$name: [$bar] ${done / 1000000}/${total.max(done) / 1000000} MB")
      }
      count
    }

    override def close(): Unit = {
      System.err.println()
      super.close()
    }
  }
}
