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
  import Description.Graph
  import Store._

  private val home = env.get("SPARKDEEP_HOME").filter(_.nonEmpty) match {
    case Some(path) => Paths.get(path).toAbsolutePath
    case None => Paths.get(env.getOrElse("HOME", sys.props("user.home")), ".cache", "sparkdeep")
  }

  /** Where the cache keeps something. If it lacks it and is read-only, this process's folder does. */
  private[models] def place(kind: String, name: String): Path = {
    val wanted = home.resolve(kind).resolve(name)
    val nearest = Iterator.iterate(wanted)(_.getParent).find(Files.exists(_)).get
    if (nearest == wanted || Files.isDirectory(nearest) && Files.isWritable(nearest)) wanted
    else Disk.scratch.resolve(kind).resolve(name)
  }

  def catalogModel(entry: CatalogEntry): StoredModel = {
    val packaged = Catalog.files(entry).map(f => f -> Catalog.resource(s"catalog/${entry.name}/$f"))
    val hashes = packaged.map { case (file, bytes) => file -> sha256(bytes) }
    val id = contentId(hashes :+ (Catalog.Weights -> entry.sha256))
    val folder = Disk.publish(place("models", id)) { partial =>
      val weights = Disk.publish(place("weights", entry.sha256)) { target =>
        Seq(partial, target).foreach(path => Disk.sweep(path.getParent))
        new Hub(env, entry.name, entry.repository)
          .download(entry.revision, Catalog.Weights, Some(entry.sha256), target)
      }
      Files.createDirectory(partial)
      for ((file, bytes) <- packaged) Files.write(partial.resolve(file), bytes)
      Disk.linkOrCopy(weights, partial.resolve(Catalog.Weights))
    }
    StoredModel(entry.name, id, folder)
  }

  /** A private copy of a user's folder or graph, so that later changes change no predictor. */
  def localModel(name: String, path: Path): StoredModel = {
    if (name.isEmpty || !Files.exists(path))
      throw new ModelException(
        s"There is no model '$name'. Name a model folder, an .onnx file, or one of: " +
          Catalog.entries.map(_.name).mkString("", ", ", ".")
      )
    val isFolder = Files.isDirectory(path)
    val graph = (if (isFolder) path.resolve(Graph) else path).toAbsolutePath
    if (!Files.exists(graph))
      throw new ModelException(
        s"$name is not a model folder: it has no $Graph. For a model of another framework, run " +
          "`sparkdeep convert`."
      )
    keep(name) { copy =>
      if (isFolder) copyAll(name, path, copy) else Files.copy(graph, copy.resolve(Graph))
      Gather(name, Graph, described = isFolder, copy) { (file, target) =>
        val exists = Files.exists(graph.resolveSibling(file))
        if (exists && !isFolder) copyInside(name, graph.getParent, file, target)
        exists
      }
    }
  }

  /** A private copy of a file or folder of any kind. */
  def localFiles(path: Path): StoredModel = keep(path.toString) { copy =>
    val target = copy.resolve(path.getFileName.toString)
    if (Files.isDirectory(path)) copyAll(path.toString, path, target) else Files.copy(path, target)
  }

  /** The model whose files `fill` puts in a new folder. */
  def keep(name: String, locate: String => Path = Disk.scratch.resolve(_: String))(
      fill: Path => Unit
  ): StoredModel = {
    val parent = Files.createDirectories(locate(".new").getParent)
    Disk.sweep(parent)
    Disk.temporary(parent) { folder =>
      fill(Files.createDirectory(folder))
      val id = contentId(Disk.names(folder).map { file =>
        file -> Disk.sha256(Files.newInputStream(folder.resolve(file)))
      })
      StoredModel(name, id, Disk.publish(locate(id))(Files.move(folder, _)))
    }
  }

  /** Writes a self-contained copy of a model to `out`, which must be new, empty or that copy. */
  def write(model: StoredModel, out: Path): Path = {
    val files = Disk.names(model.folder)
    def same(file: String): Boolean =
      files.contains(file) && Files.mismatch(model.folder.resolve(file), out.resolve(file)) == -1
    if (Files.exists(out) && !(Files.isDirectory(out) && Disk.names(out).forall(same)))
      throw new ModelException(s"$out already holds other files. Name a new folder.")
    // The graph goes last: a folder without one is never taken for a model.
    for (file <- files.sortBy(_ == Graph))
      Disk.publish(out.toAbsolutePath.resolve(file))(Files.copy(model.folder.resolve(file), _))
    out
  }

  private def copyAll(name: String, folder: Path, copy: Path): Unit =
    for (file <- Disk.names(folder)) copyInside(name, folder, file, copy.resolve(file))

  private def copyInside(name: String, folder: Path, file: String, target: Path): Unit = {
    val source = folder.resolve(file)
    if (!Files.isRegularFile(source) || !source.toRealPath().startsWith(folder.toRealPath()))
      throw new ModelException(
        s"'$file' in $name is not a file inside that folder. Copy the folder with `cp -rL`."
      )
    Files.createDirectories(target.getParent)
    Files.copy(source, target)
  }
}

private[models] object Store {
  def sha256(text: String): String = sha256(text.getBytes(UTF_8))

  private def sha256(bytes: Array[Byte]): String = Disk.sha256(new ByteArrayInputStream(bytes))

  private def contentId(hashes: Seq[(String, String)]): String =
    sha256(hashes.sorted.map { case (file, hash) => s"$hash  $file\n" }.mkString)
}
