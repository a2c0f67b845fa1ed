"""Finds the paragraphs in a folder of text files that are nearest in meaning to a question.

python examples/semantic_search.py DOCUMENTS "How do I run without internet?"
"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import sparkdeep


def main(folder: str, question: str) -> None:
    spark = SparkSession.builder.getOrCreate()
    files = spark.read.text(
        folder, wholetext=True, recursiveFileLookup=True, pathGlobFilter="*.{txt,md,rst}"
    )
    paragraphs = files.select(
        F.col("_metadata.file_name").alias("file"),
        F.explode(F.split("value", r"\r?\n\s*\n")).alias("text"),
    ).where(F.col("text").rlike(r"\S"))

    # For many questions, write this once as Parquet.
    embed = sparkdeep.Embedder("MiniLM")
    index = paragraphs.withColumn("vector", embed("text"))

    # The vectors have unit length, so their dot product is the cosine.
    (asked,) = embed.predict([question])
    products = F.zip_with("vector", F.lit(asked), lambda a, b: a * b)
    cosine = F.aggregate(products, F.lit(0.0), lambda total, each: total + each).alias("cosine")
    best = index.select(cosine, "file", "text").orderBy(F.desc("cosine")).take(3)
    for score, file, text in best:
        print(f"{score:.2f}  {file}  {' '.join(text.split()):.120}")


if __name__ == "__main__":
    main(*sys.argv[1:])
