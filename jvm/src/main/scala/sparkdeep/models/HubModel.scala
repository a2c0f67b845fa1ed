package sparkdeep.models

import org.apache.commons.codec.digest.DigestUtils.sha256Hex

import sparkdeep.{DownloadException, ModelException}
import sparkdeep.models.Description.Graph

/**
 * A model named `hf://owner/repo[@revision][/file]`, where the file is a graph or a folder. A
 * repository with no graph is found only if Python has converted that commit into the cache.
 */
private[sparkdeep] final class HubModel(name: String, cache: Cache) {
  private val Name = ("""hf://(\w[\w.-]*/\w[\w.-]*)""" +
    """(?:@(refs/pr/\d+|refs/convert/[\w.-]+|\w[^/]*))?((?:/[^./][^/]*)*)/?""").r
  private val (repository, revision, path) = name match {
    case Name(repository, revision, path) =>
      (repository, Option(revision).fold("main")(_.replace("%2F", "/")), path.stripPrefix("/"))
    case _ => throw new ModelException(s"$name is not like hf://owner/repo[@revision][/file].")
  }
  private val Checkpoint = "config.json"
  private val hub = cache.hub(name, repository)

  def resolve(): StoredModel = cachedId(revision).flatMap(cache.find(name, _)) match {
    case Some(model) if Hub.isCommit(revision) => model
    case last => // A branch moves, so the cache answers for it only when the hub does not.
      try current(last)
      catch { case e: DownloadException => last.getOrElse(throw e) }
  }

  private def current(last: Option[StoredModel]): StoredModel = {
    val graphs =
      if (path.endsWith(".onnx")) Seq(path)
      else if (path.isEmpty) Seq(Graph, s"onnx/$Graph")
      else Seq(s"$path/$Graph")
    // With a copy to fall back on, a busy hub is not worth waiting for.
    val retries = if (last.isEmpty) Hub.MaxRetries else 0
    val files = graphs ++ Seq(Checkpoint).filter(_ => path.isEmpty)
    val found = files.iterator.flatMap(f => hub.find(revision, f, retries).map(f -> _).iterator)
    if (!found.hasNext)
      throw new ModelException(
        s"The hub has no ${files.mkString(" or ")} in $repository at $revision. Check the name, " +
          "and for a private model run `hf auth login`."
      )
    val (graph, Hub.Remote(commit, _)) = found.next()
    val model = commit
      .flatMap(cachedId)
      .flatMap(id => last.filter(_.id == id).orElse(cache.find(name, id)))
      .getOrElse(
        if (graph == Checkpoint) needsConverting else download(graph, commit.getOrElse(revision))
      )
    for (at <- commit.toList :+ revision) cache.writeNote("hub", noteKey(at), model.id)
    model
  }

  private def needsConverting: Nothing = throw new ModelException(
    s"$name has no ONNX graph, and converting it takes Python. Run `sparkdeep fetch $name` once " +
      "on this machine, or add `--out FOLDER` and name that folder."
  )

  private def download(graph: String, at: String): StoredModel = cache.add(name) { folder =>
    val (prefix, file) = graph.splitAt(graph.lastIndexOf('/') + 1)
    Gather(name, file, described = graph != path, folder) { (needed, target) =>
      val remote = hub.find(at, prefix + needed)
      remote.foreach(r => hub.download(at, prefix + needed, r.sha256, target))
      remote.nonEmpty
    }
  }

  /** The id of the model that a revision last stood for. */
  private def cachedId(at: String): Option[String] = cache.notedId("hub", noteKey(at))

  private def noteKey(at: String): String = sha256Hex(s"$repository@$at/$path")
}
