"""Watches resident memory over 50 jobs that take turns with five models, of which four stay loaded.

python benchmarks/soak.py PHOTOS
"""

import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import inputs
import measuring
import sparkdeep
from local_spark import start_spark

JOBS = 50
PHOTOS = 4000  # For each of the 25 whole jobs.
OTHERS = ("ResNet18", "ResNet50", "InceptionV3", "DINOv2")


def ended_early(table: DataFrame, y: Any, how: int) -> None:
    """By a limit, an error or a cancel."""
    results = table.select(y.alias("y"))
    if how == 0:
        assert len(results.where("y[0] IS NOT NULL").take(3)) == 3
        return
    cancel = threading.Timer(2, table.sparkSession.sparkContext.cancelAllJobs)
    if how == 1:
        results = results.select(F.assert_true(F.size("y") == 0))
    else:
        cancel.start()
    with suppress(Exception):
        results.write.format("noop").mode("overwrite").save()
        raise SystemExit("A job that should have failed did not.")


def main() -> None:
    parser = measuring.parser_for(__doc__, ["jvm", "python"])
    parser.add_argument("photos", type=Path, help="a folder of JPEGs of about ImageNet's size")
    args = parser.parse_args()
    rows = int(PHOTOS * args.scale)
    with tempfile.TemporaryDirectory() as work:
        folder = inputs.distinct(args.photos, rows, Path(work, "photos"))
        for backend in args.cases:
            spark = start_spark()
            spark.sparkContext.setLogLevel("OFF")
            table = sparkdeep.read_images(folder)
            print(f"{backend}: {rows * JOBS // 2:,} photos. MB after each tenth job:", end="")
            for turn in range(JOBS // 2):
                other = sparkdeep.Embedder(OTHERS[turn % len(OTHERS)], backend=backend)
                ended_early(table, other("content"), turn % 3)
                labels = sparkdeep.Classifier("MobileNetV3", backend=backend)("content")
                assert table.select(F.count(labels)).collect()[0][0] == rows
                if turn % 5 == 4:
                    print(f" {measuring.resident_megabytes():,}", end="", flush=True)
            print()
            spark.stop()


if __name__ == "__main__":
    main()
