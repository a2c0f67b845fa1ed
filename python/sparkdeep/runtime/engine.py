"""The one place where ONNX Runtime is loaded and its sessions are made."""

import os
from pathlib import Path
from typing import Any

from sparkdeep.errors import BackendError, ModelError

CUDA = "CUDAExecutionProvider"
_FATAL = 4  # Its errors arrive as exceptions too.


def onnxruntime() -> Any:
    # ONNX Runtime reads this once, as it is imported, and otherwise uploads telemetry.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise BackendError(f"ONNX Runtime could not start in Python: {error}") from error
    return onnxruntime


def open_session(name: str, graph: Path, gpu: int | None, threads: int, tuned: bool = True) -> Any:
    """Without `tuned` a graph loads quickly, to be looked at. No `threads` means every core."""
    engine = onnxruntime()
    no_gpu = BackendError(
        "A GPU was asked for or assigned, but ONNX Runtime cannot use one. Run `pip uninstall "
        'onnxruntime`, then `pip install "sparkdeep[gpu]"` for onnxruntime-gpu, or pass '
        'device="cpu".'
    )
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu is not None:
        if CUDA not in engine.get_available_providers():
            raise no_gpu
        engine.preload_dlls()
        providers.insert(0, (CUDA, {"device_id": gpu, "use_tf32": 0}))
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads or _cores()
    options.inter_op_num_threads = 1
    if gpu is None:
        options.log_severity_level = _FATAL
    if not tuned:
        options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    # On a CPU this fusion speeds up the JVM's older release, but slows down later ones.
    skipped = ["SkipLayerNormFusion"] * (gpu is None and not engine.__version__.startswith("1.28."))
    try:
        session = engine.InferenceSession(
            graph, options, providers, enable_fallback=False, disabled_optimizers=skipped
        )
    except Exception as error:  # Its exceptions share no base class.
        raise ModelError(f"{name} could not be loaded: {error}") from error
    if gpu is not None and CUDA not in session.get_providers():
        raise no_gpu
    return session


def _cores() -> int:
    """ONNX Runtime's own count is the host's, whatever this process is allowed."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cores or 1 if quota == "max" else min(cores or 1, -(-int(quota) // int(period)))
