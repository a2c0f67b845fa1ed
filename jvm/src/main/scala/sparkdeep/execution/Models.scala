package sparkdeep.execution

import java.nio.file.Paths

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.sql.sparkdeep.Internals

import sparkdeep.ModelException
import sparkdeep.models.{Catalog, Disk, Store, StoredModel}

/** Finds the model that a string names: in the catalog, on local disk, or through Hadoop. */
private[sparkdeep] object Models {
  private val HasScheme = "(?s)[A-Za-z][\\w+.-]+:/.*"

  def resolve(name: String): StoredModel = {
    val store = new Store
    Catalog.find(name) match {
      case Some(entry)                      => store.catalogModel(entry)
      case None if !name.matches(HasScheme) => store.folderModel(name, Paths.get(name))
      case None                             =>
        val source = new Path(name)
        val conf = Internals.activeContext.fold(new Configuration)(_.hadoopConfiguration)
        val files = source.getFileSystem(conf)
        if (!files.exists(source)) throw new ModelException(s"There is no model folder at $name.")
        Disk.temporary(Disk.scratch) { copy =>
          files.copyToLocalFile(false, source, new Path(copy.toUri), true)
          store.folderModel(name, copy)
        }
    }
  }
}
