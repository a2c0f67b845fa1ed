"""The one place where ONNX Runtime is loaded and its sessions are made."""

import importlib.metadata
import os
from pathlib import Path
from typing import Any

from sparkdeep.errors import BackendError, ModelError
from sparkdeep.models.graph_edits import GraphEdit, Keys, edited

CUDA = "CUDAExecutionProvider"
# The two packages share their files, and the one that is installed last wins.
_GPU_ON_TOP = "pip install --force-reinstall --no-deps onnxruntime-gpu"
_FATAL = 4  # Its errors arrive as exceptions too.


def onnxruntime() -> Any:
    # ONNX Runtime reads this once, as it is imported, and otherwise uploads telemetry.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise BackendError(f"ONNX Runtime could not start in Python: {error}") from error
    return onnxruntime


def _release() -> tuple[int, ...]:
    return tuple(map(int, onnxruntime().__version__.split(".")[:2]))


def newest_graph() -> tuple[int, int]:
    """The IR version and opset that both backends read. Python 3.10 has an older ONNX Runtime."""
    return (11, 23) if _release() < (1, 24) else (13, 25) if _release() < (1, 25) else (13, 26)


def has_gpu_package() -> bool:
    return any(importlib.metadata.distributions(name="onnxruntime-gpu"))


def no_gpu() -> BackendError:
    if not has_gpu_package():
        fix = f'Install "sparkdeep[gpu]", and then run `{_GPU_ON_TOP}`'
    elif CUDA not in onnxruntime().get_available_providers():
        fix = f"The package onnxruntime has overwritten onnxruntime-gpu. Run `{_GPU_ON_TOP}`"
    else:
        fix = "Check that the driver, CUDA and cuDNN are those that onnxruntime-gpu needs"
    return BackendError(
        f"A GPU was asked for or assigned, but ONNX Runtime cannot use one. {fix}, or pass "
        'device="cpu".'
    )


def gpu_provider(gpu: int) -> tuple[str, dict[str, Any]]:
    engine = onnxruntime()
    if CUDA not in engine.get_available_providers():
        raise no_gpu()
    engine.preload_dlls()
    return CUDA, {"device_id": gpu, "use_tf32": 0}


def open_session(
    name: str,
    graph: Path,
    gpu: int | None,
    threads: int,
    tuned: bool = True,
    edit: GraphEdit | None = None,
) -> tuple[Any, Keys]:
    """Without `tuned` a graph loads quickly, to be looked at. No `threads` means every core."""
    engine = onnxruntime()
    providers = [*([] if gpu is None else [gpu_provider(gpu)]), ("CPUExecutionProvider", {})]
    source, keys = edited(graph, name, edit)
    options = engine.SessionOptions()
    if source != graph:
        folder = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(folder, str(graph.parent))
    options.intra_op_num_threads = (threads or cores()) if gpu is None else 1
    options.inter_op_num_threads = 1
    if gpu is None:
        options.log_severity_level = _FATAL
    if not tuned:
        options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    # On a CPU this fusion speeds up the JVM's older release, but slows down later ones.
    skipped = ["SkipLayerNormFusion"] * (gpu is None and _release() > (1, 28))
    try:
        session = engine.InferenceSession(
            source, options, providers, enable_fallback=False, disabled_optimizers=skipped
        )
    except Exception as error:  # Its exceptions share no base class.
        raise ModelError(f"{name} could not be loaded: {error}") from error
    if providers[0][0] not in session.get_providers():
        raise no_gpu()
    return session, keys


def cores() -> int:
    """ONNX Runtime's own count is the host's, whatever this process is allowed."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return count or 1 if quota == "max" else min(count or 1, -(-int(quota) // int(period)))
