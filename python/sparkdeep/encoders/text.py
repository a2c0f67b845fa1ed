"""A text or a pair of texts, after a prompt, as one sequence of tokens."""

from collections.abc import Sequence
from typing import Any

from sparkdeep.encoders.tokens import TEXT, TokenEncoder
from sparkdeep.errors import ModelError
from sparkdeep.models.description import Description
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.tokens import TokenizedRow, tokenize

_PAIR = (TEXT._replace(name="query"), TEXT._replace(name="text"))


def prompt_of(model: StoredModel, name: str | None) -> str:
    """The text of the prompt with that name, or else of the default one."""
    description = model.describe()
    prompts: dict[str, str] = description.prompts or {}
    if name is not None and name not in prompts:
        has = f"It has: {', '.join(sorted(prompts))}." if prompts else "It has none: leave it out."
        raise ModelError(f"{model.name} has no prompt '{name}'. {has}")
    return description.prompt or "" if name is None else prompts[name]


class TextEncoder(TokenEncoder):
    def __init__(self, prompt: str, takes_pair: bool = False) -> None:
        self.prompt, self.arguments = prompt, _PAIR if takes_pair else (TEXT,)

    def tokenized(
        self, texts: Sequence[bytes], tokenizer: Any, description: Description
    ) -> TokenizedRow:
        return TokenizedRow([tokenize(texts, tokenizer, description, self.prompt)])
