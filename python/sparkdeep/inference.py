"""The one way through every model:

columns --(encoder)--> tensors --(graph)--> tensors --(a decoder for each output)--> values
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sparkdeep.decoders import decoders_for
from sparkdeep.decoders.decoder import Options
from sparkdeep.encoders import encoder_for
from sparkdeep.encoders.encoder import Group, Unreadable
from sparkdeep.errors import ModelError
from sparkdeep.models.description import DESCRIPTION, OUTPUT_FIELDS
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Tensor, signature_of
from sparkdeep.runtime.unreadable_log import log_unreadable

ERROR = "error"  # The output that says why a row cannot be read.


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
        places: list[Sequence[int] | Tensor] = []
        pieces: dict[str, list[pa.Array]] = {name: [] for name in self._decoders}
        for group in self.encoder.encode(columns, model):
            if isinstance(group, Unreadable):
                log_unreadable(model.name, group.reason)
                reasons[group.row] = group.reason
            elif self._decoders and len(group.rows):
                places.append(group.rows)
                limit = min(group.rows_per_run, batch_size or group.rows_per_run)
                for name, values in self._decode(group._replace(rows_per_run=limit), model):
                    pieces[name].append(values)

        def column(field: pa.Field) -> pa.Array:
            if field.name not in pieces:
                return pa.array(map(reasons.get, range(count)), pa.string())
            if not places:
                return pa.nulls(count, field.type)
            return placed(pieces[field.name], np.concatenate(places), count)

        arrays = list(map(column, self._fields))
        if not self.as_struct:
            return arrays[0]
        hides_rows = reasons and ERROR not in self.outputs
        mask = pa.array([row in reasons for row in range(count)]) if hides_rows else None
        return pa.StructArray.from_arrays(arrays, fields=self._fields, mask=mask)

    def _decode(self, group: Group, model: LoadedModel) -> Iterator[tuple[str, pa.Array]]:
        """Pieces of each output's column. Runs whose outputs have one shape make one piece."""
        start = 0
        runs = group.graph.run(len(group.rows), group.feed, self._tensors, group.rows_per_run)
        for _, alike in itertools.groupby(runs, lambda run: [each.shape[1:] for each in run]):
            joined = [p[0] if len(p) == 1 else np.concatenate(p) for p in zip(*alike, strict=True)]
            by_name = dict(zip(self._tensors, joined, strict=True))
            notes = group.notes[start : (start := start + len(joined[0]))]
            for name, decoder in self._decoders.items():
                yield name, decoder.decode([by_name[t] for t in decoder.tensors], notes, model)


def _advice(output: str, model: StoredModel) -> str:
    """What to do about an output that the model lacks."""
    description = model.describe()
    if description.objects:
        return " It is a detector: use Detector."
    if description.text and output in ("labels", "scores"):
        return " It has no classes of its own: give yours to Classifier, as labels."
    return " Detector needs a model that finds objects, such as DETR." * (output == "objects")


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
    if text := description["text"]:
        has = [description[field] for field in OUTPUT_FIELDS if description[field]]
        if has != [description["features"]] or has != [text.features] or text.pooling != "none":
            raise ModelError(f"{mismatch}: both towers must give only features, by one name.")
        checked(model.text_tower())
    return model
