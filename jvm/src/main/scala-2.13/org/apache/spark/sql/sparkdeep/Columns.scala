package org.apache.spark.sql.sparkdeep

import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.classic.ExpressionUtils

/** Wraps a column's expression in another, on Spark 4. */
object Columns {
  def map(column: Column)(wrap: Expression => Expression): Column =
    ExpressionUtils.column(wrap(ExpressionUtils.expression(column)))
}
