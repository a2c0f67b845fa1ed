"""`DeepImageFeaturizer` and `DeepTextFeaturizer`."""

import re
from typing import Any

from pyspark.sql import SparkSession
from typing_extensions import Self

from sparkdeep.backends.session import setting
from sparkdeep.stages.content_stage import ContentStage
from sparkdeep.stages.params import param

_CACHE_SIZE = "spark.sparkdeep.featureCacheSize"


class _Featurizer(ContentStage):
    """Executors remember features, since fitting asks for each row's more than once."""

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(handleInvalid="error")

    def _output(self) -> str:
        return "features"

    def _options(self, spark: SparkSession) -> dict[str, Any]:
        text = setting(spark, _CACHE_SIZE) or "128m"
        size = re.fullmatch(r"(\d+)([kmgt]?)b?", text.strip().lower())
        if size is None:
            raise ValueError(f"{_CACHE_SIZE} must be a size such as 512m, or 0, not {text!r}.")
        return {"cache_bytes": int(size[1]) << 10 * ("kmgt".index(size[2]) + 1 if size[2] else 0)}


class DeepImageFeaturizer(_Featurizer):
    """Adds a Vector of each image's features, for an estimator to learn from."""


class DeepTextFeaturizer(_Featurizer):
    """Adds a Vector of each text's features, for an estimator to learn from."""

    _takes = "text"

    prompt = param("prompt", "the name of one of the model's prompts, in place of its default one")

    def setPrompt(self, value: str) -> Self:
        return self.setParams(prompt=value)

    def getPrompt(self) -> str:
        return str(self.getOrDefault(self.prompt))

    def _options(self, spark: SparkSession) -> dict[str, Any]:
        prompt = {"prompt": self.getPrompt()} if self.isSet(self.prompt) else {}
        return super()._options(spark) | prompt
