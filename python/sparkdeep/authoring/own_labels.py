"""Makes an ordinary classifier of an image-text model and the user's labels.

The labels' vectors become a last layer of the image tower's graph. So they are computed once, and
executors get no text tower. Scala's `OwnLabels` writes the same graph.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
from onnx import helper, numpy_helper
from tqdm import tqdm

from sparkdeep.authoring.describe import stored_fields
from sparkdeep.errors import ModelError
from sparkdeep.inference import Inference
from sparkdeep.models import cache as model_cache
from sparkdeep.models import disk, store
from sparkdeep.models.description import DESCRIPTION, GRAPH, format_description
from sparkdeep.models.graph_file import read_graph, weight_files
from sparkdeep.models.store import StoredModel
from sparkdeep.runtime.loaded_model import LoadedModel
from sparkdeep.runtime.signature import Tensor

_SCORES = "sparkdeep.scores"
_LABELS_AT_ONCE = 64


def checked(labels: Iterable[str], template: str | None) -> tuple[str, ...]:
    in_order = sorted(labels) if isinstance(labels, set | frozenset) else labels
    names = () if isinstance(labels, str | Mapping) else tuple(in_order)
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError('labels must be a list of one or more names, such as ["a shoe", "a bag"].')
    for name, _ in (each for each in Counter(names).most_common(1) if each[1] > 1):
        raise ValueError(f"labels has '{name}' twice. Name each class once.")
    if template is not None and "{}" not in template:
        raise ValueError('template needs {} where the label goes, as in "a photo of {}".')
    return tuple(map(str, names))


@cache
def classifier(model: StoredModel, labels: tuple[str, ...], template: str) -> StoredModel:
    """It is kept in the cache if the model is, whose weights it shares."""
    if model.describe().text is None:
        raise ModelError(
            f"{model.name} cannot take labels of your own. That needs a model of both images and "
            "text, such as SigLIP, or an entailment model, such as hf://facebook/bart-large-mnli."
        )
    fill = partial(_write, model, labels, template)
    if model_cache.find(model.name, model.id, check_hashes=False) is None:
        return store.keep(model.name, fill)
    hashes = (hashlib.sha256(text.encode()).hexdigest() for text in (model.id, template, *labels))
    key = hashlib.sha256("".join(hashes).encode()).hexdigest()
    return model_cache.remembered(model.name, "labels", key, fill)


def _write(model: StoredModel, labels: tuple[str, ...], template: str, folder: Path) -> None:
    description, graph = model.describe(), read_graph(model.folder / GRAPH, model.name)
    vectors = _embedded(model, [template.replace("{}", label) for label in labels])
    weights = numpy_helper.from_array(vectors * np.float32(description.label_scale))
    graph.graph.node.extend(
        [
            helper.make_node("Constant", [], ["sparkdeep.labels"], value=weights),
            helper.make_node("LpNormalization", [description.features], ["sparkdeep.unit"]),
            helper.make_node("Transpose", ["sparkdeep.labels"], ["sparkdeep.columns"]),
            helper.make_node("MatMul", ["sparkdeep.unit", "sparkdeep.columns"], [_SCORES]),
        ]
    )
    shape = [None, len(labels)]
    graph.graph.output.append(helper.make_tensor_value_info(_SCORES, onnx.TensorProto.FLOAT, shape))
    for file in weight_files(graph):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        disk.link_or_copy(model.folder / file, folder / file)
    (folder / GRAPH).write_bytes(graph.SerializeToString())
    own = {"scores": _SCORES, "activation": "softmax", "labels": labels}
    fields = stored_fields(model) | own | {"text": None, "label_scale": None}
    (folder / DESCRIPTION).write_text(format_description(fields))


def _embedded(model: StoredModel, texts: list[str]) -> Tensor:
    inference = Inference(model, "features", {"normalize": True})
    loaded, vectors = LoadedModel(model, None, 0), []
    with tqdm(total=len(texts), desc=f"{model.name}'s labels", unit=" labels", delay=10) as bar:
        for start in range(0, len(texts), _LABELS_AT_ONCE):
            found = inference.run([pa.array(texts[start : start + _LABELS_AT_ONCE])], loaded)
            if found.null_count:
                raise ValueError("A label has no tokens. Write it in words.")
            vectors.append(found.flatten().to_numpy().reshape(len(found), -1))
            bar.update(len(found))
    return np.concatenate(vectors)
