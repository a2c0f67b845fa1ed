"""The one way through every model:

columns --(encoder)--> tensors --(graph)--> tensors --(a decoder for each output)--> values
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkdeep.decoders import decoders_for
from sparkdeep.decoders.decoder import Options
from sparkdeep.decoders.truncated import TRUNCATED
from sparkdeep.encoders import encoder_for
from sparkdeep.encoders.encoder import Group, Repeat, Unreadable
from sparkdeep.errors import ModelError
from sparkdeep.models.description import DESCRIPTION, OUTPUT_FIELDS
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.row_log import log_unreadable
from sparkdeep.runtime.signature import Tensor, signature_of

ERROR = "error"  # The output that says why a row cannot be read.


class _Outputs(NamedTuple):
    """The graph's outputs for some rows of a batch, and what their group has on those rows."""

    rows: Sequence[int] | Tensor
    tensors: Sequence[Tensor]
    notes: Sequence[Any]
    parts: Sequence[int] = ()


class Inference:
    """A model's encoder, and the decoders of some of its outputs.

    A name in `outputs` gives that value, a list a struct, and `None` the only output or else a
    struct of all. An unreadable row gives a null, unless `error` is among the outputs to say why.
    """

    def __init__(
        self, model: StoredModel, outputs: str | Sequence[str] | None, options: Options
    ) -> None:
        self.encoder, decoders = encoder_for(model, options), decoders_for(model, options)
        known = [*decoders, *([ERROR] if self.encoder.may_find_rows_unreadable else [])]
        known.sort(key=TRUNCATED.__eq__)
        names = (
            [outputs] if isinstance(outputs, str) else list(known if outputs is None else outputs)
        )
        if not names or len(set(names)) < len(names):
            raise ValueError("outputs must name each output once.")
        for name in (name for name in names if name not in known):
            has = f"It has: {', '.join(known)}.{_advice(name, model)}"
            raise ModelError(f"{model.name} has no output '{name}'. {has}")
        self.outputs, self.options = names, options
        self.as_struct = len(names) > 1 if outputs is None else not isinstance(outputs, str)
        self._decoders = {name: decoders[name] for name in names if name in decoders}
        self._tensors = list(dict.fromkeys(t for d in self._decoders.values() for t in d.tensors))
        self._fields = [
            pa.field(name, decoders[name].arrow_type if name in decoders else pa.string())
            for name in names
        ]
        self.arrow_type = pa.struct(self._fields) if self.as_struct else self._fields[0].type
        self.jvm_libraries = ["engine", *self.encoder.jvm_libraries]
        if model.describe().input == "tensor":
            signature = signature_of(model)
            if any(spec.element == "string" for spec in (*signature.inputs, *signature.outputs)):
                self.jvm_libraries.append("strings")

    def run(
        self, columns: Sequence[pa.Array], model: LoadedModel, batch_size: int | None = None
    ) -> pa.Array:
        """A result for each row. The columns have types that fit, and no nulls."""
        count = len(columns[0])
        reasons: dict[int, str] = {}
        repeats: dict[int, int] = {}

        def outputs() -> Iterator[_Outputs]:
            for group in self.encoder.encode(columns, model):
                if isinstance(group, Unreadable):
                    log_unreadable(model.name, group.reason)
                    reasons[group.row] = group.reason
                elif isinstance(group, Repeat):
                    repeats[group.row] = group.first
                elif self._decoders and len(group.rows):
                    yield from self._run_graph(group, batch_size)

        places: list[Sequence[int] | Tensor] = []
        pieces: dict[str, list[pa.Array]] = {name: [] for name in self._decoders}
        for found in self._whole_rows(outputs()) if self.encoder.splits_rows else outputs():
            places.append(found.rows)
            by_name = dict(zip(self._tensors, found.tensors, strict=True))
            for name, decoder in self._decoders.items():
                tensors = [by_name[tensor] for tensor in decoder.tensors]
                pieces[name].append(decoder.decode(tensors, found.notes, model))

        def column(field: pa.Field) -> pa.Array:
            if field.name not in pieces:
                return pa.array(map(reasons.get, range(count)), pa.string())
            if not places:
                return pa.nulls(count, field.type)
            values = placed(pieces[field.name], np.concatenate(places), count)
            if not repeats:
                return values
            return values.take([repeats.get(row, row) for row in range(count)])

        arrays = list(map(column, self._fields))
        if not self.as_struct:
            return arrays[0]
        hides_rows = reasons and ERROR not in self.outputs
        mask = pa.array([row in reasons for row in range(count)]) if hides_rows else None
        return pa.StructArray.from_arrays(arrays, fields=self._fields, mask=mask)

    def _run_graph(self, group: Group, batch_size: int | None) -> Iterator[_Outputs]:
        """Runs whose outputs have one shape come together."""
        if not self._tensors:
            yield _Outputs(group.rows, [], group.notes or [None] * len(group.rows), group.parts)
            return
        start, limit = 0, min(group.rows_per_run, batch_size or group.rows_per_run)
        runs = group.graph.run(len(group.rows), group.feed, self._tensors, limit)
        for _, alike in itertools.groupby(runs, lambda run: [each.shape[1:] for each in run]):
            joined = [p[0] if len(p) == 1 else np.concatenate(p) for p in zip(*alike, strict=True)]
            some = slice(start, start := start + len(joined[0]))
            yield _Outputs(group.rows[some], joined, group.notes[some], group.parts[some])

    def _whole_rows(self, outputs: Iterable[_Outputs]) -> Iterator[_Outputs]:
        """From the outputs of rows' parts, those of each row."""
        by_row: dict[int, dict[int, list[Tensor]]] = defaultdict(dict)
        notes = {}
        for found in outputs:
            for place, row in enumerate(found.rows):
                by_row[row][found.parts[place]] = [tensor[place] for tensor in found.tensors]
                notes[row] = found.notes[place]
        for row, parts in by_row.items():
            by_tensor = zip(*(parts[part] for part in sorted(parts)), strict=True)
            tensors = [self.encoder.joined(each, notes[row])[None] for each in by_tensor]
            yield _Outputs([row], tensors, [notes[row]])


def _advice(output: str, model: StoredModel) -> str:
    """What to do about an output that the model lacks."""
    description = model.describe()
    if description.objects:
        return " It is a detector: use Detector."
    if description.spans:
        return " It tags words: use Tagger."
    if description.input == "pair" and len(description.labels) == 1:
        return " It scores pairs of texts: use Reranker."
    if description.text and output in ("labels", "scores"):
        return " It has no classes of its own: give yours to Classifier, as labels."
    return {
        "objects": " Detector needs a model that finds objects, such as DETR.",
        "spans": " Tagger needs a model that tags words, such as BERT-NER.",
        "relevance": " Reranker needs a model with one score for a pair, such as MiniLM-MSMARCO.",
    }.get(output, "")


def placed(pieces: Sequence[pa.Array], places: Tensor, count: int) -> pa.Array:
    """An array of `count` values, with those of `pieces` at `places`, and nulls elsewhere."""
    values = pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)
    if len(places) == count and (np.diff(places) == 1).all():
        return values
    sources = np.full(count, -1)
    sources[places] = np.arange(len(places))
    return values.take(pa.array(sources, mask=sources < 0))


def checked(model: StoredModel) -> StoredModel:
    """`model`, if its graph loads, and takes and gives what its description says."""
    signature, description = signature_of(model), vars(model.describe())
    mismatch = f"{model.name} does not match its {DESCRIPTION}"
    if needed := encoder_for(model, {}).needs_of_graph(signature):
        inputs = " and ".join(f"{spec.name}: {spec}" for spec in signature.inputs)
        raise ModelError(f"{mismatch}: it must take {needed}, but takes {inputs}.")
    usable = [spec.name for spec in signature.outputs if spec.is_floating]
    for name in filter(None, map(description.get, OUTPUT_FIELDS)):
        if name not in usable:
            only = ", ".join(usable)
            raise ModelError(f"{mismatch}: it has no float output '{name}', only: {only}.")
    has = [description[field] for field in OUTPUT_FIELDS if description[field]]
    if description["spans"] and (len(has) > 1 or not description["labels"]):
        raise ModelError(f"{mismatch}: a tagger must have labels, and give only spans.")
    if description["entailment"] not in (None, *range(len(description["labels"] or ()))):
        raise ModelError(f"{mismatch}: entailment must be the index of one of its labels.")
    if text := description["text"]:
        if has != [description["features"]] or has != [text.features] or text.pooling != "none":
            raise ModelError(f"{mismatch}: both towers must give only features, by one name.")
        checked(model.text_tower())
    return model
