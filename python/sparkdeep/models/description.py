"""`sparkdeep.json`: what a model takes and gives. `docs/models.md` explains the format.

Its fields are defined in `data/description-fields.json`, against which Scala checks it too.
`docs/architecture.md` says how a field's rule is written.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sparkdeep.errors import ModelError

FORMAT_VERSION = 1
DESCRIPTION = "sparkdeep.json"
GRAPH = "model.onnx"
SPARSE_GRAPH = "sparse.onnx"
TEXT_GRAPH = "text.onnx"  # The second tower of a model of both images and text.
BARE = '{"format_version": 1, "input": "tensor"}\n'  # For a graph that came with no description.

_RULES = json.loads((Path(__file__).parent / "data" / "description-fields.json").read_bytes())
_TYPES: dict[str, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "boolean": (bool,),
    "list": (list,),
    "object": (dict,),
}

TOKENIZER: str = _RULES["tokenizer"]["default"]
MAX_TOKENS: int = _RULES["max_length"]["maximum"]
OUTPUT_FIELDS = tuple(name for name, rule in _RULES.items() if rule.get("names_output"))

# An attribute for each field, with defaults filled in. Those of another kind of input are None.
Description = SimpleNamespace


def read_description(folder: Path, name: str) -> Description:
    """The description in `folder`, of the model that the user calls `name`."""
    return parse_description((folder / DESCRIPTION).read_bytes(), f"{DESCRIPTION} of {name}")


def parse_description(text: bytes | str, source: str) -> Description:
    try:
        values = json.loads(text, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise ModelError(f"{source} is not valid JSON: {error}") from None
    try:
        if not isinstance(values, dict):
            raise ModelError("the file must be a JSON object")
        if type(version := values.get("format_version")) is int and version > FORMAT_VERSION:
            raise ModelError(f"format version {version} needs a newer sparkdeep; upgrade it")
        return _checked(values, _RULES, "")
    except ModelError as problem:
        raise ModelError(f"{source}: {problem}.") from None


def format_description(fields: dict[str, Any]) -> str:
    """The text of a description: a line for each field that has a value."""
    present = {"format_version": FORMAT_VERSION} | fields
    lines = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in present.items() if v is not None)
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"Duplicate field '{name}'")
    return dict(pairs)


def _checked(values: dict[str, Any], rules: dict[str, Any], prefix: str) -> Description:
    kind = values.get("input")
    known = {name: rule for name, rule in rules.items() if kind in rule.get("inputs", [kind])}
    fields = dict.fromkeys(rules)
    for name, rule in known.items():
        value = values.get(name)
        expected = rule.get("expected") or f"one of {', '.join(rule['one_of'])}"
        if value is None and ("default" not in rule or values.get(rule.get("needed_with"))):
            raise ModelError(f"'{prefix}{name}' is missing; it must be {expected}")
        if value is not None and not _fits(value, rule):
            raise ModelError(f"'{prefix}{name}' must be {expected}, not {json.dumps(value):.80}")
        if value is not None and "fields" in rule:
            value = _checked(value, rule["fields"], f"{prefix}{name}.")
        if value is not None and "description_of" in rule:
            if value.get("input") != rule["description_of"]:
                raise ModelError(f"'{prefix}{name}' must be {expected}")
            value = _checked(value, _RULES, f"{prefix}{name}.")
        fields[name] = rule["default"] if value is None else value
    for name in (name for name in values if name not in known):
        raise ModelError(f"unknown field '{prefix}{name}'; the fields are {', '.join(known)}")
    outputs = [name for name in OUTPUT_FIELDS if name in known]
    if outputs and not any(fields[name] for name in outputs):
        raise ModelError(f"{' or '.join(map(repr, outputs))} must name an output of the graph")
    return Description(**fields)


def _fits(value: Any, rule: dict[str, Any]) -> bool:
    if "one_of" in rule:
        return value in rule["one_of"]
    if type(value) not in _TYPES[rule["type"]]:
        return False
    if isinstance(value, list):
        rules = rule.get("positions") or [rule["items"]] * len(value)
        return len(value) == len(rules) and all(map(_fits, value, rules))
    if isinstance(value, str):
        return bool(re.fullmatch(rule.get("pattern", ".*"), value, re.ASCII | re.DOTALL))
    if isinstance(value, dict):
        return "values" not in rule or all(_fits(each, rule["values"]) for each in value.values())
    largest = sys.float_info.max
    return bool(rule.get("minimum", -largest) <= value <= rule.get("maximum", largest))
