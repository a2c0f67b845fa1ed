package sparkdeep

/** A rectangle, in pixels of the upright photo. */
final case class Box(left: Float, top: Float, right: Float, bottom: Float)

/** An object that a `Detector` found. */
final case class Detection(index: Int, label: String, probability: Float, box: Box)

/** A photo's objects, likeliest first. It prints as a line for each. */
final case class Detections(items: Seq[Detection]) {
  override def toString: String = items.mkString("\n")
}
