package sparkdeep

import java.util.Locale

final case class Classification(index: Int, label: String, probability: Float) {
  override def toString: String =
    "class: \"%s\", probability: %.5f".formatLocal(Locale.ROOT, label, probability)
}

/** An image's classes, best first. It prints as a line for each. */
final case class Classifications(items: Seq[Classification]) {
  def best: Classification = items.head
  override def toString: String = items.mkString("\n")
}
