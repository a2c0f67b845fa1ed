"""Params that check their values as they are set, as Scala's do."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from pyspark.ml.param import Param, Params, TypeConverters
from typing_extensions import Self

from sparkdeep.models.catalog import CatalogEntry


class NamedParams(Params):
    def setParams(self, **params: Any) -> Self:
        known = [each.name for each in self.params]
        for name in params.keys() - known:
            raise TypeError(
                f"{type(self).__name__} has no param '{name}', only: {', '.join(known)}."
            )
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _need(self, *params: Param[Any]) -> None:
        for needed in params:
            if not self.isSet(needed):
                raise ValueError(f"Set {needed.name} on {self.uid}.")


def param(
    name: str, doc: str, convert: Callable[[Any], Any] = TypeConverters.toString
) -> Param[Any]:
    return Param(Params._dummy(), name, doc, convert)


def one_of(*options: str) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if value not in options:
            raise TypeError(f"It must be one of {', '.join(options)}, not {value!r}.")
        return str(value)

    return check


def at_least(lowest: int) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        if TypeConverters.toInt(value) < lowest:
            raise TypeError(f"It must be {lowest} or more, not {value!r}.")
        return int(value)

    return check


def mapping(value: Any) -> dict[str, str]:
    names = [*value, *value.values()] if isinstance(value, Mapping) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"It must be a dict of names, not {value!r}.")
    return dict(value)


def json_value(value: Any) -> Any:
    """A copy that can be saved. Anything else is a `TypeError`."""
    return json.loads(json.dumps(value))


def model_name(value: Any) -> str:
    return value.name if isinstance(value, CatalogEntry) else str(os.fspath(value))
