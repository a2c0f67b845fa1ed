package sparkdeep.models

import java.nio.file.{Files, Path, StandardCopyOption}

import sparkdeep.{DownloadException, ModelException}
import sparkdeep.models.Description.Graph

/** Models named `hf://owner/repo[@revision][/file]`, where the file is a graph or a folder. */
private[sparkdeep] final class HubModels(env: Map[String, String]) {
  private val store = new Store(env)
  private val Name = """hf://(\w[\w.-]*/\w[\w.-]*)(?:@(\w[^/]*))?((?:/[^./][^/]*)*)/?""".r

  def apply(name: String): StoredModel = name match {
    case Name(repository, revision, path) =>
      resolve(name, repository, Option(revision).getOrElse("main"), path.stripPrefix("/"))
    case _ => throw new ModelException(s"$name is not like hf://owner/repo[@revision][/file].")
  }

  private def resolve(name: String, repository: String, revision: String, path: String) = {
    val hub = new Hub(env, name, repository)
    // A file that holds the id of the model that a revision last stood for.
    def pointer(revision: String): Path =
      store.place("hub", Store.sha256(s"$repository@$revision/$path"))
    def cached(revision: String): Option[StoredModel] = for {
      file <- Some(pointer(revision)) if Files.exists(file)
      id = Files.readString(file)
      folder <- Some(store.place("models", id)) if Files.exists(folder)
    } yield StoredModel(name, id, folder)
    def remember(revision: String, model: StoredModel): Unit = {
      val file = pointer(revision)
      if (Files.isWritable(Files.createDirectories(file.getParent)))
        Disk.temporary(file.getParent) { partial =>
          Files.move(Files.writeString(partial, model.id), file, StandardCopyOption.ATOMIC_MOVE)
        }
    }

    def download(graph: String, at: String): StoredModel = {
      val (prefix, file) = graph.splitAt(graph.lastIndexOf('/') + 1)
      store.keep(name, store.place("models", _)) { folder =>
        Gather(name, file, described = graph != path, folder) { (needed, target) =>
          val remote = hub.find(at, prefix + needed)
          remote.foreach(r => hub.download(at, prefix + needed, r.sha256, target))
          remote.nonEmpty
        }
      }
    }

    def current(): StoredModel = {
      val graphs =
        if (path.endsWith(".onnx")) Seq(path)
        else if (path.isEmpty) Seq(Graph, s"onnx/$Graph")
        else Seq(s"$path/$Graph")
      val found = graphs.iterator.flatMap(g => hub.find(revision, g).map(g -> _.commit).iterator)
      if (!found.hasNext)
        throw new ModelException(
          s"The hub has no ${graphs.mkString(" or ")} in $repository at $revision. If that is a " +
            s"PyTorch model, run `sparkdeep convert $repository --out FOLDER`."
        )
      val (graph, commit) = found.next()
      val model = commit.flatMap(cached).getOrElse(download(graph, commit.getOrElse(revision)))
      (commit.toList :+ revision).foreach(remember(_, model))
      model
    }

    cached(revision) match {
      case Some(model) if Hub.isCommit(revision) => model
      case last => // A branch moves, so the cache answers for it only when the hub does not.
        try current()
        catch { case e: DownloadException => last.getOrElse(throw e) }
    }
  }
}
