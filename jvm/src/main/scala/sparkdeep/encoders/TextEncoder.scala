package sparkdeep.encoders

import sparkdeep.{InputException, ModelException}
import sparkdeep.models.{Description, StoredModel}
import sparkdeep.runtime.text.{TokenizedRow, Tokenizer, Tokens}

/** A text or a pair of texts, after a prompt, as one sequence of tokens. */
private[sparkdeep] final case class TextEncoder(
    override val prompt: String,
    override val takesPair: Boolean,
    override val keepsEnd: Boolean
) extends TokenEncoder {

  override def inOrder[A](named: Map[String, A]): Seq[A] =
    if (!takesPair) super.inOrder(named)
    else if (named.keySet == Set("query", "text")) Seq(named("query"), named("text"))
    else
      throw new InputException(
        s"The model takes query, text, but got ${named.keys.mkString(", ")}."
      )

  protected def tokenized(
      texts: Input,
      tokenizer: Tokenizer,
      description: Description
  ): Either[String, TokenizedRow] =
    Right(new TokenizedRow(Seq(Tokens.of(texts, tokenizer, description, prompt))))
}

private[sparkdeep] object TextEncoder {
  def of(model: StoredModel, prompt: String): TextEncoder =
    TextEncoder(prompt, model.description.input == "pair", keepsEnd(model.description))

  def keepsEnd(description: Description): Boolean = description.text("truncation_side") == "left"

  /** The text of the prompt with that name, or else of the default one. */
  def promptOf(model: StoredModel, name: Option[Any]): String = {
    val prompts = model.description.namedTexts("prompts").toMap
    def has =
      if (prompts.isEmpty) "It has none: leave it out."
      else prompts.keys.toVector.sorted.mkString("It has: ", ", ", ".")
    name.fold(model.description.optionalText("prompt").getOrElse("")) { key =>
      prompts.getOrElse(
        key.toString,
        throw new ModelException(s"${model.name} has no prompt '$key'. $has")
      )
    }
  }
}
