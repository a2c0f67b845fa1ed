"""Saves a stage with its model's files. `docs/transfer-learning.md` defines the format."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pyspark.ml.util import MLReader, MLWriter

from sparkdeep.authoring.prepare import prepare
from sparkdeep.backends.driver.hadoop import HadoopPath
from sparkdeep.backends.driver.models import own_model
from sparkdeep.backends.driver.server_path import ServerPath, stored_path
from sparkdeep.backends.session import is_connect, session
from sparkdeep.errors import ModelError
from sparkdeep.stages.has_model import HasModel

FORMAT_VERSION = 1
_WHERE_IT_RAN = ("backend", "device")
_Path = HadoopPath | ServerPath


class StageWriter(MLWriter):
    def __init__(self, stage: HasModel) -> None:
        super().__init__()
        self._stage = stage

    def _handleOverwrite(self, path: str) -> None:
        if not is_connect(session()):
            return super()._handleOverwrite(path)
        from pyspark.ml.connect.readwrite import RemoteMLWriter  # PySpark's own way needs py4j.

        return RemoteMLWriter.handleOverwrite(str(path), True)

    def saveImpl(self, path: str) -> None:
        spark, stage, target = session(), self._stage, stored_path(str(path))
        if target.exists():
            raise FileExistsError(f"{path} already exists. Use write().overwrite().save(path).")
        own: dict[str, Any] = {"formatVersion": FORMAT_VERSION}
        if stage.isSet(stage.modelName):
            model = stage._model()
            own["modelId"] = model.id
            (target / "model").write_model(model)
        record = {
            "class": _class_name(type(stage)),
            "timestamp": int(time.time() * 1000),
            "sparkVersion": spark.version,
            "uid": stage.uid,
            "sparkdeep": own,
        }
        for field, values in (
            ("paramMap", stage._paramMap),
            ("defaultParamMap", stage._defaultParamMap),
        ):
            record[field] = {p.name: v for p, v in values.items() if p.name not in _WHERE_IT_RAN}
        (target / "metadata/part-00000").write(json.dumps(record).encode())
        _open_to_scala(target, stage.uid)


class StageReader(MLReader[Any]):
    def __init__(self, kind: type[HasModel]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> HasModel:
        session()
        source = stored_path(str(path))
        with _or_damaged(path):
            file = _find_record(source)
            if file is None:
                raise ValueError("it has no metadata")
            record = json.loads(file.read())
            found = record["class"]
        if found != _class_name(self._kind):
            raise ModelError(f"{path} holds a {found}, not a {_class_name(self._kind)}.")
        with _or_damaged(path):
            version = int(record["sparkdeep"]["formatVersion"])
        if version > FORMAT_VERSION:
            raise ModelError(
                f"The saved stage at {path} has format version {version}, which needs a newer "
                "sparkdeep; upgrade it."
            )
        with _or_damaged(path):
            stage = self._kind()._resetUid(record["uid"])
            stage._setDefault(**record["defaultParamMap"]).setParams(**record["paramMap"])
            if stage.isSet(stage.modelName):
                model = own_model(str(source / "model"))
                if model.id != record["sparkdeep"]["modelId"]:
                    raise ValueError("its model's files have changed")
                stage._models[stage.getModelName()] = prepare(
                    replace(model, name=stage.getModelName())
                )
        return stage


def _class_name(kind: type) -> str:
    own = kind.__module__.startswith("sparkdeep.stages.")
    return f"{'sparkdeep.stages' if own else kind.__module__}.{kind.__name__}"


@contextmanager
def _or_damaged(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ModelError(f"The saved stage at {path} is damaged or missing: {error}") from error


def _find_record(stage: _Path) -> _Path | None:
    """The one line of JSON in which Spark describes a saved stage or pipeline."""
    parts = [name for name in (stage / "metadata").filled_files() if name.startswith("part-")]
    return stage / f"metadata/{parts[0]}" if parts else None


def _open_to_scala(inner: _Path, uid: str) -> None:
    """PySpark names the pipelines around a Python stage by their Python classes, which Scala
    rejects, though PySpark reads either name. It has written their records by now."""
    file = _find_record(inner.parent.parent) if inner.parent.name == "stages" else None
    record = json.loads(file.read()) if file else {}
    if file and uid in record.get("paramMap", {}).get("stageUids", ()):
        record["class"] = record["class"].replace("pyspark.ml.pipeline.", "org.apache.spark.ml.")
        file.write(json.dumps(record).encode())
        _open_to_scala(inner.parent.parent, record["uid"])
