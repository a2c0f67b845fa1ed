"""Finds photos that are copies of each other, even if resized, cropped a little or saved again.

python examples/near_duplicates.py PHOTOS
"""

import sys

from pyspark.sql import functions as F

import sparkdeep

# Between vectors of unit length, where unrelated photos are about 1.4 apart.
NEAR = 0.45
MOST_COPIES = 20  # Of one photo.


def main(folder: str) -> None:
    embed = sparkdeep.Embedder("DINOv2", normalize=True)
    photos = sparkdeep.read_images(folder).select("path", embed("content").alias("vector"))
    pairs = sparkdeep.nearest(photos, photos, "vector", "vector", MOST_COPIES, "euclidean")
    paths = F.col("query.path"), F.col("match.path")
    near = pairs.where((F.col("score") < NEAR) & (paths[0] != paths[1]))
    found = near.select(F.least(*paths), F.greatest(*paths), "score").distinct().orderBy("score")
    for first, second, distance in found.toLocalIterator():
        print(f"{distance:.2f}  {first}  {second}")


if __name__ == "__main__":
    main(sys.argv[1])
