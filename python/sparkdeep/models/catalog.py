"""The pretrained models that sparkdeep knows by name."""

import json
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

from sparkdeep.models.description import DESCRIPTION, GRAPH, TEXT_GRAPH, TOKENIZER

DATA = Path(__file__).parent / "data"
WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class CatalogEntry:
    """A catalog model. It serves as `model` wherever a name does."""

    name: str
    input: str
    task: str
    dataset: str
    layers: int
    features: int
    license: str
    repository: str
    revision: str
    sha256: str
    bytes: int
    tokenizer_sha256: str | None = None  # Of a tokenizer that is too large for the package.

    @property
    def downloads(self) -> dict[str, str]:
        """The files that come from the publisher, and their hashes."""
        tokenizer = {TOKENIZER: self.tokenizer_sha256} if self.tokenizer_sha256 else {}
        return {WEIGHTS: self.sha256} | tokenizer

    @property
    def packaged(self) -> list[Path]:
        """The files that the package holds."""
        names = [GRAPH, DESCRIPTION]
        names += [TOKENIZER] if self.input == "text" else []
        names += [TOKENIZER, TEXT_GRAPH] if self.task == "image-text" else []
        return [DATA / self.name / name for name in names if name not in self.downloads]


@cache
def _entries() -> tuple[CatalogEntry, ...]:
    return tuple(CatalogEntry(**e) for e in json.loads((DATA / "catalog.json").read_bytes()))


def list_models(**filters: str | int) -> list[CatalogEntry]:
    """The catalog entries whose fields equal `filters`, in any letter case."""
    known = [field.name for field in fields(CatalogEntry)]
    for key in filters:
        if key not in known:
            raise TypeError(f"There is no filter '{key}'. Filter by: {', '.join(known)}.")
    return [
        entry
        for entry in _entries()
        if all(str(getattr(entry, k)).lower() == str(v).lower() for k, v in filters.items())
    ]
