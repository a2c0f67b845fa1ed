"""Searches a folder of photos by sentences, and writes a page of the best matches for each.

python examples/search_photos.py PHOTOS found.html "a dog on a beach" "a birthday cake"
"""

import sys

import sparkdeep


def main(folder: str, page: str, *sentences: str) -> None:
    embed = sparkdeep.Embedder("SigLIP")
    photos = sparkdeep.read_images(folder).select("path", embed("content").alias("vector"))
    asked = photos.sparkSession.createDataFrame([(each,) for each in sentences], "text string")
    found = sparkdeep.nearest(
        asked.withColumn("vector", embed("text")), photos, "vector", "vector", 5
    )

    for text, score, path in found.select("query.text", "score", "match.path").collect():
        print(f"{text}  {score:.3f}  {path}")
    sparkdeep.show(found).save(page)


if __name__ == "__main__":
    main(*sys.argv[1:])
