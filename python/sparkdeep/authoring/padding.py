"""Finds out whether a text model keeps its answers when its texts are padded under a mask."""

from sparkdeep.encoders import tokens
from sparkdeep.errors import ModelError
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.row_mixing import agree
from sparkdeep.runtime.signature import Tensor
from sparkdeep.runtime.tokens import Tokens, tokenize

_TEXTS = ["Short.", "A somewhat longer text, which has more words than that."]
_MOST_TOKENS = 512


def is_harmless(stored: StoredModel) -> bool:
    """With the description's `padding_id`. A head that reads the last token, or pools all of them
    without the mask, would see the padding."""
    model = LoadedModel(stored, None, 0)
    description, graph = model.description, model.graph()
    if not tokens.may_be_padded(description, graph.signature):
        return False
    wanted = [
        name for name in (description.scores, description.features, description.spans) if name
    ]
    tokenizer = tokens.tokenizer_of(model)

    def answers(text: Tokens, length: int) -> list[Tensor]:
        inputs = graph.signature.inputs
        feeds = tokens.padded(inputs, [text], length, description.padding_id, 0, slice(1))
        found = next(graph.run(1, lambda _: feeds, wanted, 1))
        return [each[:, : len(text.ids)] for each in found] if description.spans else found

    count = 2 if description.input == "pair" else 1
    texts = (tokenize([each.encode()] * count, tokenizer, description) for each in _TEXTS)
    try:
        return all(
            agree(plain, found, 1e-4)
            for text in texts
            for length in (len(text.ids) + 1, _MOST_TOKENS)
            for plain, found in zip(
                answers(text, len(text.ids)),
                answers(text, min(length, description.max_length)),
                strict=True,
            )
        )
    except ModelError:
        return False
