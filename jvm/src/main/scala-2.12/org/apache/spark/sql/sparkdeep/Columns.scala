package org.apache.spark.sql.sparkdeep

import org.apache.spark.sql.Column
import org.apache.spark.sql.catalyst.expressions.Expression

/** Wraps a column's expression in another, on Spark 3.5. */
object Columns {
  def map(column: Column)(wrap: Expression => Expression): Column = new Column(wrap(column.expr))
}
