"""Models as functions of a column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from sparkdeep import backends
from sparkdeep.backends.functions import Score
from sparkdeep.backends.models import Model, resolve
from sparkdeep.backends.python import PythonBackend
from sparkdeep.backends.session import active_session, prepare_workers, session
from sparkdeep.backends.shipping import ShippedModel
from sparkdeep.errors import BackendError, ModelError
from sparkdeep.models.store import StoredModel

_DEFAULT_TOP_K = 5

Pairs = Iterable[tuple[Any, Any]]


class ModelFunction:
    """What all predictors share. One is an immutable description that can be pickled."""

    def __init__(
        self,
        model: Model | StoredModel,
        outputs: str | Sequence[str] | None,
        batch_size: int | None,
        device: str,
        backend: str,
        top_k: int = _DEFAULT_TOP_K,
        normalize: bool | None = None,
        cache_bytes: int = 0,
    ) -> None:
        backends.check_name(backend)
        if device not in ("auto", "cpu", "gpu"):
            raise ValueError(f"device must be 'auto', 'cpu' or 'gpu', not {device!r}.")
        for option, count in (
            ("top_k", top_k),
            ("batch_size", 1 if batch_size is None else batch_size),
        ):
            if not hasattr(count, "__index__") or count < 1:
                raise ValueError(f"{option} must be a whole number, 1 or more, not {count!r}.")
        stored = resolve(model)
        description = stored.describe()
        known = description.outputs
        names = (
            (outputs,) if isinstance(outputs, str) else known if outputs is None else tuple(outputs)
        )
        if not names or len(set(names)) < len(names):
            raise ValueError("outputs must name each output once.")
        for name in names:
            if name not in known:
                raise ModelError(
                    f"{stored.name} has no output '{name}'. It has: {', '.join(known)}."
                )
        self._backend = backend
        self._score = Score(
            model=ShippedModel(stored),
            outputs=names,
            as_struct=not isinstance(outputs, str),
            top_k=int(top_k),
            normalize=description.normalize if normalize is None else bool(normalize),
            batch_size=None if batch_size is None else int(batch_size),
            device=device,
            cache_bytes=cache_bytes,
        )

    def __call__(self, image: Column | str) -> Column:
        """The result for a column of encoded bytes or Spark's image structs."""
        backend = backends.choose(self._backend, session(), needs_engine=True)
        return backend.call(self._score, F.col(image) if isinstance(image, str) else image)

    @property
    def backend(self) -> str:
        """`"jvm"` or `"python"`: where this runs, given the session that is active now."""
        if self._backend != "auto":
            return self._backend
        return backends.choose("auto", active_session(), needs_engine=True).name

    def register(self, name: str, spark: SparkSession | None = None) -> None:
        """Make this a SQL function of `spark`, by default the active session."""
        spark = spark or session()
        backends.choose(self._backend, spark, needs_engine=True).register(self._score, name, spark)

    @property
    def partition_function(self) -> Callable[[Pairs], Iterator[tuple[Any, Any]]]:
        """For `rdd.mapPartitions`: maps `(key, image)` to `(key, result)`."""
        if self._backend == "jvm":
            raise BackendError(
                'A Python RDD runs in Python. Leave out backend="jvm", or use a DataFrame.'
            )
        prepare_workers(None)
        return partial(PythonBackend().map_partition, self._score)

    def predict(self, items: Iterable[Any]) -> list[Any]:
        """The results for a local list of images, as `collect` gives them, with no Spark job."""
        if isinstance(items, bytes | bytearray | str):
            raise TypeError("predict takes a list of images. Put a single one in a list.")
        backend = backends.choose(self._backend, active_session(), needs_engine=True)
        return list(backend.predict(self._score, items))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._score.name!r})"


class Predictor(ModelFunction):
    """Any of an image model's `labels`, `scores`, `features` and `error`, in one pass.

    A name in `outputs` gives that value, a list a struct, and `None` a struct of all. An image that
    cannot be read gives a null, unless `error` is among the outputs to say why.
    """

    def __init__(
        self,
        model: Model,
        outputs: str | Sequence[str] | None = None,
        *,
        top_k: int = _DEFAULT_TOP_K,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
    ) -> None:
        super().__init__(model, outputs, batch_size, device, backend, top_k=top_k)


class Classifier(ModelFunction):
    """The `top_k` likeliest classes: `array<struct<index, label, probability>>`, best first."""

    def __init__(
        self,
        model: Model,
        top_k: int = _DEFAULT_TOP_K,
        *,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
    ) -> None:
        super().__init__(model, "labels", batch_size, device, backend, top_k=top_k)


class Embedder(ModelFunction):
    """Features: `array<float>`, of unit length if asked, by default as the model says."""

    def __init__(
        self,
        model: Model,
        normalize: bool | None = None,
        *,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
    ) -> None:
        super().__init__(model, "features", batch_size, device, backend, normalize=normalize)
