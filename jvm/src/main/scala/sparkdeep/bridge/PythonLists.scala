package sparkdeep.bridge

import java.io.ByteArrayInputStream
import java.util.Arrays

import net.razorvine.pickle.Pickler
import org.apache.arrow.memory.RootAllocator
import org.apache.arrow.vector.ipc.ArrowStreamReader
import org.apache.spark.sql.Row
import org.apache.spark.sql.vectorized.{ArrowColumnVector, ColumnarBatch, ColumnVector}

import sparkdeep.InputException
import sparkdeep.execution.{OutsideDataFrames, RowFunction}

/** Python's `predict`. */
private[bridge] object PythonLists {

  /** From one Arrow batch, with a column for each argument, to a pickled list of results. */
  def predict(function: RowFunction, arrowStream: Array[Byte]): Array[Byte] = {
    val stream = new ArrowStreamReader(new ByteArrayInputStream(arrowStream), new RootAllocator)
    try {
      stream.loadNextBatch()
      val table = stream.getVectorSchemaRoot
      val columns = Array.tabulate[ColumnVector](table.getFieldVectors.size) { place =>
        new ArrowColumnVector(table.getVector(place))
      }
      val types = columns.map(_.dataType).toVector
      for (why <- function.refusal(types)) throw new InputException(s"$why.")
      val (read, batch) = (function.reader(types), new ColumnarBatch(columns))
      val inputs = Iterator.tabulate(table.getRowCount) { row =>
        if (!function.takesNulls && columns.exists(_.isNullAt(row))) null
        else
          read(Array.tabulate[Any](types.size) { place =>
            if (columns(place).isNullAt(row)) null else batch.getRow(row).get(place, types(place))
          })
      }
      new Pickler(false).dumps(picklable(OutsideDataFrames.results(function)(inputs)))
    } finally stream.close()
  }

  private def picklable(value: Any): Any = value match {
    case row: Row                        => row.toSeq.map(picklable).toArray[Any]
    case items: scala.collection.Seq[_]  => Arrays.asList(items.map(picklable).toVector: _*)
    case map: scala.collection.Map[_, _] =>
      val entries = new java.util.LinkedHashMap[Any, Any]
      map.foreach { case (key, item) => entries.put(key, item) }
      entries
    case other => other
  }
}
