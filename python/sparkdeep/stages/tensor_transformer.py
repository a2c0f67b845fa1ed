"""`TensorTransformer`."""

from typing import Any

from pyspark.ml.param import TypeConverters
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from typing_extensions import Self

from sparkdeep.errors import ModelError
from sparkdeep.predictors import Predictor
from sparkdeep.runtime.signature import signature_of
from sparkdeep.stages.model_stage import RESULT, ModelStage, check_new, with_result
from sparkdeep.stages.params import mapping, one_of, param


class TensorTransformer(ModelStage):
    """Runs a model of tensors on columns, and adds a column for each output that is mapped."""

    inputMapping = param(
        "inputMapping", "the model's input for each column; by default its name", mapping
    )
    outputMapping = param(
        "outputMapping", "the column for each output; by default all, by name", mapping
    )

    inputCols = param(
        "inputCols", "the columns for the model's inputs, in order", TypeConverters.toListString
    )
    nulls = param(
        "nulls", "null (a null gives a null) or nan (it is passed on as NaN)", one_of("null", "nan")
    )

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(nulls="null")

    def setInputCols(self, value: list[str]) -> Self:
        return self.setParams(inputCols=value)

    def setNulls(self, value: str) -> Self:
        return self.setParams(nulls=value)

    def getInputCols(self) -> list[str]:
        return list(self.getOrDefault(self.inputCols))

    def getNulls(self) -> str:
        return str(self.getOrDefault(self.nulls))

    def setInputMapping(self, value: dict[str, str]) -> Self:
        return self.setParams(inputMapping=value)

    def setOutputMapping(self, value: dict[str, str]) -> Self:
        return self.setParams(outputMapping=value)

    def getInputMapping(self) -> dict[str, str]:
        return dict(self.getOrDefault(self.inputMapping))

    def getOutputMapping(self) -> dict[str, str]:
        return dict(self.getOrDefault(self.outputMapping))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        model = self._model()
        if (kind := model.describe().input) != "tensor":
            raise ModelError(f"{model.name} is a model of {kind}s, not tensors.")
        signature = signature_of(model)
        inputs, outputs = (
            self.getOrDefault(names) if self.isSet(names) else {s.name: s.name for s in specs}
            for names, specs in (
                (self.inputMapping, signature.inputs),
                (self.outputMapping, signature.outputs),
            )
        )
        if len(set(inputs.values())) < len(inputs):
            raise ValueError(
                "inputMapping must name each input once. To feed one from several columns, set "
                "inputCols."
            )
        if self.isSet(self.inputCols) and self.isSet(self.inputMapping):
            raise ValueError("Set inputCols or inputMapping, not both.")
        check_new(dataset, outputs.values())
        predict = Predictor(
            model,
            list(outputs),
            batch_size=self.getBatchSize() or None,
            device=self.getDevice(),
            backend=self.getBackend(),
            nulls=self.getNulls(),
        )
        if self.isSet(self.inputCols):
            result = predict(*self.getInputCols())
        else:
            result = predict(**{name: column for column, name in inputs.items()})
        added = (F.col(RESULT)[output].alias(column) for output, column in outputs.items())
        return with_result(dataset, predict, result).select("*", *added).drop(RESULT)
