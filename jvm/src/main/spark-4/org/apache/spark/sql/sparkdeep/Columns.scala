package org.apache.spark.sql.sparkdeep

import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.classic.ExpressionUtils

/** Wraps columns' expressions in another, on Spark 4. */
object Columns {
  def map(columns: Seq[Column])(wrap: Seq[Expression] => Expression): Column =
    ExpressionUtils.column(wrap(columns.map(ExpressionUtils.expression)))
}
