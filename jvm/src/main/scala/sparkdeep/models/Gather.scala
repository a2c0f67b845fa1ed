package sparkdeep.models

import java.nio.file.{Files, Path}

import sparkdeep.ModelException
import sparkdeep.models.Description.{File, Graph, SparseGraph, TextGraph}

/** Makes a model folder of a graph and the files that it needs, wherever those come from. */
private[sparkdeep] object Gather {

  /**
   * @param described whether a `sparkdeep.json` beside the graph belongs to it
   * @param copy copies a file from beside the graph to a path, and tells whether there was one
   */
  def apply(name: String, graph: String, described: Boolean, folder: Path)(
      copy: (String, Path) => Boolean
  ): Unit = {
    def need(file: String, as: String): Path = {
      val target = folder.resolve(as)
      Files.createDirectories(target.getParent)
      if (!Files.exists(target) && !copy(file, target))
        throw new ModelException(s"$name needs the file '$file', which is missing.")
      target
    }
    def needGraph(file: String, as: String): Unit =
      for (location <- GraphFile.read(need(file, as), name).weightFiles) {
        val parts = location.split("[/\\\\]", -1).filter(_ != ".")
        if (parts.isEmpty || parts.exists(p => !p.matches("[^.:\\x00][^:\\x00]*")))
          throw new ModelException(s"$name keeps weights in '$location', which is not beside it.")
        need(parts.mkString("/"), parts.mkString("/"))
      }

    needGraph(graph, Graph)
    if (!described || !copy(File, folder.resolve(File)))
      Files.writeString(folder.resolve(File), Description.Bare)
    val description = Description.read(folder, name)
    val textTower = description.optionalSection("text")
    for (file <- textTower.getOrElse(description).optionalText("tokenizer")) need(file, file)
    if (textTower.nonEmpty) needGraph(TextGraph, TextGraph)
    if (description.texts("sparse_inputs").nonEmpty) needGraph(SparseGraph, SparseGraph)
  }
}
