package sparkdeep.search

/**
 * How two vectors are compared. A matrix product of floats only tells which pairs are worth scoring,
 * so it must rank a query's matches as the exact score does, but for its rounding.
 */
private[sparkdeep] sealed abstract class Metric extends Serializable {

  /** What `closeness` takes for a vector of that length, or null if it matches nothing. */
  def prepared(vector: Array[Double], length: Double): Array[Double] = vector

  /** Exact, and higher for a better match. */
  def closeness(query: Array[Double], other: Array[Double]): Double = Metric.dot(query, other)
  def score(closeness: Double): Double = closeness

  /** One more number for each vector in the matrix product. */
  def lastOfQuery: Double = 0
  def lastOfOther(length: Double): Double = 0

  /** What the matrix product would give for a pair of that closeness. */
  def product(closeness: Double, queryLength: Double): Double = closeness

  /** No sum of the magnitudes of a product's terms is larger. */
  def magnitude(queryLength: Double, otherLength: Double): Double = queryLength * otherLength
}

private[sparkdeep] object Metric {
  def apply(name: String): Metric = name match {
    case "cosine"    => Cosine
    case "dot"       => Dot
    case "euclidean" => Euclidean
    case _           =>
      throw new IllegalArgumentException(s"metric must be cosine, dot or euclidean, not $name.")
  }

  private case object Dot extends Metric

  private case object Cosine extends Metric {
    override def prepared(vector: Array[Double], length: Double): Array[Double] =
      if (length == 0) null
      else {
        var i = 0
        while (i < vector.length) { vector(i) /= length; i += 1 }
        vector
      }
    override def score(closeness: Double): Double = closeness.max(-1).min(1)
  }

  /** The product is `q.c - c.c / 2`, which is `(q.q - distance^2) / 2`. */
  private case object Euclidean extends Metric {
    override def closeness(query: Array[Double], other: Array[Double]): Double = {
      var (sum, i) = (0.0, 0)
      while (i < query.length) { sum += (query(i) - other(i)) * (query(i) - other(i)); i += 1 }
      -sum
    }
    override def score(closeness: Double): Double = math.sqrt(closeness.abs)
    override def lastOfQuery: Double = -0.5
    override def lastOfOther(length: Double): Double = length * length
    override def product(closeness: Double, queryLength: Double): Double =
      (queryLength * queryLength + closeness) / 2
    override def magnitude(queryLength: Double, otherLength: Double): Double =
      (queryLength + otherLength) * (queryLength + otherLength)
  }

  /** In four sums, which the processor adds up side by side. */
  def dot(a: Array[Double], b: Array[Double]): Double = {
    var first, second, third, fourth = 0.0
    var i = 0
    while (i + 3 < a.length) {
      first += a(i) * b(i)
      second += a(i + 1) * b(i + 1)
      third += a(i + 2) * b(i + 2)
      fourth += a(i + 3) * b(i + 3)
      i += 4
    }
    while (i < a.length) { first += a(i) * b(i); i += 1 }
    first + second + (third + fourth)
  }
}
