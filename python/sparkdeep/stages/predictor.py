"""`DeepImagePredictor`."""

from typing import Any

from pyspark.ml.param import TypeConverters
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from typing_extensions import Self

from sparkdeep.stages.content_stage import ContentStage
from sparkdeep.stages.params import at_least, param

_WORDNET_ID = r"^n\d{8} "


class DeepImagePredictor(ContentStage):
    """Adds a Vector of each class's probability or, with `decodePredictions`, the `topK` likeliest
    as `array<struct<class, description, probability>>`."""

    topK = param("topK", "how many classes to give when decoding", at_least(1))
    decodePredictions = param(
        "decodePredictions",
        "whether to give the likeliest classes by name, not a Vector",
        TypeConverters.toBoolean,
    )
    predictionCol = param(
        "predictionCol", "a column for the likeliest class's index, for evaluators"
    )

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(handleInvalid="keep", topK=5, decodePredictions=False)

    def setTopK(self, value: int) -> Self:
        return self.setParams(topK=value)

    def setDecodePredictions(self, value: bool) -> Self:
        return self.setParams(decodePredictions=value)

    def setPredictionCol(self, value: str) -> Self:
        return self.setParams(predictionCol=value)

    def getPredictionCol(self) -> str:
        return str(self.getOrDefault(self.predictionCol))

    def getTopK(self) -> int:
        return int(self.getOrDefault(self.topK))

    def getDecodePredictions(self) -> bool:
        return bool(self.getOrDefault(self.decodePredictions))

    def _output(self) -> str:
        return "labels" if self.getDecodePredictions() else "scores"

    def _options(self, spark: SparkSession) -> dict[str, Any]:
        return {"top_k": self.getTopK()}

    def _convert(self, value: Column) -> Column:
        return (
            F.transform(value, _decode) if self.getDecodePredictions() else super()._convert(value)
        )

    def _more(self, value: Column) -> list[tuple[str, Column]]:
        if not self.isSet(self.predictionCol):
            return []
        place = F.call_function("array_position", value, F.array_max(value)) - 1
        best = value[0]["index"] if self.getDecodePredictions() else place
        return [(self.getPredictionCol(), best.cast("double"))]

    def _metadata(self) -> dict[str, Any]:
        return {} if self.getDecodePredictions() else super()._metadata()


def _decode(item: Column) -> Column:
    label = item["label"]
    name = F.when(label.rlike(_WORDNET_ID), label.substr(1, 9)).otherwise(
        item["index"].cast("string")
    )
    return F.struct(
        name.alias("class"),
        F.regexp_replace(label, _WORDNET_ID, "").alias("description"),
        item["probability"].alias("probability"),
    )
