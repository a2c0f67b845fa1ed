"""The modules that need a framework."""

import importlib
from typing import Any

from sparkdeep.errors import BackendError

_EXTRAS = {
    "from_torch": "torch",
    "from_text": "transformers",
    "from_vision": "transformers",
    "from_tensorflow": "tensorflow",
}


def load(module: str) -> Any:
    try:
        return importlib.import_module(f"sparkdeep.authoring.{module}")
    except ModuleNotFoundError as error:
        raise BackendError(
            f"This needs {error.name}, which is not installed. Run: "
            f'pip install "sparkdeep[{_EXTRAS[module]}]"'
        ) from error
