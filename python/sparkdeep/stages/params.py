"""Params that check their values as they are set, as Scala's do."""

import os
from collections.abc import Callable
from typing import Any

from pyspark.ml.param import Param, Params, TypeConverters

from sparkdeep.models.catalog import CatalogEntry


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


def model_name(value: Any) -> str:
    return value.name if isinstance(value, CatalogEntry) else str(os.fspath(value))
