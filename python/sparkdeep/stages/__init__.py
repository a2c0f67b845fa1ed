"""ML Pipeline stages. Each has the same full name, params and saved form in Scala."""

from sparkdeep.stages.featurizer import DeepImageFeaturizer
from sparkdeep.stages.predictor import DeepImagePredictor

__all__ = ["DeepImageFeaturizer", "DeepImagePredictor"]
