package org.apache.spark.sql.sparkdeep

import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.expressions.Expression

/** Wraps columns' expressions in another, on Spark 3.5. */
object Columns {
  def map(columns: Seq[Column])(wrap: Seq[Expression] => Expression): Column = new Column(
    wrap(columns.map(_.expr))
  )
}
