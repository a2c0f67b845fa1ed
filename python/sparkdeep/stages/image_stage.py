"""What the image stages share."""

from typing import Any, Self

from pyspark.ml import Transformer
from pyspark.ml.param.shared import HasInputCol, HasOutputCol
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdeep.backends.models import Model, resolve
from sparkdeep.models.store import StoredModel
from sparkdeep.predictors import ModelFunction
from sparkdeep.stages.params import at_least, model_name, one_of, param
from sparkdeep.stages.persistence import StageReader, StageWriter

_RESULT = "_sparkdeep_result"
_ONE_PIXEL = {"height": 1, "width": 1, "nChannels": 1, "data": b"\0"}
_widths: dict[tuple[str, str], int] = {}


class ImageStage(Transformer, HasInputCol, HasOutputCol, MLReadable[Any], MLWritable):
    """Adds `outputCol`, and `errorCol` if it is set. The constructor takes any param by name."""

    modelName = param("modelName", "a catalog name or a model folder", model_name)
    handleInvalid = param(
        "handleInvalid",
        "for a null or unreadable image: error, skip (drop the row) or keep (give a null)",
        one_of("error", "skip", "keep"),
    )
    errorCol = param("errorCol", "a column for why an image could not be read")
    batchSize = param("batchSize", "the most images in one run; 0 to have it chosen", at_least(0))
    device = param(
        "device",
        "auto (a GPU only where Spark assigned one), cpu or gpu",
        one_of("auto", "cpu", "gpu"),
    )
    backend = param("backend", "auto, jvm or python", one_of("auto", "jvm", "python"))

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(batchSize=0, device="auto", backend="auto")
        # What each name stood for when first used: a fitted pipeline must keep its features.
        # Copies share it.
        self._models: dict[str, StoredModel] = {}
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        known = [each.name for each in self.params]
        for name in params.keys() - known:
            raise TypeError(
                f"{type(self).__name__} has no param '{name}', only: {', '.join(known)}."
            )
        if "modelName" in params:
            self._models = {}
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def setInputCol(self, value: str) -> Self:
        return self.setParams(inputCol=value)

    def setOutputCol(self, value: str) -> Self:
        return self.setParams(outputCol=value)

    def setModelName(self, value: Model) -> Self:
        return self.setParams(modelName=value)

    def setHandleInvalid(self, value: str) -> Self:
        return self.setParams(handleInvalid=value)

    def setErrorCol(self, value: str) -> Self:
        return self.setParams(errorCol=value)

    def setBatchSize(self, value: int) -> Self:
        return self.setParams(batchSize=value)

    def setDevice(self, value: str) -> Self:
        return self.setParams(device=value)

    def setBackend(self, value: str) -> Self:
        return self.setParams(backend=value)

    def getModelName(self) -> str:
        return str(self.getOrDefault(self.modelName))

    def getHandleInvalid(self) -> str:
        return str(self.getOrDefault(self.handleInvalid))

    def getErrorCol(self) -> str:
        return str(self.getOrDefault(self.errorCol))

    def getBatchSize(self) -> int:
        return int(self.getOrDefault(self.batchSize))

    def getDevice(self) -> str:
        return str(self.getOrDefault(self.device))

    def getBackend(self) -> str:
        return str(self.getOrDefault(self.backend))

    def write(self) -> MLWriter:
        return StageWriter(self)

    @classmethod
    def read(cls) -> MLReader[Any]:
        return StageReader(cls)

    def _output(self) -> str:
        """The predictor output that this stage uses."""
        raise NotImplementedError

    def _options(self, spark: SparkSession) -> dict[str, Any]:
        raise NotImplementedError

    def _convert(self, value: Column) -> Column:
        from pyspark.ml.functions import array_to_vector

        return array_to_vector(value)

    def _metadata(self) -> dict[str, Any]:
        """The Vector's size. A graph need not state it, so this runs the model on one pixel."""
        key = self._model().id, self._output()
        if key not in _widths:
            probe = ModelFunction(self._model(), self._output(), None, "cpu", self.getBackend())
            _widths[key] = len(probe.predict([_ONE_PIXEL])[0])
        return {"ml_attr": {"num_attrs": _widths[key]}}

    def _model(self) -> StoredModel:
        name = self.getModelName()
        return self._models.get(name) or self._models.setdefault(name, resolve(name))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._check(dataset.columns)
        predict = ModelFunction(
            self._model(),
            [self._output(), "error"],
            self.getBatchSize() or None,
            self.getDevice(),
            self.getBackend(),
            **self._options(dataset.sparkSession),
        )
        result = predict(self.getInputCol())
        if predict.backend == "python":
            # Spark copies a Python UDF into filters on its result, but never through a generator.
            result = F.explode(F.array(result))
        rows = dataset.select("*", result.alias(_RESULT))
        value, error = F.col(_RESULT)[self._output()], F.col(_RESULT)["error"]
        if self.getHandleInvalid() == "skip":
            # Not `isNotNull`, which Spark tests last: a later filter on a prediction would meet it.
            rows = rows.where(F.size(value) > 0)
        elif self.getHandleInvalid() == "error":
            value = F.when(
                value.isNull(), F.raise_error(self._complaint(dataset, error))
            ).otherwise(value)
        output = F.when(value.isNotNull(), self._convert(value))
        added = [output.alias(self.getOutputCol(), metadata=self._metadata())]
        if self.isSet(self.errorCol):
            added.append(error.alias(self.getErrorCol()))
        return rows.select("*", *added).drop(_RESULT)

    def _check(self, columns: list[str]) -> None:
        for needed in (self.inputCol, self.modelName):
            if not self.isSet(needed):
                raise ValueError(f"Set {needed.name} on {self.uid}.")
        taken = [column.lower() for column in columns]
        for name in map(self.getOrDefault, filter(self.isDefined, (self.outputCol, self.errorCol))):
            if name.lower() in taken:
                raise ValueError(f"The column {name} already exists.")
            taken.append(name.lower())

    def _complaint(self, dataset: DataFrame, error: Column) -> Column:
        image = dataset.select(self.getInputCol()).schema[0].dataType
        names = [F.col("path")] if ("path", "string") in dataset.dtypes else []
        if isinstance(image, T.StructType) and "origin" in image.names:
            names.insert(0, F.col(self.getInputCol())["origin"])
        return F.concat(
            F.lit(f"{self.uid} cannot read "),
            F.coalesce(*names, F.lit("an image")),
            F.lit(": "),
            F.coalesce(error, F.lit("it is null")),
            F.lit(". Set handleInvalid to skip or keep to go on without it."),
        )
