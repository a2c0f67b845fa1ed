package sparkdeep.models

import java.nio.charset.StandardCharsets.US_ASCII
import java.nio.file.{Files, Path, Paths}
import java.nio.file.StandardCopyOption.ATOMIC_MOVE

import scala.util.Try

import org.apache.commons.codec.digest.DigestUtils.sha256Hex

/**
 * Downloaded models, which Python shares: `cache.py` describes the layout. A cached model is used
 * only if its files have the right size or, with `checkHashes`, the right content.
 */
private[sparkdeep] final class Cache(env: Map[String, String], checkHashes: Boolean) {
  private val home = env.get("SPARKDEEP_HOME").filter(_.nonEmpty) match {
    case Some(path) => Paths.get(path).toAbsolutePath
    case None => Paths.get(env.getOrElse("HOME", sys.props("user.home")), ".cache", "sparkdeep")
  }

  def catalogModel(entry: CatalogEntry): StoredModel = {
    val packaged = Catalog.files(entry).map(f => f -> Catalog.resource(s"catalog/${entry.name}/$f"))
    val hashes = packaged.map { case (file, bytes) => file -> sha256Hex(bytes) }
    val id = Store.idOfHashes(hashes ++ Catalog.downloads(entry))
    find(entry.name, id).getOrElse(add(entry.name) { folder =>
      for ((file, bytes) <- packaged) Files.write(folder.resolve(file), bytes)
      for ((file, sha256) <- Catalog.downloads(entry)) {
        val target = folder.resolve(file)
        val copies = existing("weights", sha256) ++ existing("models", s"$id/$file")
        copies.find(Disk.sha256(_) == sha256) match {
          case Some(whole) => Disk.linkOrCopy(whole, target)
          case None        =>
            hub(entry.name, entry.repository).download(entry.revision, file, Some(sha256), target)
            Disk.replace(writable("weights").resolve(sha256))(Disk.linkOrCopy(target, _))
        }
      }
    })
  }

  def hub(name: String, repository: String): Hub =
    new Hub(env, name, repository, writable("models"))

  def find(name: String, id: String): Option[StoredModel] =
    existing("models", id).find(isWhole(_, checkHashes)).map(StoredModel(name, id, _))

  /** Caches the model whose files `fill` puts in a new folder. */
  def add(name: String)(fill: Path => Unit): StoredModel = {
    val parent = writable("models")
    Disk.sweep(parent)
    Disk.temporary(parent) { staging =>
      val fresh = Store.keep(name, staging)(fill)
      val folder = Disk.publish(parent.resolve(fresh.id))(Files.move(fresh.folder, _))
      if (Files.exists(fresh.folder) && !isWhole(folder, checkHashes = true)) {
        // A damaged copy is mended file by file, since another process may be reading the folder.
        val files = Disk.names(fresh.folder)
        for (stray <- Disk.names(folder).diff(files)) Files.deleteIfExists(folder.resolve(stray))
        for (file <- files)
          Disk.replace(folder.resolve(file))(Files.move(fresh.folder.resolve(file), _, ATOMIC_MOVE))
      }
      writeNote("sizes", fresh.id, size(folder))
      fresh.copy(folder = folder)
    }
  }

  def notedId(kind: String, key: String): Option[String] =
    readNote(kind, key).filter(_.matches("[0-9a-f]{64}"))

  /** The model that a note names. If there is none, `fill` makes it. */
  def remembered(name: String, kind: String, key: String)(fill: Path => Unit): StoredModel = {
    val model = notedId(kind, key).flatMap(find(name, _)).getOrElse(add(name)(fill))
    writeNote(kind, key, model.id)
    model
  }

  def readNote(kind: String, key: String): Option[String] =
    existing(kind, key).headOption.map(file => new String(Files.readAllBytes(file), US_ASCII))

  def writeNote(kind: String, key: String, text: String): Unit =
    if (!readNote(kind, key).contains(text))
      Disk.replace(writable(kind).resolve(key))(Files.writeString(_, text))

  private def isWhole(folder: Path, checkHashes: Boolean): Boolean = {
    val (id, found) = (folder.getFileName.toString, Try(size(folder)).toOption)
    !checkHashes && found.exists(readNote("sizes", id).contains) || {
      val whole = found.filter(_ => Try(Store.idOfFolder(folder)).toOption.contains(id))
      writeNote("sizes", id, whole.getOrElse("damaged"))
      whole.nonEmpty
    }
  }

  private def size(folder: Path): String =
    Disk.names(folder).map(file => Files.size(folder.resolve(file))).sum.toString

  /** Where new things of a kind go: the cache or, if that is read-only, this process's folder. */
  private def writable(kind: String): Path = {
    val nearest = Iterator.iterate(home.resolve(kind))(_.getParent).find(Files.exists(_)).get
    (if (Files.isDirectory(nearest) && Files.isWritable(nearest)) home else Disk.scratch)
      .resolve(kind)
  }

  private def existing(kind: String, name: String): Seq[Path] =
    Seq(writable(kind), home.resolve(kind)).distinct.map(_.resolve(name)).filter(Files.exists(_))
}
