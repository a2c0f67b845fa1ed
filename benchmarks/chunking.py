"""Times `chunk_text` on one text of 10 MB and one of 100 MB, on Spark's default heap.

python benchmarks/chunking.py
"""

import tempfile
import time
from pathlib import Path

from pyspark.sql import functions as F

import inputs
import sparkdeep
from local_spark import start_spark


def main() -> None:
    spark, prose = start_spark(), "\n\n".join(inputs.paragraphs(3000)).encode("ascii", "ignore")
    with tempfile.TemporaryDirectory() as work:
        for megabytes in (1, 10, 100):  # The first warms up.
            size, file = megabytes * 10**6, Path(work, f"{megabytes}.txt")
            file.write_bytes((prose * (size // len(prose) + 1))[:size])
            for backend in ("jvm", "python"):
                chunks = F.inline(sparkdeep.chunk_text("value", "MiniLM", backend=backend))
                rows = spark.read.text(str(file), wholetext=True).select(chunks)
                start = time.perf_counter()
                ((count, length),) = rows.select(F.count("*"), F.sum(F.length("text"))).collect()
                assert length == size
                seconds = time.perf_counter() - start
                print(f"{megabytes:4} MB  {backend:8}{count:9,} chunks{seconds:8.1f} s", flush=True)


if __name__ == "__main__":
    main()
