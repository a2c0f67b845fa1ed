"""What the image and text stages share."""

from typing import Any

from pyspark.ml.param.shared import HasInputCol, HasOutputCol
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from typing_extensions import Self

from sparkdeep.backends.driver.models import resolve_described
from sparkdeep.encoders.image import IMAGE
from sparkdeep.encoders.tokens import TEXT
from sparkdeep.errors import InputError, ModelError
from sparkdeep.models.store import StoredModel
from sparkdeep.predictors import ModelFunction
from sparkdeep.stages.model_stage import RESULT, ModelStage, check_new, with_result
from sparkdeep.stages.params import one_of, param

_ARGUMENTS = {"image": IMAGE, "text": TEXT}
_PROBES = {"image": {"height": 1, "width": 1, "nChannels": 1, "data": b"\0"}, "text": "a"}
_widths: dict[tuple[str, str], int] = {}


class ContentStage(ModelStage, HasInputCol, HasOutputCol):
    """Adds `outputCol`, and `errorCol` if it is set."""

    _takes = "image"

    handleInvalid = param(
        "handleInvalid",
        "for a null or unreadable input: error, skip (drop the row) or keep (give a null)",
        one_of("error", "skip", "keep"),
    )
    errorCol = param("errorCol", "a column for why an input could not be read")

    def setInputCol(self, value: str) -> Self:
        return self.setParams(inputCol=value)

    def setOutputCol(self, value: str) -> Self:
        return self.setParams(outputCol=value)

    def setHandleInvalid(self, value: str) -> Self:
        return self.setParams(handleInvalid=value)

    def setErrorCol(self, value: str) -> Self:
        return self.setParams(errorCol=value)

    def getHandleInvalid(self) -> str:
        return str(self.getOrDefault(self.handleInvalid))

    def getErrorCol(self) -> str:
        return str(self.getOrDefault(self.errorCol))

    def _output(self) -> str:
        """The predictor output that this stage uses."""
        raise NotImplementedError

    def _options(self, spark: SparkSession) -> dict[str, Any]:
        raise NotImplementedError

    def _convert(self, value: Column) -> Column:
        from pyspark.ml.functions import array_to_vector

        return array_to_vector(value)

    def _more(self, value: Column) -> list[tuple[str, Column]]:
        return []

    def _metadata(self) -> dict[str, Any]:
        """The Vector's size. A graph need not state it, so this runs it on a pixel or letter."""
        key = self._model().id, self._output()
        if key not in _widths:
            probe = ModelFunction(self._model(), self._output(), None, "cpu", self.getBackend())
            _widths[key] = len(probe.predict([_PROBES[self._takes]])[0])
        return {"ml_attr": {"num_attrs": _widths[key]}}

    def _resolve(self, name: str) -> StoredModel:
        return resolve_described(name)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._need(self.inputCol)
        description = self._model().describe()
        if description.input not in (self._takes, "tensor") and description.text is None:
            raise ModelError(f"{self.uid} takes {self._takes}s, but {self._model().name} does not.")
        has = dataset.select(self.getInputCol()).dtypes[0][1]
        if (
            description.input == "image"
            and description.text
            and _ARGUMENTS[self._takes].refusal(has)
        ):
            raise InputError(f"{self.uid} takes {self._takes}s, but {self.getInputCol()} is {has}.")
        predict = ModelFunction(
            self._model(),
            [self._output(), "error"],
            self.getBatchSize() or None,
            self.getDevice(),
            self.getBackend(),
            **self._options(dataset.sparkSession),
        )
        rows = with_result(dataset, predict, predict(self.getInputCol()))
        value, error = F.col(RESULT)[self._output()], F.col(RESULT)["error"]
        if self.getHandleInvalid() == "skip":
            # Not `isNotNull`, which Spark tests last: a later filter on a prediction would meet it.
            rows = rows.where(F.size(value) > 0)
        elif self.getHandleInvalid() == "error":
            value = F.when(
                value.isNull(), F.raise_error(self._complaint(dataset, error))
            ).otherwise(value)
        output = F.when(value.isNotNull(), self._convert(value))
        added = [output.alias(self.getOutputCol(), metadata=self._metadata())]
        more = self._more(value)
        if self.isSet(self.errorCol):
            more.append((self.getErrorCol(), error))
        check_new(dataset, [self.getOutputCol(), *(name for name, _ in more)])
        return rows.select("*", *added, *(column.alias(name) for name, column in more)).drop(RESULT)

    def _complaint(self, dataset: DataFrame, error: Column) -> Column:
        image = dataset.select(self.getInputCol()).schema[0].dataType
        names = [F.col("path")] if ("path", "string") in dataset.dtypes else []
        if isinstance(image, T.StructType) and "origin" in image.names:
            names.insert(0, F.col(self.getInputCol())["origin"])
        return F.concat(
            F.lit(f"{self.uid} cannot read "),
            F.coalesce(*names, F.lit("a text" if self._takes == "text" else "an image")),
            F.lit(": "),
            F.coalesce(error, F.lit("it is null")),
            F.lit(". Set handleInvalid to skip or keep to go on without it."),
        )
