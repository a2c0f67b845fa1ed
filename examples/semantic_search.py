"""Answers questions from a folder of text files: chunks, vectors, a search, and then a reranker.

python examples/semantic_search.py DOCUMENTS "How do I run without internet?" "Is Java needed?"
"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import sparkdeep


def as_text(content: bytes | None) -> str | None:
    try:
        return None if content is None or b"\0" in content else content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def main(folder: str, *questions: str) -> None:
    spark = SparkSession.builder.getOrCreate()
    files = sparkdeep.read_files(folder).where(F.col("path").rlike(r"(?i)\.(txt|md|rst)$"))
    documents = files.select("path", F.udf(as_text)("content").alias("body")).cache()
    for (path,) in documents.where("body IS NULL").select("path").collect():
        print(f"Left out {path}: it is not UTF-8 text, or is too large.", file=sys.stderr)

    # For questions that come later, write this once as Parquet.
    embed = sparkdeep.Embedder("MiniLM")
    chunks = documents.select("path", F.inline(sparkdeep.chunk_text("body", "MiniLM")))
    index = chunks.withColumn("vector", embed("text"))

    asked = spark.createDataFrame([(each,) for each in questions], "question string")
    found = sparkdeep.nearest(
        asked.withColumn("vector", embed("question")), index, "vector", "vector", 20
    )
    relevance = sparkdeep.Reranker("MiniLM-MSMARCO")("query.question", "match.text")
    ranked = found.select(
        "query.question", relevance.alias("relevance"), "match.path", "match.text"
    ).cache()
    for question in questions:
        print(question)
        best = ranked.where(F.col("question") == question).orderBy(F.desc("relevance")).take(3)
        for _, score, path, text in best:
            print(f"{score:7.2f}  {path}  {' '.join(text.split()):.120}")


if __name__ == "__main__":
    main(*sys.argv[1:])
