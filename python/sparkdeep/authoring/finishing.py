"""Makes a checked model folder of what an exporter wrote."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from sparkdeep.authoring import (
    attention,
    boxes,
    describe,
    first_token,
    graphs,
    outputs,
    padding,
    verify,
)
from sparkdeep.authoring.prepare import downgraded, prepare
from sparkdeep.authoring.source import Exported, Request
from sparkdeep.errors import ModelError, SparkdeepError
from sparkdeep.models import disk, store
from sparkdeep.models.description import (
    DESCRIPTION,
    GRAPH,
    OUTPUT_FIELDS,
    TEXT_GRAPH,
    TOKENIZER,
    format_description,
)
from sparkdeep.models.gather import gather
from sparkdeep.models.graph_file import parts, read_graph, weight_files


def converted(
    name: str, export: Callable[[Request], Exported], request: Request, asked: dict[str, Any]
) -> store.StoredModel:
    """`asked` has the fields of the description that the user chose."""
    with disk.temporary(disk.scratch()) as work:
        work.mkdir()
        request = request._replace(graph=work / GRAPH)
        try:
            exported = export(request)
        except SparkdeepError:
            raise
        except Exception as error:  # Frameworks raise anything.
            raise ModelError(f"{name} could not be converted: {error}") from error
        model = read_graph(work / GRAPH, name)
        model = downgraded(model, name) or model
        if exported.add_head:
            return _detector(name, model, exported, request, asked)
        if exported.text_tower and asked:
            raise ModelError(
                f"{name} has no classes of its own. Convert it as it is, and give your labels to "
                "Classifier."
            )
        stored = _described(name, model, exported, request, asked)
    if exported.text_tower is None:
        return stored
    plain = Request(Path(), None, None, None, None, None, False)
    return _with_text_tower(stored, converted(name, exported.text_tower, plain, {}))


def _described(
    name: str, model: onnx.ModelProto, exported: Exported, request: Request, asked: dict[str, Any]
) -> store.StoredModel:
    work, features = request.graph.parent, request.features
    own_names = [output.name for output in model.graph.output]
    origins = outputs.choose(model.graph, request.output_names)
    renamed = {own_names[place]: new_name for new_name, place in origins.items()}
    roles = {role: renamed.get(exported.fields.get(role, "")) for role in OUTPUT_FIELDS}
    known = exported.fields | roles
    fields = describe.fields_for(
        model.graph, known, origins, request.preprocessing, asked, features, work
    )
    takes_text = fields["input"] in ("text", "pair")
    if takes_text and exported.run_text:  # An ONNX source may be older than the operators used.
        first_token.skip_the_others(model.graph)
        attention.fuse(model)
    _save(model, work / GRAPH)
    inner = [output.name for output in model.graph.output if output.name not in origins]
    if inner and fields["input"] == "tensor":
        _state_types(name, model, work / GRAPH, exported, inner)
    (work / DESCRIPTION).write_text(format_description(fields))
    stored = prepare(store.keep(name, partial(_move, name, work)))
    shapes = verify.same_tensors(stored, exported, origins)
    stated = known | asked | ({"features": features} if features else {})
    changes = outputs.corrections(name, stored.describe(), shapes, stated)
    stored = describe.with_fields(stored, changes)
    if not takes_text:
        return stored
    verify.same_texts(stored, exported, origins)
    if stored.describe().fixed_length:
        return stored
    padded = describe.with_fields(stored, {"padding_id": stored.describe().padding_id or 0})
    is_harmless = padding.is_harmless(padded)
    return padded if is_harmless else describe.with_fields(stored, {"padding_id": None})


def _detector(
    name: str, model: onnx.ModelProto, exported: Exported, request: Request, asked: dict[str, Any]
) -> store.StoredModel:
    """The network is compared with its source before the head is added, since the head turns a
    rounding error into another order or class."""
    if request.output_names or request.features or "activation" in asked:
        raise ModelError(
            f"{name} is a detector, and takes no output_names, features or activation."
        )
    assert exported.add_head is not None
    work, fields = request.graph.parent, exported.fields
    if len(asked.get("labels", fields["labels"])) != len(fields["labels"]):
        raise ModelError(f"{name} has {len(fields['labels'])} classes, and needs a label for each.")
    _save(model, work / GRAPH)
    network = store.keep(name, partial(_move, name, work))
    if exported.examples:
        places = {output.name: place for place, output in enumerate(model.graph.output)}
        verify.same_tensors(network, exported, places)
    exported.add_head(model)
    own_steps = request.preprocessing if isinstance(request.preprocessing, Mapping) else {}
    steps = {**fields["preprocessing"], **own_steps}
    fields = (
        {"input": "image"} | fields | asked | {"preprocessing": steps, "objects": boxes.OBJECTS}
    )

    def fill(folder: Path) -> None:
        store.link_files(network, folder, but=(GRAPH, DESCRIPTION))
        onnx.save(model, folder / GRAPH)
        (folder / DESCRIPTION).write_text(format_description(fields))

    return prepare(store.keep(name, fill))


def _with_text_tower(images: store.StoredModel, texts: store.StoredModel) -> store.StoredModel:
    """Each tower keeps its weights in files of its own."""
    graph = read_graph(texts.folder / GRAPH, texts.name)
    files = weight_files(graph)
    for tensor in parts(graph, "TensorProto"):
        for entry in (entry for entry in tensor.external_data if entry.key == "location"):
            entry.value = f"text.{entry.value}"

    def fill(folder: Path) -> None:
        store.link_files(images, folder, but=(DESCRIPTION,))
        for file, new_name in [(TOKENIZER, TOKENIZER), *((file, f"text.{file}") for file in files)]:
            disk.link_or_copy(texts.folder / file, folder / new_name)
        onnx.save(graph, folder / TEXT_GRAPH)
        fields = describe.stored_fields(images) | {"text": describe.stored_fields(texts)}
        (folder / DESCRIPTION).write_text(format_description(fields))

    return store.keep(images.name, fill)


def _save(model: onnx.ModelProto, file: Path) -> None:
    graphs.pool_instead_of_mean(model.graph)
    graphs.prune(model.graph)
    file.unlink()
    onnx.save(model, file)


def _state_types(
    name: str, model: onnx.ModelProto, file: Path, source: Exported, inner: list[str]
) -> None:
    """A Spark column's type needs the output's rank, which an inner tensor often does not state."""
    types = verify.missing_types(name, file, source, inner)
    for output in model.graph.output:
        if output.name in types:
            output.type.CopyFrom(types[output.name])
    onnx.save(model, file)


def _move(name: str, work: Path, folder: Path) -> None:
    def take(file: str, target: Path) -> bool:
        return (work / file).exists() and bool((work / file).rename(target))

    gather(name, GRAPH, True, take, folder)
