package sparkdeep.models

import java.nio.file.{Files, Path}

import org.apache.commons.codec.digest.DigestUtils.sha256Hex
import org.apache.commons.io.FileUtils

import sparkdeep.ModelException

/** A model as files that never change, in a folder named by `id`, the hash of their content. */
private[sparkdeep] final case class StoredModel(
    name: String,
    id: String,
    folder: Path,
    graph: String = Description.Graph
) {
  lazy val description: Description = {
    val whole = Description.read(folder, name)
    if (graph == Description.TextGraph) whole.section("text") else whole
  }

  /** Of a model of both images and text, the part that is a text model. */
  def textTower: Option[StoredModel] =
    description.optionalSection("text").map(_ => copy(graph = Description.TextGraph))
}

/** Keeps a model's files in a folder that is named by their content. */
private[sparkdeep] object Store {
  import Description.Graph

  /** A private copy of a user's folder or graph, so that later changes change no predictor. */
  def localModel(name: String, path: Path): StoredModel = {
    if (name.isEmpty || !Files.exists(path)) {
      val isRepository = name.matches("\\w[\\w.-]*/\\w[\\w.-]*(?<!\\.onnx)")
      val hint = if (isRepository) s"For the one on Hugging Face, write hf://$name. " else ""
      throw new ModelException(
        s"There is no model '$name'. ${hint}Name a model folder, an .onnx file, or one of: " +
          Catalog.entries.map(_.name).mkString("", ", ", ".")
      )
    }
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

  /** The model whose files `fill` puts in a new folder, by default in this process's own. */
  def keep(name: String, parent: Path = Disk.scratch)(fill: Path => Unit): StoredModel =
    Disk.temporary(parent) { folder =>
      fill(Files.createDirectories(folder))
      val id = idOfFolder(folder)
      StoredModel(name, id, Disk.publish(parent.resolve(id))(Files.move(folder, _)))
    }

  def idOfFolder(folder: Path): String =
    idOfHashes(Disk.names(folder).map(file => file -> Disk.sha256(folder.resolve(file))))

  def idOfHashes(hashes: Seq[(String, String)]): String =
    sha256Hex(hashes.sorted.map { case (file, hash) => s"$hash  $file\n" }.mkString)

  /** Writes a self-contained copy of a model to `out`, which must be new, empty or that copy. */
  def write(model: StoredModel, out: Path): Path = {
    val files = Disk.names(model.folder)
    def same(file: String): Boolean =
      files.contains(file) && FileUtils.contentEquals(
        model.folder.resolve(file).toFile,
        out.resolve(file).toFile
      )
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
