"""Finds out whether a text model keeps its answers when its texts are padded under a mask."""

from sparkdeep.encoders import text
from sparkdeep.errors import ModelError
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.row_mixing import agree
from sparkdeep.runtime.signature import Tensor

_TEXTS = ["Short.", "A somewhat longer text, which has more words than that."]
_MOST_TOKENS = 512


def is_harmless(stored: StoredModel) -> bool:
    """With the description's `padding_id`. A head that reads the last token, or pools all of them
    without the mask, would see the padding."""
    model = LoadedModel(stored, None, 0)
    description, graph = model.description, model.graph()
    if not text.may_be_padded(description, graph.signature):
        return False
    wanted = [name for name in (description.scores, description.features) if name]
    tokenizer = text.load_tokenizer(model)

    def answers(ids: list[int], length: int) -> list[Tensor]:
        feeds = text.padded(graph.signature.inputs, [ids], length, description.padding_id, slice(1))
        return next(graph.run(1, lambda _: feeds, wanted, 1))

    try:
        return all(
            agree(plain, found, 1e-4)
            for ids in (text.token_ids(each.encode(), tokenizer, description) for each in _TEXTS)
            for length in (len(ids) + 1, _MOST_TOKENS)
            for plain, found in zip(
                answers(ids, len(ids)),
                answers(ids, min(length, description.max_length)),
                strict=True,
            )
        )
    except ModelError:
        return False
