"""Finds photos that are copies of each other, even if resized, cropped a little or saved again.

python examples/near_duplicates.py PHOTOS
"""

import sys

from pyspark.ml.feature import BucketedRandomProjectionLSH
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

import sparkdeep

# Between vectors of unit length, where unrelated photos are about 1.4 apart.
NEAR = 0.45


def main(folder: str) -> None:
    embed = sparkdeep.Embedder("DINOv2", normalize=True)
    embedded = sparkdeep.read_images(folder).select("path", embed("content").alias("values"))
    readable = embedded.where(F.col("values").isNotNull())
    photos = readable.select("path", array_to_vector(F.col("values")).alias("vector")).cache()

    # A random projection of a unit vector in 384 dimensions has a spread of 0.05.
    hashing = BucketedRandomProjectionLSH(
        inputCol="vector", outputCol="buckets", bucketLength=0.04, numHashTables=6, seed=1
    )
    pairs = hashing.fit(photos).approxSimilarityJoin(photos, photos, NEAR, "distance")
    paths = F.col("datasetA.path"), F.col("datasetB.path")
    found = pairs.where(paths[0] < paths[1]).select(*paths, "distance").orderBy("distance")
    for first, second, distance in found.toLocalIterator():
        print(f"{distance:.2f}  {first}  {second}")


if __name__ == "__main__":
    main(sys.argv[1])
