"""Models as functions of a column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from numbers import Real
from typing import Any

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from sparkdeep.backends.driver import choice
from sparkdeep.backends.driver.models import Model, resolve, resolve_described
from sparkdeep.backends.session import active_session, prepare_workers, session
from sparkdeep.backends.shipping.functions import ModelRowFunction
from sparkdeep.backends.shipping.model import ShippedModel
from sparkdeep.backends.worker.udfs import on_pairs
from sparkdeep.decoders.objects import DEFAULT_THRESHOLD
from sparkdeep.errors import BackendError, InputError, ModelError
from sparkdeep.inference import Inference
from sparkdeep.models.constants import constant, words
from sparkdeep.models.description import DESCRIPTION
from sparkdeep.models.store import StoredModel

_DEFAULT_TOP_K = constant("classes.top_k")
_MOST_OBJECTS = constant("objects.top_k")
_MAX_INT = 2**31 - 1

Pairs = Iterable[tuple[Any, Any]]
Columns = Column | str | list[Any] | tuple[Any, ...]


def _count(option: str, value: Any) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"{option} must be a whole number, 1 or more, not {value!r}.")
    return min(int(value), _MAX_INT)


def _threshold(value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"threshold must be a probability from 0 to 1, not {value!r}.")
    return float(value)


def with_labels(
    model: Model, labels: Iterable[str] | None, template: str | None
) -> tuple[StoredModel, dict[str, Any]]:
    """A model of images or text, and options with which it is a classifier of `labels`, if any."""
    if labels is None and template is not None:
        raise ValueError("template is the sentence that each of labels is put into. Pass labels.")
    if labels is None:
        return resolve_described(model), {}
    from sparkdeep.authoring import own_labels  # Importing onnx takes a while.

    names = own_labels.checked(labels, template)  # Before a model is downloaded.
    stored = resolve_described(model)
    if stored.describe().entailment is None:
        sentence = template or " ".join(words("labels.template"))
        return own_labels.classifier(stored, names, sentence), {}
    return stored, {
        "labels": names,
        "template": template or " ".join(words("labels.text_template")),
    }


def _prompt(name: str | None) -> dict[str, Any]:
    return {} if name is None else {"prompt": name}


class ModelFunction:
    """What all predictors share. One is an immutable description that can be pickled."""

    _takes_models_of_tensors = False

    def __init__(
        self,
        model: Model | StoredModel,
        outputs: str | Sequence[str] | None,
        batch_size: int | None,
        device: str,
        backend: str,
        cache_bytes: int = 0,
        **options: Any,
    ) -> None:
        """`options` are for the encoder and the decoders."""
        choice.check_name(backend)
        if device not in ("auto", "cpu", "gpu"):
            raise ValueError(f"device must be 'auto', 'cpu' or 'gpu', not {device!r}.")
        size = None if batch_size is None else _count("batch_size", batch_size)
        stored = (resolve if self._takes_models_of_tensors else resolve_described)(model)
        if stored.describe().input == "tensor" and not self._takes_models_of_tensors:
            raise ModelError(
                f"{stored.name} takes tensors, so only Predictor can run it. For images it needs "
                f"a {DESCRIPTION} that gives the input size, resize rule, mean and std, which are "
                "never guessed: `sparkdeep convert` writes one, and knows YOLO's exports."
            )
        inference = Inference(stored, outputs, options)
        self._function = ModelRowFunction.of(
            ShippedModel(stored), inference, size, device, cache_bytes
        )
        self._backend = backend

    def __call__(self, /, *columns: Columns, **named: Columns) -> Column:
        """The result for a column, or its name, for each of the model's inputs.

        An input of tensors also takes a scalar column for each of its values, in a list or not.
        """
        function = self._function
        given = function.in_order(columns, named) if named else list(columns)
        for argument, value in zip(function.arguments, given, strict=False):
            width = argument.scalars.width if argument.scalars else 1
            is_own = len(given) == len(function.arguments)
            if is_own and isinstance(value, list | tuple) and width not in (-1, len(value)):
                raise InputError(f"{argument.expected}, or {width} of scalars, not {len(value)}.")
        flat = [c for each in given for c in (each if isinstance(each, list | tuple) else [each])]
        function.rules_for(len(flat))
        backend = choice.choose(self._backend, session(), function)
        return backend.call(function, *(F.col(c) if isinstance(c, str) else c for c in flat))

    @property
    def backend(self) -> str:
        """`"jvm"` or `"python"`: where this runs, given the session that is active now."""
        if self._backend != "auto":
            return self._backend
        return choice.choose("auto", active_session(), self._function).name

    def register(self, name: str, spark: SparkSession | None = None) -> None:
        """Make this a SQL function of `spark`, by default the active session."""
        spark = spark or session()
        choice.choose(self._backend, spark, self._function).register(self._function, name, spark)

    @property
    def partition_function(self) -> Callable[[Pairs], Iterator[tuple[Any, Any]]]:
        """For `rdd.mapPartitions`: maps `(key, input)` to `(key, result)`."""
        if self._backend == "jvm":
            raise BackendError(
                'A Python RDD runs in Python. Leave out backend="jvm", or use a DataFrame.'
            )
        prepare_workers()
        return partial(on_pairs, self._function)

    def predict(self, items: Iterable[Any]) -> list[Any]:
        """The results for a local list, as `collect` gives them, with no Spark job.

        An item for several inputs is a tuple, a `Row` or a dict.
        """
        if isinstance(items, bytes | bytearray | str):
            raise TypeError("predict takes a list of inputs. Put a single one in a list.")
        backend = choice.choose(self._backend, active_session(), self._function, "driver")
        return list(backend.predict(self._function, items))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._function.name!r})"


class Predictor(ModelFunction):
    """Any of a model's outputs, in one pass.

    A name in `outputs` gives that value, a list a struct, and `None` the only output or else a
    struct of all. Those of an image or text model are `labels`, `scores`, `features` and `error`,
    with `objects` for a detector, `relevance` for a reranker and `spans` for a tagger. One of text
    also has `truncated`. `top_k` is by default 5 classes, or 100 objects.
    An image that cannot be read gives a null, unless `error` is among the outputs to say why.
    With `nulls="nan"`, a model of tensors gets NaN for a null among its floating-point values.
    """

    _takes_models_of_tensors = True

    def __init__(
        self,
        model: Model | StoredModel,
        outputs: str | Sequence[str] | None = None,
        *,
        top_k: int | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
        nulls: str = "null",
        prompt: str | None = None,
    ) -> None:
        if nulls not in ("null", "nan"):
            raise ValueError(f"nulls must be 'null' or 'nan', not {nulls!r}.")
        options: dict[str, Any] = {"nulls": nulls, "threshold": _threshold(threshold)}
        options |= {} if top_k is None else {"top_k": _count("top_k", top_k)}
        options |= _prompt(prompt)
        super().__init__(model, outputs, batch_size, device, backend, **options)


class Classifier(ModelFunction):
    """The `top_k` likeliest classes: `array<struct<index, label, probability>>`, best first.

    With `labels`, those are the classes, and the model is one of both images and text, or for text
    an entailment model. Each is put into `template` in place of `{}`.
    """

    def __init__(
        self,
        model: Model,
        top_k: int = _DEFAULT_TOP_K,
        *,
        labels: Iterable[str] | None = None,
        template: str | None = None,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
    ) -> None:
        if isinstance(top_k, list | tuple):
            raise TypeError("The second argument is top_k. Give your classes as labels=[...].")
        top_k, (stored, options) = _count("top_k", top_k), with_labels(model, labels, template)
        super().__init__(stored, "labels", batch_size, device, backend, top_k=top_k, **options)


class Detector(ModelFunction):
    """The objects in a photo that are likelier than `threshold`, likeliest first:
    `array<struct<index, label, probability, box: struct<left, top, right, bottom>>>`.

    A box is in pixels of the upright photo, and is clipped to it.
    """

    def __init__(
        self,
        model: Model,
        threshold: float = DEFAULT_THRESHOLD,
        top_k: int = _MOST_OBJECTS,
        *,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
    ) -> None:
        options: dict[str, Any] = {
            "threshold": _threshold(threshold),
            "top_k": _count("top_k", top_k),
        }
        super().__init__(model, "objects", batch_size, device, backend, **options)


class Embedder(ModelFunction):
    """Features: `array<float>`, of unit length if asked, by default as the model says.

    `prompt` names one of the model's prompts, such as `"query"`, in place of its default one.
    """

    def __init__(
        self,
        model: Model,
        normalize: bool | None = None,
        *,
        prompt: str | None = None,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
    ) -> None:
        if isinstance(normalize, str):
            raise TypeError(f"The second argument is normalize. Write prompt={normalize!r}.")
        options = _prompt(prompt) | ({} if normalize is None else {"normalize": bool(normalize)})
        super().__init__(model, "features", batch_size, device, backend, **options)


class Reranker(ModelFunction):
    """How well a text answers a query, as a float. It takes the columns `query` and `text`."""

    def __init__(
        self,
        model: Model,
        *,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
    ) -> None:
        super().__init__(model, "relevance", batch_size, device, backend)


class Tagger(ModelFunction):
    """The names or other spans in a whole text, in order:
    `array<struct<label, text, start, end, probability>>`, with places in code points."""

    def __init__(
        self,
        model: Model,
        *,
        batch_size: int | None = None,
        device: str = "auto",
        backend: str = "auto",
    ) -> None:
        super().__init__(model, "spans", batch_size, device, backend)
