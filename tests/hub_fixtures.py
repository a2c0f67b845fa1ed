"""A mock hub with models in it, and the two languages' ways to fetch them."""

import dataclasses
import hashlib
import os
import time
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

import models
import sparkdeep
from mock_hub import running_hub
from sparkdeep.backends.driver.jvm import JvmBackend
from sparkdeep.models import cache, disk
from sparkdeep.models.hub_models import HubModel

FIRST, SECOND = "a" * 40, "b" * 40
WEIGHTS = b"".join(hashlib.sha256(bytes([i])).digest() for i in range(250))
ENTRY = dataclasses.replace(
    sparkdeep.list_models()[0], sha256=hashlib.sha256(WEIGHTS).hexdigest(), bytes=len(WEIGHTS)
)
each_source = pytest.mark.parametrize(
    "model", [ENTRY, "hf://me/net", f"hf://me/net@{FIRST}"], ids=["catalog", "branch", "commit"]
)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A mock hub, an empty cache, and none of the machine's logins or proxies."""
    (tmp_path / "catalog").mkdir()
    (tmp_path / "catalog" / "model.safetensors").write_bytes(WEIGHTS)
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_HUB_OFFLINE", "_HUB_TOKEN")) or name == "HF_TOKEN":
            monkeypatch.delenv(name)
    monkeypatch.setenv("SPARKDEEP_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "token"))
    # The library waits a second longer than it is told to. This takes that second off.
    clock = SimpleNamespace(sleep=lambda seconds: time.sleep(seconds if seconds > 1 else 0))
    monkeypatch.setattr("huggingface_hub.utils._http.time", clock)
    with running_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        hub.folders = {
            FIRST: models.colour_model(tmp_path / "first", external=True),
            SECOND: models.colour_model(tmp_path / "second" / "onnx", (2, 1, 0)).parent,
            ENTRY.revision: tmp_path / "catalog",
        }
        hub.branches = {"main": FIRST, "refs/pr/1": SECOND}
        huggingface_hub.close_session()  # Its client reads the proxy settings when it is made.
        yield hub
    huggingface_hub.close_session()


@pytest.fixture
def get(spark, backend, hub):
    """Gives a model's folder by the Python or the Scala code, in the present environment."""

    def in_python(model, check_hashes=False):
        if isinstance(model, str):
            return HubModel(model, check_hashes, sparkdeep.convert).resolve().folder
        return cache.catalog_model(model, check_hashes).folder

    def in_scala(model, check_hashes=False):
        scala = spark._jvm.sparkdeep.models
        own = scala.Cache(spark._jvm.PythonUtils.toScalaMap(dict(os.environ)), check_hashes)
        if isinstance(model, str):
            stored = scala.HubModel(model, own).resolve()
        else:
            stored = own.catalogModel(scala.CatalogEntry(*dataclasses.astuple(model)))
        return Path(stored.folder().toString())

    JvmBackend(spark)
    return in_python if backend == "python" else in_scala


def contents(folder):
    return {name: (folder / name).read_bytes() for name in disk.names(folder)}


def cached_files():
    return [path for path in cache.home().rglob("*") if path.is_file()]


def weights_in(folder):
    return next(path for path in folder.iterdir() if path.suffix in (".bin", ".safetensors"))
