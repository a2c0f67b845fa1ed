"""The one place where ONNX Runtime is loaded and its sessions are made."""

import os
from pathlib import Path
from typing import Any

from sparkdeep.errors import BackendError, ModelError

_CUDA = "CUDAExecutionProvider"


def open_session(name: str, graph: Path, gpu: int | None, threads: int) -> Any:
    # ONNX Runtime reads this once, as it is imported, and otherwise uploads telemetry.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    no_gpu = BackendError(
        "A GPU was asked for or assigned, but ONNX Runtime cannot use one. Install "
        'onnxruntime-gpu in place of onnxruntime, or pass device="cpu".'
    )
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu is not None:
        if _CUDA not in onnxruntime.get_available_providers():
            raise no_gpu
        providers.insert(0, (_CUDA, {"device_id": gpu, "use_tf32": 0}))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    except Exception as error:  # Its exceptions share no base class.
        raise ModelError(f"{name} could not be loaded: {error}") from error
    if gpu is not None and _CUDA not in session.get_providers():
        raise no_gpu
    return session
