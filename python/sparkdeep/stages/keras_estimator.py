"""`KerasImageEstimator`."""

import json
import math
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from pyspark import StorageLevel
from pyspark.ml import Estimator
from pyspark.ml.param.shared import HasInputCol, HasLabelCol, HasOutputCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from typing_extensions import Self

from sparkdeep.authoring import extras
from sparkdeep.backends.session import prepare_workers
from sparkdeep.backends.shipping.lent_files import LentFiles, lend
from sparkdeep.errors import InputError, ModelError
from sparkdeep.models import store
from sparkdeep.stages.model_stage import check_new
from sparkdeep.stages.params import NamedParams, json_value, one_of, param
from sparkdeep.stages.predictor import DeepImagePredictor

MAX_PIXEL_BYTES = 2 << 30


class KerasImageEstimator(
    Estimator[DeepImagePredictor],
    NamedParams,
    HasInputCol,
    HasOutputCol,
    HasLabelCol,
    DefaultParamsReadable[Any],
    DefaultParamsWritable,
):
    """Trains a Keras network on images, each setting in a Spark task of its own.

    Every task holds all the training images, resized, so those may take at most 2 GiB.
    """

    modelFile = param("modelFile", "a .keras or .h5 file on the driver", os.fspath)
    preprocessing = param("preprocessing", "as for convert: a dict, or a Keras mode", json_value)
    kerasOptimizer = param("kerasOptimizer", "an optimizer's name, or its config", json_value)
    kerasLoss = param("kerasLoss", "the name of a loss")
    kerasFitParams = param("kerasFitParams", "arguments of fit, such as epochs", json_value)
    predictionCol = DeepImagePredictor.predictionCol
    handleInvalid = param(
        "handleInvalid",
        "for a null or unreadable image or a null label: error, or skip (drop the row)",
        one_of("error", "skip"),
    )

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(kerasOptimizer="adam", kerasFitParams={}, handleInvalid="error")
        self.setParams(**params)

    def setInputCol(self, value: str) -> Self:
        return self.setParams(inputCol=value)

    def setOutputCol(self, value: str) -> Self:
        return self.setParams(outputCol=value)

    def setLabelCol(self, value: str) -> Self:
        return self.setParams(labelCol=value)

    def _fit(self, dataset: DataFrame) -> DeepImagePredictor:
        return next(self.fitMultiple(dataset, [{}]))[1]

    def fitMultiple(
        self, dataset: DataFrame, paramMaps: Sequence[Any]
    ) -> Iterator[tuple[int, DeepImagePredictor]]:
        """Trains all the settings in one job."""
        from sparkdeep.stages import keras_training

        settings = [self.copy(values) for values in paramMaps]
        if not settings:
            return iter(())
        prepare_workers()
        made: dict[str, Any] = {}
        with ExitStack() as this_fit:
            tasks = [setting._task(dataset, made, this_fit) for setting in settings]
            files = (
                dataset.sparkSession.range(0, len(tasks), 1, len(tasks))
                .mapInArrow(partial(keras_training.train, tasks), keras_training.FILES)
                .persist(StorageLevel.DISK_ONLY)
            )
            this_fit.callback(files.unpersist)
            files.write.format("noop").mode("overwrite").save()
            models = keras_training.receive(files.toLocalIterator())
        return enumerate([s._predictor(model) for s, model in zip(settings, models, strict=True)])

    def _task(self, dataset: DataFrame, made: dict[str, Any], this_fit: ExitStack) -> Any:
        """`made` holds the networks and training data that settings share during `this_fit`."""
        from sparkdeep.stages import keras_training

        self._need(self.inputCol, self.modelFile, self.preprocessing, self.kerasLoss)
        columns = (self.outputCol, self.predictionCol)
        check_new(dataset, map(self.getOrDefault, filter(self.isDefined, columns)))
        value = {each.name: item for each, item in self.extractParamMap().items()}
        network_key = json.dumps([value["modelFile"], value["preprocessing"]])
        if network_key not in made:
            file = Path(value["modelFile"])
            made[network_key] = _network(file, value["preprocessing"], this_fit)
        network, steps = made[network_key]
        data_key = json.dumps([steps, *map(value.get, ("inputCol", "labelCol", "handleInvalid"))])
        if data_key not in made:
            rows = dataset.select(
                F.col(self.getInputCol()).alias("image"), F.col(self.getLabelCol()).alias("label")
            )
            count, each = rows.count(), math.prod(steps["input_size"])
            if count * each > MAX_PIXEL_BYTES:
                raise InputError(
                    f"{self.uid} can train on {MAX_PIXEL_BYTES // each:,} images of this size "
                    f"(2 GiB of pixels), but got {count:,}. Sample them, or use "
                    "DeepImageFeaturizer, which has no limit."
                )
            gather = partial(keras_training.collect, rows, steps, value["handleInvalid"] == "skip")
            made[data_key] = this_fit.enter_context(lend(gather))
        return keras_training.Task(
            *(network, made[data_key], steps),
            *(value["kerasOptimizer"], value["kerasLoss"], value["kerasFitParams"]),
        )

    def _predictor(self, model: store.StoredModel) -> DeepImagePredictor:
        shared = ("inputCol", "outputCol", "predictionCol")
        values = {name: self.getOrDefault(name) for name in shared if self.isDefined(name)}
        return DeepImagePredictor(modelName=model.folder, **values)


def _network(
    file: Path, preprocessing: Any, this_fit: ExitStack
) -> tuple[LentFiles, dict[str, Any]]:
    """The file, for tasks to read, and its preprocessing with every default filled in."""
    from sparkdeep.authoring.describe import image_steps

    if not file.is_file():
        raise ModelError(f"There is no Keras file at {file}.")
    shape = extras.load("from_tensorflow").load_keras(file).inputs[0].shape
    steps = image_steps(preprocessing, [size or -1 for size in shape[1:]])
    copy = lend(lambda folder: shutil.copyfile(file, folder / f"net{file.suffix}"))
    return this_fit.enter_context(copy), steps
