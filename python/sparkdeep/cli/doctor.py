"""`sparkdeep doctor`: tries each thing that a job needs, and names the fix for what fails."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyspark

import sparkdeep
from sparkdeep.backends.driver import choice
from sparkdeep.backends.driver.jars import jars
from sparkdeep.backends.driver.python import check_workers
from sparkdeep.backends.session import active_session, is_connect, prepare_workers, session
from sparkdeep.cli.local_spark import installed_versions, java_version, start_spark
from sparkdeep.encoders.image import ImageEncoder
from sparkdeep.encoders.text import TextEncoder
from sparkdeep.models import cache, disk
from sparkdeep.runtime import engine


def _java() -> str:
    return "not needed by a Connect client" if "SPARK_REMOTE" in os.environ else java_version()


def _spark() -> str:
    if "SPARK_REMOTE" in os.environ:
        return f"{session().version}, through Spark Connect"
    home = os.environ.get("SPARK_HOME")
    if home and not any(Path(home).glob(f"jars/spark-core_*-{pyspark.__version__}.jar")):
        raise sparkdeep.BackendError(
            f"SPARK_HOME ({home}) is not Spark {pyspark.__version__}, as pyspark is. Unset it, or "
            "install its version of pyspark."
        )
    return f"{start_spark('sparkdeep doctor', None).version}, which starts"


def _jars() -> str:
    return ", ".join(jar.name for jar in jars(*installed_versions()))


def _needs_spark() -> Any:
    if active_session() is None:
        raise sparkdeep.BackendError("Not tried, since Spark does not start.")
    return session()


def _on_jvm(*libraries: str) -> str:
    choice.jar_backend(_needs_spark()).check(libraries, where="executor")
    return "ONNX Runtime, image readers, JNA and tokenizers" if libraries else "a tiny query works"


def _python_natives() -> str:
    import tokenizers

    runtime = engine.onnxruntime()
    gpu = "with" if engine.CUDA in runtime.get_available_providers() else "without"
    if gpu == "without" and engine.has_gpu_package():
        raise engine.no_gpu()
    return f"ONNX Runtime {runtime.__version__}, {gpu} CUDA; tokenizers {tokenizers.__version__}"


def _workers() -> str:
    if is_connect(spark := _needs_spark()):
        check_workers(spark, None)
        return "the server's can run sparkdeep"
    context = spark.sparkContext
    prepare_workers()
    try:
        found = context.parallelize([0], 1).map(lambda _: __import__("sparkdeep").__version__)
        return f"sparkdeep {found.first()} in {context.pythonExec}"
    except Exception as error:
        raise sparkdeep.BackendError(
            f"{context.pythonExec} cannot run sparkdeep. Set PYSPARK_PYTHON={sys.executable}."
        ) from error


def check_cache() -> str:
    entries = {cache.catalog_id(entry): entry for entry in sparkdeep.list_models()}
    folders = {folder.name: folder for folder in sorted(cache.home().glob("models/[!.]*"))}
    damaged = [
        f"{entries[model_id].name} in {folder}" if model_id in entries else str(folder)
        for model_id, folder in folders.items()
        if not cache.is_whole(folder, check_hashes=True)
    ] + [
        entry.name
        for model_id, entry in entries.items()
        if model_id not in folders
        and any(disk.sha256(file) != entry.sha256 for file in cache.weight_copies(entry))
    ]
    faults = []
    if damaged:
        faults.append(
            f"Damaged: {', '.join(damaged)}. Run `sparkdeep fetch MODEL` for each, or delete its "
            "folder."
        )
    if not cache.is_writable():
        faults.append(
            f"{cache.home()} cannot be written to, so each process downloads the models that it "
            "lacks again. Set SPARKDEEP_HOME to a folder that can."
        )
    if faults:
        raise sparkdeep.BackendError(" ".join(faults))
    cached = [entry.name for entry in entries.values() if cache.weight_copies(entry)]
    return f"{cache.home()}, with {', '.join(cached) or 'no catalog models yet'}"


def _backend() -> str:
    """What `auto` picks, from the checks that it makes itself."""
    kinds: dict[str, list[str]] = {}
    for kind, libraries in _LIBRARIES.items():
        try:
            _on_jvm("engine", *libraries)
            kinds.setdefault("jvm", []).append(kind)
        except sparkdeep.BackendError:
            kinds.setdefault("python", []).append(kind)
    return "; ".join(f"{backend} for {', '.join(names)}" for backend, names in kinds.items())


_LIBRARIES = {
    "images": ImageEncoder.jvm_libraries,
    "text": TextEncoder.jvm_libraries,
    "tensors": (),
    "tensors of strings": ("strings",),
}

_CHECKS: dict[str, Callable[[], str]] = {
    "Java": _java,
    "Spark": _spark,
    "jars": _jars,
    "JVM plans": _on_jvm,
    "JVM natives": partial(_on_jvm, "engine", "images", "strings", "tokenizers"),
    "Python natives": _python_natives,
    "Python workers": _workers,
    "cache": check_cache,
    "backend": _backend,
}


def run(args: argparse.Namespace) -> None:
    print(f"sparkdeep {sparkdeep.__version__}, Python {sys.version.split()[0]}")
    faults = 0
    for name, check in _CHECKS.items():
        try:
            print(f"ok     {name:15} {check()}", flush=True)
        except Exception as error:  # Whatever goes wrong is the finding.
            faults += 1
            print(f"FAULT  {name:15} {error}", flush=True)
    if spark := active_session():
        spark.stop()
    if faults:
        sys.exit(1)
