"""The param `modelName`, and the files that it stands for."""

from typing import Any

from typing_extensions import Self

from sparkdeep.backends.driver.models import Model, resolve
from sparkdeep.models.store import StoredModel
from sparkdeep.stages.params import NamedParams, model_name, param


class HasModel(NamedParams):
    modelName = param("modelName", "a catalog name, a model folder or an ONNX file", model_name)

    def __init__(self) -> None:
        super().__init__()
        # What each name stood for when first used: a fitted pipeline must keep its features.
        # Copies share it.
        self._models: dict[str, StoredModel] = {}

    def setParams(self, **params: Any) -> Self:
        if "modelName" in params:
            self._models = {}
        return super().setParams(**params)

    def setModelName(self, value: Model) -> Self:
        return self.setParams(modelName=value)

    def getModelName(self) -> str:
        return str(self.getOrDefault(self.modelName))

    def _resolve(self, name: str) -> StoredModel:
        return resolve(name)

    def _model(self) -> StoredModel:
        self._need(self.modelName)
        name = self.getModelName()
        return self._models.get(name) or self._models.setdefault(name, self._resolve(name))
