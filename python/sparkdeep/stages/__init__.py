"""ML Pipeline stages. Each transformer has the same full name, params and saved form in Scala."""

from sparkdeep.stages.featurizers import DeepImageFeaturizer, DeepTextFeaturizer
from sparkdeep.stages.keras_estimator import KerasImageEstimator
from sparkdeep.stages.predictor import DeepImagePredictor
from sparkdeep.stages.tensor_transformer import TensorTransformer

__all__ = [
    "DeepImageFeaturizer",
    "DeepImagePredictor",
    "DeepTextFeaturizer",
    "KerasImageEstimator",
    "TensorTransformer",
]
