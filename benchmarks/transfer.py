"""Times transfer learning on ResNet-50 beside the same pipeline on the tuned UDF.

python benchmarks/transfer.py LABELLED_PHOTOS   (a folder of JPEGs for each class)
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.ml import Pipeline, Transformer
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.functions import array_to_vector
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

import inputs
import measuring
import peers
import sparkdeep
from local_spark import start_spark

PHOTOS = 600


class TunedFeaturizer(Transformer):
    def __init__(self, udf: Callable[[str], Column]) -> None:
        super().__init__()
        self.udf = udf

    def _transform(self, dataset: DataFrame) -> DataFrame:
        features = array_to_vector(self.udf("content"))
        size = {"ml_attr": {"num_attrs": 2048}}
        return dataset.select("*", features.alias("features", metadata=size))


def fit(stages: list[Any], table: DataFrame) -> Any:
    model: Any = Pipeline(stages=[*stages, LogisticRegression(maxIter=10, regParam=0.05)]).fit(
        table
    )
    return model.stages[-1].coefficientMatrix.toArray()


def search(stages: list[Any], table: DataFrame) -> Any:
    regression = LogisticRegression(maxIter=10)
    validator = CrossValidator(
        estimator=Pipeline(stages=[*stages, regression]),
        estimatorParamMaps=ParamGridBuilder()
        .addGrid(regression.regParam, [0.01, 0.03, 0.1, 0.3])
        .build(),
        evaluator=MulticlassClassificationEvaluator(metricName="accuracy"),
        numFolds=3,
        foldCol="fold",
    )
    return np.array(validator.fit(table).avgMetrics)


def by_hand(work: Callable[..., Any], featurizer: Transformer, table: DataFrame) -> Any:
    features = featurizer.transform(table).drop("content").cache()
    features.count()
    try:
        return work([], features)
    finally:
        features.unpersist()


CASES = {"fit": fit, "search": search}


def main() -> None:
    parser = measuring.parser_for(__doc__, CASES)
    parser.add_argument("photos", type=Path)
    args = parser.parse_args()
    rows = int(PHOTOS * args.scale)
    start_spark()
    (entry,) = sparkdeep.list_models(name="ResNet50")
    classes = {path: path.parent.name for path in inputs.jpegs(args.photos)}
    labels = F.array(*(F.lit(sorted(set(classes.values())).index(c)) for c in classes.values()))

    with tempfile.TemporaryDirectory() as work:
        graph = Path(work, "model.onnx")
        tuned = TunedFeaturizer(
            peers.tuned_features(graph, peers.export(entry.repository, graph, features=True))
        )
        photos = sparkdeep.read_images(inputs.distinct(args.photos, rows, Path(work, "photos")))
        source = F.regexp_extract("path", r"(\d+)\.jpg$", 1).cast("int") % len(classes)
        runs = 0

        def table() -> DataFrame:
            """The same photos with other trailing bytes, so that every run starts with no hits."""
            nonlocal runs
            runs += 1
            content = F.concat("content", F.lit(bytes([runs]))).alias("content")
            return photos.select(content, labels[source].alias("label"), (source % 3).alias("fold"))

        def ours(backend: str) -> Transformer:
            return sparkdeep.DeepImageFeaturizer(
                inputCol="content", outputCol="features", modelName=entry, backend=backend
            )

        few = photos.where(source % 8 == 0).select(
            "content", (source % 5).alias("label"), (source % 3).alias("fold")
        )
        for featurizer in (tuned, ours("python")):
            fit([featurizer], few)
        search([ours("jvm")], few)

        def on_fresh(job: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
            return lambda: job(*arguments, table())

        for title in args.cases:
            task = CASES[title]
            jobs = {
                "tuned, cached by hand": on_fresh(by_hand, task, tuned),
                "sparkdeep": on_fresh(task, [ours("jvm")]),
                "Python backend": on_fresh(task, [ours("python")]),
                "tuned": on_fresh(task, [tuned]),
            }
            agree = partial(np.allclose, rtol=0, atol=5e-3)
            seconds = measuring.take_turns(measuring.chosen(jobs, args), agree, args.rounds)
            measuring.report(title, rows, seconds)


if __name__ == "__main__":
    main()
