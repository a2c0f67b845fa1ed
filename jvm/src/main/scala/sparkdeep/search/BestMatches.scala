package sparkdeep.search

import java.nio.FloatBuffer
import java.util.PriorityQueue

/** A row's vector, as its metric takes it. Of equal matches, the lower `tie` wins, and then the lower `id`. */
private[search] final class Point(val id: Long, val tie: Long, val values: Array[Double]) {
  val length: Double = math.sqrt(Metric.dot(values, values))
}

private[search] final case class Match(id: Long, tie: Long, closeness: Double)

/** Each query's `k` best matches among the blocks that it has been shown. */
private[search] final class BestMatches(queries: Array[Point], k: Int, metric: Metric) {
  import BestMatches._

  private val width = queries.head.values.length + (if (metric.lastOfQuery == 0) 0 else 1)
  private val best = queries.map(_ => new PriorityQueue[Match](k.min(16), worstFirst))
  private val ofQueries =
    fill(Products.buffer(queries.length * width), queries, _ => metric.lastOfQuery)
  private val ofBlock = Products.buffer(BlockRows * width)
  private val products = Products.buffer(QueriesAtOnce.min(queries.length) * BlockRows)
  private val maxima = Products.buffer(QueriesAtOnce)
  private val line = new Array[Float](BlockRows)
  private val lengths = queries.map(_.length)

  /** The product of each query's k-th match. */
  private val needed = Array.fill(queries.length)(Double.NegativeInfinity)

  /** `block` has at most `BlockRows`. */
  def add(block: Array[Point]): Unit = {
    fill(ofBlock, block, point => metric.lastOfOther(point.length))
    val longest = block.map(_.length).max
    for (start <- queries.indices by QueriesAtOnce) {
      val end = (start + QueriesAtOnce).min(queries.length)
      val some = ofQueries.duplicate().limit(end * width).position(start * width).slice()
      Products(some, ofBlock, width, products.clear(), maxima)
      for (query <- start until end) {
        val slack = roundingError(lengths(query), longest)
        if (!(maxima.get(query - start) < (needed(query) - slack).toFloat)) {
          products.position((query - start) * block.length).get(line, 0, block.length)
          offer(query, block, slack)
        }
      }
    }
  }

  /** Each query's id with each of its matches, in no order. */
  def found: Iterator[(Long, Match)] = queries.indices.iterator.flatMap { query =>
    best(query).toArray(Array.empty[Match]).iterator.map(queries(query).id -> _)
  }

  /** Scores those of `block` whose product in `line` could, but for rounding, be good enough. */
  private def offer(query: Int, block: Array[Point], slack: Double): Unit = {
    var i = next(0, block.length, (needed(query) - slack).toFloat)
    while (i < block.length) {
      val (kept, other) = (best(query), block(i))
      val found = Match(other.id, other.tie, metric.closeness(queries(query).values, other.values))
      if (kept.size < k || worstFirst.compare(found, kept.peek) > 0) {
        if (kept.size == k) kept.poll()
        kept.add(found)
        if (kept.size == k) needed(query) = metric.product(kept.peek.closeness, lengths(query))
      }
      i = next(i + 1, block.length, (needed(query) - slack).toFloat)
    }
  }

  private def next(from: Int, end: Int, least: Float): Int = {
    var i = from
    while (i < end && line(i) < least) i += 1
    i
  }

  /** The most by which a product of floats is off. It has no bound where a float may overflow. */
  private def roundingError(queryLength: Double, otherLength: Double): Double =
    if (queryLength > 1e18 || otherLength > 1e18) Double.PositiveInfinity
    else
      (width + 4) * Math.ulp(1f) * metric.magnitude(queryLength, otherLength) +
        1e-30 * (1 + queryLength + otherLength)

  private def fill(
      matrix: FloatBuffer,
      points: Array[Point],
      last: Point => Double
  ): FloatBuffer = {
    val row = new Array[Float](width)
    matrix.clear()
    for (point <- points) {
      row(width - 1) = last(point).toFloat
      var i = 0
      while (i < point.values.length) { row(i) = point.values(i).toFloat; i += 1 }
      matrix.put(row)
    }
    matrix.flip()
  }
}

private[search] object BestMatches {
  // The products of so many queries and vectors stay in a core's cache until they are read.
  val BlockRows: Int = 256
  private val QueriesAtOnce = 1024

  private val worstFirst: java.util.Comparator[Match] = (a, b) =>
    if (a.closeness != b.closeness) java.lang.Double.compare(a.closeness, b.closeness)
    else if (a.tie != b.tie) java.lang.Long.compare(b.tie, a.tie)
    else java.lang.Long.compare(b.id, a.id)
}
