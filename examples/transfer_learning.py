"""Trains a classifier of tulips and daisies on a pretrained network's features.

    python examples/transfer_learning.py FLOWERS

FLOWERS holds the folders `tulips` and `daisy`, as TensorFlow's flower_photos does. This uses the
names that sparkdl had; `docs/transfer-learning.md` shows the shorter way.
"""

import sys

from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F

from sparkdeep import DeepImageFeaturizer, DeepImagePredictor, ImageSchema
from sparkdeep.image import imageIO


def main(flowers: str) -> None:
    tulips = ImageSchema.readImages(f"{flowers}/tulips").withColumn("label", F.lit(1))
    daisies = imageIO.readImagesWithCustomFn(f"{flowers}/daisy", decode_f=imageIO.PIL_decode)
    daisies = daisies.withColumn("label", F.lit(0))
    halves = zip(
        *(photos.randomSplit([0.6, 0.4], seed=1) for photos in (tulips, daisies)), strict=True
    )
    train, test = (first.unionAll(second).repartition(100) for first, second in halves)

    featurizer = DeepImageFeaturizer(
        inputCol="image", outputCol="features", modelName="InceptionV3"
    )
    regression = LogisticRegression(maxIter=10, regParam=0.05, elasticNetParam=0.3)
    tested = Pipeline(stages=[featurizer, regression]).fit(train).transform(test)
    accuracy = MulticlassClassificationEvaluator(metricName="accuracy").evaluate(tested)
    print(f"Accuracy on the held-out photos: {accuracy:.3f}")

    print("The photos that it gets most wrong:")
    tulip = vector_to_array(F.col("probability"))[1].alias("p(tulip)")
    doubts = tested.select("image.origin", "label", tulip)
    doubts.orderBy(F.abs(F.col("p(tulip)") - F.col("label")).desc()).show(5, truncate=False)

    print("What the network calls them, with no training:")
    predictor = DeepImagePredictor(
        inputCol="image",
        outputCol="classes",
        modelName="InceptionV3",
        decodePredictions=True,
        topK=10,
    )
    named = predictor.transform(daisies)
    named.select("image.origin", F.col("classes")[0].alias("best")).show(5, truncate=False)


if __name__ == "__main__":
    main(sys.argv[1])
