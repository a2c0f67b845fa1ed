package sparkdeep.runtime

/** From a graph's outputs to what a row holds. Sums are in double precision, as Python's are. */
private[sparkdeep] object Scores {

  def activate(scores: Array[Float], activation: String): Array[Float] = activation match {
    case "softmax" =>
      var top = Float.NegativeInfinity
      for (i <- scores.indices) top = math.max(top, scores(i))
      val powers = new Array[Double](scores.length)
      var total = 0.0
      for (i <- scores.indices) {
        powers(i) = math.exp(scores(i).toDouble - top)
        total += powers(i)
      }
      floats(scores.length)(powers(_) / total)
    case "sigmoid" => floats(scores.length)(i => 1 / (1 + math.exp(-scores(i).toDouble)))
    case _         => scores
  }

  /** The indices of the `k` highest scores: best first, ties by index, NaN last. */
  def top(scores: Array[Float], k: Int): Array[Int] = {
    def beats(a: Int, b: Int): Boolean =
      scores(a) > scores(b) || java.lang.Float.isNaN(scores(b)) && !java.lang.Float.isNaN(scores(a))
    if (k > 32) Array.range(0, scores.length).sortWith(beats).take(k)
    else {
      val best = new Array[Int](k.min(scores.length))
      for (index <- scores.indices) {
        var place = math.min(index, best.length)
        while (place > 0 && beats(index, best(place - 1))) {
          if (place < best.length) best(place) = best(place - 1)
          place -= 1
        }
        if (place < best.length) best(place) = index
      }
      best
    }
  }

  /** The vector at length one. A zero vector stays as it is. */
  def unit(vector: Array[Float]): Array[Float] = {
    var squares = 0.0
    for (i <- vector.indices) squares += vector(i).toDouble * vector(i)
    val length = math.sqrt(squares)
    if (length == 0) vector else floats(vector.length)(vector(_) / length)
  }

  private def floats(size: Int)(value: Int => Double): Array[Float] = {
    val result = new Array[Float](size)
    for (i <- 0 until size) result(i) = value(i).toFloat
    result
  }
}
