"""A stage that runs a model, and is saved with its files."""

from collections.abc import Iterable
from typing import Any

from pyspark.ml import Transformer
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from typing_extensions import Self

from sparkdeep.predictors import ModelFunction
from sparkdeep.stages.has_model import HasModel
from sparkdeep.stages.params import at_least, one_of, param
from sparkdeep.stages.persistence import StageReader, StageWriter

RESULT = "_sparkdeep_result"


class ModelStage(Transformer, HasModel, MLReadable[Any], MLWritable):
    """The constructor takes any param by name."""

    batchSize = param("batchSize", "the most rows in one run; 0 to have it chosen", at_least(0))
    device = param(
        "device",
        "auto (a GPU only where Spark assigned one), cpu or gpu",
        one_of("auto", "cpu", "gpu"),
    )
    backend = param("backend", "auto, jvm or python", one_of("auto", "jvm", "python"))

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(batchSize=0, device="auto", backend="auto")
        self.setParams(**params)

    def setBatchSize(self, value: int) -> Self:
        return self.setParams(batchSize=value)

    def setDevice(self, value: str) -> Self:
        return self.setParams(device=value)

    def setBackend(self, value: str) -> Self:
        return self.setParams(backend=value)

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


def check_new(dataset: DataFrame, names: Iterable[str]) -> None:
    taken = [column.lower() for column in dataset.columns]
    for name in names:
        if name.lower() in taken:
            raise ValueError(f"The column {name} already exists.")
        taken.append(name.lower())


def with_result(dataset: DataFrame, predict: ModelFunction, result: Column) -> DataFrame:
    """Adds `result`, a call of `predict`, as the column `RESULT`, to be computed once a row."""
    if predict.backend == "python":
        # Spark copies no filter through a generator, and so does not copy the UDF either.
        result = F.explode(F.array(result))
    return dataset.select("*", result.alias(RESULT))
