package sparkdeep.models

import java.io.ByteArrayInputStream
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path, Paths}

import sparkdeep.ModelException

/** A model as files that never change, in a folder named by `id`, the hash of their content. */
private[sparkdeep] final case class StoredModel(name: String, id: String, folder: Path) {
  lazy val description: Description = Description.read(folder, name)
}

/** Turns a model's name into files. The cache has the same layout as Python's, and is shared. */
private[sparkdeep] final class Store(env: Map[String, String] = sys.env) {
  import Description.{File, Graph}

  private val home = env.get("SPARKDEEP_HOME").filter(_.nonEmpty) match {
    case Some(path) => Paths.get(path).toAbsolutePath
    case None => Paths.get(env.getOrElse("HOME", sys.props("user.home")), ".cache", "sparkdeep")
  }

  def catalogModel(entry: CatalogEntry): StoredModel = {
    val packaged = Seq(Graph, File).map(f => f -> Catalog.resource(s"catalog/${entry.name}/$f"))
    val hashes = packaged.map { case (file, bytes) => file -> sha256(bytes) }
    val id = contentId(hashes :+ (Catalog.Weights -> entry.sha256))
    val folder = Disk.publish(home.resolve("models").resolve(id)) { partial =>
      val weights =
        Disk.publish(home.resolve("weights").resolve(entry.sha256))(new Hub(env).download(entry, _))
      Files.createDirectory(partial)
      for ((file, bytes) <- packaged) Files.write(partial.resolve(file), bytes)
      Disk.linkOrCopy(weights, partial.resolve(Catalog.Weights))
    }
    StoredModel(entry.name, id, folder)
  }

  /** A private copy of a user's folder, so that later changes to it change no predictor. */
  def folderModel(name: String, folder: Path): StoredModel = {
    check(name, folder)
    Disk.temporary(Disk.scratch) { copy =>
      val hashes = Disk.names(folder).map { file =>
        val source = folder.resolve(file)
        if (!Files.isRegularFile(source) || !source.toRealPath().startsWith(folder.toRealPath()))
          throw new ModelException(
            s"'$file' in $name is not a file inside that folder. Copy the folder with `cp -rL`."
          )
        Files.createDirectories(copy.resolve(file).getParent)
        file -> Disk.sha256(Files.newInputStream(source), Files.newOutputStream(copy.resolve(file)))
      }
      val id = contentId(hashes)
      StoredModel(name, id, Disk.publish(Disk.scratch.resolve(id))(Files.move(copy, _)))
    }
  }

  /** Writes a self-contained copy of a model to `out`, which must be new, empty or that copy. */
  def write(model: StoredModel, out: Path): Path = {
    val files = Disk.names(model.folder)
    def same(file: String): Boolean =
      files.contains(file) && Files.mismatch(model.folder.resolve(file), out.resolve(file)) == -1
    if (Files.exists(out) && !(Files.isDirectory(out) && Disk.names(out).forall(same)))
      throw new ModelException(s"$out already holds other files. Name a new folder.")
    // The description goes last: a folder without one is never taken for a model.
    for (file <- files.sortBy(_ == File))
      Disk.publish(out.toAbsolutePath.resolve(file))(Files.copy(model.folder.resolve(file), _))
    out
  }

  private def check(name: String, folder: Path): Unit = {
    if (!Files.exists(folder))
      throw new ModelException(
        s"There is no model '$name'. Name a model folder, or one of: " +
          Catalog.entries.map(_.name).mkString("", ", ", ".")
      )
    for (file <- Seq(Graph, File) if !Files.isRegularFile(folder.resolve(file)))
      throw new ModelException(
        s"$name is not a model folder. One holds $Graph and a $File that gives the input size, " +
          "resize rule, mean and std, which are never guessed. `sparkdeep fetch ResNet18 --out " +
          "FOLDER` writes an example."
      )
    Description.read(folder, name)
  }

  private def sha256(bytes: Array[Byte]): String = Disk.sha256(new ByteArrayInputStream(bytes))

  private def contentId(hashes: Seq[(String, String)]): String =
    sha256(hashes.sorted.map { case (file, hash) => s"$hash  $file\n" }.mkString.getBytes(UTF_8))
}
