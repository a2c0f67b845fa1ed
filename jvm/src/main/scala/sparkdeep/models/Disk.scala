package sparkdeep.models

import java.io.{IOException, InputStream, OutputStream}
import java.nio.file.{Files, Path}
import java.security.{DigestInputStream, MessageDigest}
import java.util.{HexFormat, UUID}
import java.util.concurrent.TimeUnit

import org.apache.commons.io.FileUtils

/** File operations that leave either the whole result or nothing. */
private[sparkdeep] object Disk {

  /** This process's own folder, which goes when the process does. */
  lazy val scratch: Path = {
    val folder = Files.createTempDirectory("sparkdeep-")
    sys.addShutdownHook(FileUtils.deleteQuietly(folder.toFile))
    folder
  }

  /** Makes `target`, unless it exists, by having `write` make it under another name first. */
  def publish(target: Path)(write: Path => Unit): Path = {
    if (!Files.exists(target)) {
      Files.createDirectories(target.getParent)
      temporary(target.getParent) { partial =>
        write(partial)
        try Files.move(partial, target)
        catch { case _: IOException if Files.exists(target) => () } // Another process was first.
      }
    }
    target
  }

  /** Gives `use` a new name in `parent`, and removes what it leaves there. */
  def temporary[A](parent: Path)(use: Path => A): A = {
    val path = parent.resolve(s".partial-${UUID.randomUUID}")
    try use(path)
    finally FileUtils.deleteQuietly(path.toFile)
  }

  /** Removes what killed processes left in `parent` over a day ago. */
  def sweep(parent: Path): Unit = for {
    file <- Option(parent.toFile.listFiles).toList.flatMap(_.toList)
    if file.getName.startsWith(".partial-")
    if System.currentTimeMillis - file.lastModified > TimeUnit.DAYS.toMillis(1)
  } FileUtils.deleteQuietly(file)

  def linkOrCopy(source: Path, target: Path): Unit =
    try Files.createLink(target, source)
    catch { case _: IOException | _: UnsupportedOperationException => Files.copy(source, target) }

  /** The SHA-256 of a stream, which is closed, and copied to `copy` on the way. */
  def sha256(source: InputStream, copy: OutputStream = OutputStream.nullOutputStream): String = {
    val digest = MessageDigest.getInstance("SHA-256")
    try new DigestInputStream(source, digest).transferTo(copy)
    finally { source.close(); copy.close() }
    HexFormat.of.formatHex(digest.digest())
  }

  /** The files in `folder`, hidden ones aside, by their relative names with `/` between parts. */
  def names(folder: Path): Seq[String] = {
    def below(directory: Path, prefix: String): Seq[String] =
      directory.toFile.list().toList.filterNot(_.startsWith(".")).flatMap { name =>
        val path = directory.resolve(name)
        if (Files.isDirectory(path) && !Files.isSymbolicLink(path)) below(path, s"$prefix$name/")
        else List(prefix + name)
      }
    below(folder, "").sorted
  }
}
