package sparkdeep

import scala.language.implicitConversions

/** Where `readImages` looks: a `String` or a `Seq[String]`. */
final case class Locations(all: Seq[String])

object Locations {
  implicit def one(path: String): Locations = Locations(Seq(path))
  implicit def several(paths: Seq[String]): Locations = Locations(paths)
}
