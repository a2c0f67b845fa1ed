package sparkdeep.search

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.DataFrame
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.util.ArrayData
import org.apache.spark.sql.expressions.Window
import org.apache.spark.sql.functions.{col, row_number}
import org.apache.spark.sql.sparkdeep.Frames
import org.apache.spark.sql.types.{ArrayType, FloatType, StructType}

import sparkdeep.InputException
import sparkdeep.models.Constants

/**
 * An exact top-k join. Each task holds a group of the queries and streams a share of the corpus. Only
 * ids and vectors go that way; the other columns are joined to the matches at the end.
 */
private[sparkdeep] object Nearest {
  private val MaxMatches = Constants("nearest.max_matches")
  private val Matches =
    StructType.fromDDL("query_id long, match_id long, tie long, closeness double, score double")

  def apply(
      queries: DataFrame,
      corpus: DataFrame,
      queryCol: String,
      corpusCol: String,
      k: Int,
      metricName: String
  ): DataFrame = {
    require(k > 0 && k <= MaxMatches, s"k must be from 1 to $MaxMatches, not $k.")
    val metric = Metric(metricName)
    Seq(queries -> queryCol, corpus -> corpusCol).foreach((Side.vectorOf _).tupled)
    val numbered = Side.numbered(queries)
    val asked = new Side(numbered, queryCol)
    val stored = new Side(if (corpus eq queries) numbered else Side.numbered(corpus), corpusCol)
    val widths = (asked.widths ++ stored.widths).distinct
    if (widths.size > 1)
      throw new InputException(
        s"nearest needs vectors of one width, but the queries' have ${asked.widths.mkString(" to ")} " +
          s"numbers, and the corpus's ${stored.widths.mkString(" to ")}. Embed both with one model."
      )
    val wanted = stored.count.min(k.toLong).toInt.max(1)
    val order =
      Window.partitionBy("query_id").orderBy(col("closeness").desc, col("tie"), col("match_id"))
    val ranked = Side.onDisk(
      candidates(asked, stored, widths.sum.max(1), wanted, metric)
        .withColumn("rank", row_number().over(order))
        .where(col("rank") <= wanted)
        .drop("tie", "closeness")
    )
    val isSmall = ranked.count() <= Constants("nearest.broadcast_matches")
    val ((queryRows, query), (corpusRows, found)) = (asked.rowsAs("query"), stored.rowsAs("match"))
    ranked
      .hint(if (isSmall) "broadcast" else "merge")
      .join(corpusRows, "match_id")
      .join(queryRows.hint("merge"), "query_id")
      .sortWithinPartitions("query_id", "rank")
      .select(query, found, col("score"), col("rank"))
  }

  /** Each query's `k` best matches in each share of the corpus. */
  private def candidates(
      asked: Side,
      stored: Side,
      width: Int,
      k: Int,
      metric: Metric
  ): DataFrame = {
    def parts(count: Long, size: Long): Long = ((count + size - 1) / size).max(1)
    val spark = asked.vectors.sparkSession
    val groupRows = (Constants("nearest.jvm_group_values") / width).min(MaxMatches / k).max(1)
    val groups = parts(asked.count, groupRows.toLong)
    val forCores = parts(spark.sparkContext.defaultParallelism.toLong, groups)
      .min(parts(stored.count, Constants("nearest.least_share_rows").toLong))
    val shares = parts(stored.count * width, Constants("nearest.share_values").toLong).max(forCores)
    val held = points(asked.vectors, groups, metric).glom().filter(_.nonEmpty)
    val streamed = points(stored.vectors, shares, metric)
      .mapPartitions(_.grouped(BestMatches.BlockRows).map(_.toArray))
    val found = held.cartesian(streamed).mapPartitions { all =>
      val pairs = all.buffered
      pairs.headOption.iterator.flatMap { case (group, _) =>
        val best = new BestMatches(group, k, metric)
        pairs.foreach { case (_, block) => best.add(block) }
        best.found.map { case (query, Match(id, tie, closeness)) =>
          InternalRow(query, id, tie, closeness, metric.score(closeness))
        }
      }
    }
    Frames.of(spark, found, Matches)
  }

  /** The vectors that can match, in even partitions. */
  private def points(vectors: DataFrame, partitions: Long, metric: Metric): RDD[Point] = {
    val areFloats = vectors.schema.last.dataType.asInstanceOf[ArrayType].elementType == FloatType
    vectors.repartition(partitions.toInt, col("id")).queryExecution.toRdd.flatMap { row =>
      val values = doubles(row.getArray(2), areFloats)
      val length = math.sqrt(Metric.dot(values, values))
      val isUsable = values.nonEmpty && length < Double.PositiveInfinity
      Option(if (isUsable) metric.prepared(values, length) else null)
        .map(new Point(row.getLong(0), row.getLong(1), _))
    }
  }

  private def doubles(array: ArrayData, areFloats: Boolean): Array[Double] = {
    val values = new Array[Double](array.numElements())
    var i = 0
    while (i < values.length) {
      values(i) =
        if (array.isNullAt(i)) Double.NaN
        else if (areFloats) array.getFloat(i).toDouble
        else array.getDouble(i)
      i += 1
    }
    values
  }
}
