package sparkdeep.search

import org.apache.spark.ml.functions.vector_to_array
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.{Column, DataFrame}
import org.apache.spark.sql.functions._
import org.apache.spark.sql.sparkdeep.Frames
import org.apache.spark.sql.types.{ArrayType, DoubleType, FloatType, NumericType}
import org.apache.spark.storage.StorageLevel

import sparkdeep.InputException

/**
 * The queries or the corpus. `numbered` is its columns and then an id, as they stand on the executors'
 * disks.
 */
private[search] final class Side(numbered: DataFrame, vectorColumn: String) {
  private val vector = Side.vectorOf(numbered, vectorColumn)
  private val names = numbered.columns.toVector.init

  /** The columns by their places, since names may repeat or have dots. */
  private def renamed(rows: DataFrame, prefix: String, last: String*): DataFrame =
    rows.toDF(names.indices.map(prefix + _) ++ last: _*)

  /** `id`, `tie` and `vector` of the rows that have one. `tie` depends only on the row's values. */
  val vectors: DataFrame = {
    val values = numbered.schema.init.zipWithIndex.flatMap { case (field, place) =>
      val isHashable = !field.dataType.catalogString.matches("(?s).*(map<|variant).*")
      val value = col(s"c$place")
      Seq(value.isNull, if (isHashable) value else value.cast("string"))
    }
    renamed(numbered.select(col("*"), vector), "c", "id", "vector")
      .where(col("vector").isNotNull)
      .select(col("id"), xxhash64(values: _*).as("tie"), col("vector"))
  }

  /** How many vectors there are, and their least and greatest width. Counting them writes `numbered`. */
  val (count: Long, widths: Seq[Int]) = {
    val width = size(col("vector"))
    val row =
      vectors.agg(org.apache.spark.sql.functions.count(width), min(width), max(width)).head()
    (row.getLong(0), Seq(1, 2).filterNot(row.isNullAt).map(row.getInt).distinct)
  }

  /** The rows, with the id as `NAME_id`, and a struct of their columns called `name`. */
  def rowsAs(name: String): (DataFrame, Column) = {
    val fields = names.zipWithIndex.map { case (own, place) => col(s"$name$place").as(own) }
    (renamed(numbered, name, s"${name}_id"), struct(fields: _*).as(name))
  }
}

private[sparkdeep] object Side {

  /** A column of vectors, as an array of floats or doubles. */
  def vectorOf(rows: DataFrame, name: String): Column = {
    if (rows.isStreaming)
      throw new InputException("nearest cannot take a stream. Call it in foreachBatch.")
    rows.select(name).schema.head.dataType match {
      case ArrayType(FloatType | DoubleType, _) => col(name)
      case ArrayType(_: NumericType, _)         => col(name).cast("array<double>")
      case VectorType => when(col(name).isNotNull, vector_to_array(col(name)))
      case other      =>
        throw new InputException(
          s"nearest needs arrays of numbers, but $name is ${other.simpleString}. Embedder makes " +
            "vectors of images and texts."
        )
    }
  }

  def numbered(rows: DataFrame): DataFrame =
    onDisk(rows.select(col("*"), monotonically_increasing_id().as("sparkdeep_row")))

  /**
   * Rows that are computed once, by the first job that reads them. They are never computed again, which
   * could number them differently. Spark deletes them once nothing refers to them.
   */
  def onDisk(rows: DataFrame): DataFrame = {
    val copies = rows.queryExecution.toRdd.map(_.copy()).persist(StorageLevel.DISK_ONLY)
    Frames.of(rows.sparkSession, copies.localCheckpoint(), rows.schema)
  }
}
