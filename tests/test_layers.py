"""Dependencies point down the table in docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from processes import ROOT

PYTHON = "cli gallery stages quantizing search chunking predictors image backends "
PYTHON += "authoring reading inference encoders decoders runtime models"
SCALA = "bridge stages sources search catalyst execution reading encoders decoders runtime models"


@pytest.mark.parametrize(
    ("folder", "layers"), [("python/sparkdeep", PYTHON), ("jvm/src/main/scala/sparkdeep", SCALA)]
)
def test_no_layer_imports_one_above_it(folder, layers):
    order = layers.split()
    for depth, layer in enumerate(order):
        patterns = (f"{layer}.py", f"{layer}/**/*.py", f"{layer}/**/*.scala")
        files = [file for pattern in patterns for file in (ROOT / folder).glob(pattern)]
        assert files
        for file in files:
            text = file.read_text()
            used = re.findall(r"^\s*(?:from|import) sparkdeep(?:\.| import )(\w+)", text, re.M)
            assert set(used).isdisjoint(order[:depth]), file
            if depth >= order.index("authoring" if "authoring" in order else "runtime"):
                assert not re.search(r"(from|import) (pyspark|org\.apache\.spark)", text), file


def test_no_python_modules_import_each_other():
    """Imports inside functions, and those for type checkers alone, count too."""
    root = ROOT / "python"
    files = {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file
        for file in root.rglob("*.py")
    }

    def imports(file):
        for node in ast.walk(ast.parse(file.read_text())):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                module = getattr(node, "module", None)
                whole = f"{module}.{alias.name}" if module else alias.name
                yield whole if whole in files else module

    graph = {name: set(imports(file)) & set(files) for name, file in files.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(files)


def test_no_scala_packages_import_each_other():
    graph = {}
    for file in (ROOT / "jvm/src/main/scala/sparkdeep").glob("*/**/*.scala"):
        package = re.match(r"package (\S+)", file.read_text())[1]
        used = re.findall(r"^import (sparkdeep(?:\.[a-z]+)+)\.", file.read_text(), re.M)
        graph.setdefault(package, set()).update(set(used) - {package})
    assert set(TopologicalSorter(graph).static_order()) == set(graph)
