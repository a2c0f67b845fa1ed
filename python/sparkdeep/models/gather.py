"""Makes a model folder of a graph and the files that it needs, wherever those come from."""

import re
from collections.abc import Callable
from pathlib import Path

from sparkdeep.errors import ModelError
from sparkdeep.models.description import (
    BARE,
    DESCRIPTION,
    GRAPH,
    SPARSE_GRAPH,
    TEXT_GRAPH,
    read_description,
)
from sparkdeep.models.graph_file import read_graph, weight_files


def gather(
    name: str, graph: str, described: bool, copy: Callable[[str, Path], bool], folder: Path
) -> None:
    """`copy` copies a file from beside the graph to a path, and tells whether there was one.
    `described` is whether a `sparkdeep.json` there belongs to the graph."""

    def need(file: str, own_name: str) -> Path:
        target = folder / own_name
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists() and not copy(file, target):
            raise ModelError(f"{name} needs the file '{file}', which is missing.")
        return target

    def need_graph(file: str, own_name: str) -> None:
        for location in weight_files(read_graph(need(file, own_name), name)):
            steps = [step for step in re.split(r"[/\\]", location) if step != "."]
            if not steps or not all(re.fullmatch(r"[^.:\0][^:\0]*", step) for step in steps):
                raise ModelError(f"{name} keeps weights in '{location}', which is not beside it.")
            need("/".join(steps), "/".join(steps))

    need_graph(graph, GRAPH)
    if not described or not copy(DESCRIPTION, folder / DESCRIPTION):
        (folder / DESCRIPTION).write_bytes(BARE.encode())
    description = read_description(folder, name)
    if tokenizer := (description.text or description).tokenizer:
        need(tokenizer, tokenizer)
    if description.text:
        need_graph(TEXT_GRAPH, TEXT_GRAPH)
    if description.sparse_inputs:
        need_graph(SPARSE_GRAPH, SPARSE_GRAPH)
