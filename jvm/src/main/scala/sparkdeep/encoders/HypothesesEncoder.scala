package sparkdeep.encoders

import java.nio.charset.StandardCharsets.UTF_8

import sparkdeep.InputException
import sparkdeep.models.{Constants, Description}
import sparkdeep.runtime.Dense
import sparkdeep.runtime.text.{TokenizedRow, Tokenizer, Tokens}

/**
 * A text beside a sentence for each of the user's labels, for an entailment model. A label's score is that
 * of the class `entailment`. A sole label has no others to compete with, so, as in transformers, its score
 * is by how much entailment beats contradiction.
 */
private[sparkdeep] final case class HypothesesEncoder(
    hypotheses: Seq[String],
    entailment: Int,
    override val keepsEnd: Boolean
) extends TokenEncoder {

  override def nextBatchSize(previous: Int, pace: Pace, onGpu: Boolean): Int =
    super
      .nextBatchSize(previous, pace, onGpu)
      .min((Constants("text.max_batch") / hypotheses.size).max(1))

  protected def tokenized(
      texts: Input,
      tokenizer: Tokenizer,
      description: Description
  ): Either[String, TokenizedRow] = Right(new TokenizedRow(hypotheses.map { sentence =>
    if (tokenizer.count("", sentence) >= description.number("max_length"))
      throw new InputException(s"The label in '${sentence.take(80)}' leaves no room for a text.")
    Tokens.of(texts :+ sentence.getBytes(UTF_8), tokenizer, description, keepsSecond = true)
  }))

  override def join: Option[(Seq[Dense], Any) => Dense] = Some { (parts, _) =>
    val scores = parts.map(_.floats).map { own =>
      val contradiction = if (entailment > 0) own.head else own.last
      own(entailment) - (if (parts.size == 1) contradiction else 0)
    }
    new Dense(Seq(parts.size), scores.toArray)
  }
}
