import os
import shutil
import sys

import class_archive

os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# Tests are too short for the optimizing compiler to repay its time.
os.environ.setdefault(
    "JAVA_TOOL_OPTIONS",
    f"-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m {class_archive.JAVA_OPTIONS}",
)

import pytest
from hypothesis import settings
from pyspark.sql import SparkSession

import models
from images import sample_photos
from processes import run
from sparkdeep.backends.driver import choice, python_source

pytest_plugins = ["hub_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A session as a user starts one: no jars, and the default heap."""
    session = (
        SparkSession.builder.master("local[2]")
        .config("spark.sql.shuffle.partitions", 2)
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        # Spark 3.5 closes the worker of a task that is slow to die, even once another may reuse it.
        .config("spark.python.task.killTimeout", "60s")
        .config("spark.ui.enabled", False)
        .config("spark.ui.showConsoleProgress", False)
        .getOrCreate()
    )
    session.sparkContext.setLogLevel("ERROR")
    session.sparkContext.pythonExec = sys.executable  # For the tests' own UDFs.
    yield session
    session.stop()


@pytest.fixture(scope="session", params=["jvm", "python"])
def backend(request, spark):
    """A backend that is asked for by name, and so never falls back."""
    return request.param


@pytest.fixture(params=["jvm", "python"])
def either_reader(request, spark, monkeypatch):
    """Files are listed and read by the jars, or as if those could not load."""
    if request.param == "python":
        monkeypatch.setattr(choice, "read_files", python_source.read)
    return request.param


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return models.colour_model(tmp_path_factory.mktemp("colours"))


@pytest.fixture
def jars(tmp_path):
    """The value for `--jars`, and three photos in `photos/`."""
    (tmp_path / "photos").mkdir()
    for photo in sample_photos("chelsea.png", "coffee.png", "motorcycle_left.png"):
        shutil.copy(photo, tmp_path / "photos")
    return run("sparkdeep", "jars", cwd=tmp_path).stdout.strip()


@pytest.fixture(scope="session")
def patches(tmp_path_factory):
    return models.patch_detector(tmp_path_factory.mktemp("patches"))


@pytest.fixture(scope="session")
def towers(tmp_path_factory):
    return models.two_towers(tmp_path_factory.mktemp("towers"))


@pytest.fixture(scope="module")
def hf():
    """transformers, with the same random weights in each run."""
    import torch
    import transformers

    torch.manual_seed(0)
    return transformers
