"""Times ResNet-50 through each interface as a whole process, Spark's start included.

python benchmarks/interfaces.py PHOTOS   (after `make test-scala`, which builds the Scala example)
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
import sparkdeep
from sparkdeep.backends.jars import jars

BIN = Path(sys.executable).parent
EXAMPLE = Path(__file__).parent.parent.resolve() / "examples/scala/target/scala-2.13"
START = "import sparkdeep; photos = sparkdeep.read_images('photos'); f = sparkdeep.Classifier"


def commands() -> dict[str, list[object]]:
    def python(code: str) -> list[object]:
        return [sys.executable, "-c", START + code]

    write = "photos.select('path', f('content').alias('y')).write.parquet('out')"
    pairs = "photos.select('path', 'content').rdd.mapPartitions(f.partition_function)"
    return {
        "Python, JVM backend": python(f"('ResNet50', backend='jvm'); {write}"),
        "Python, Python backend": python(f"('ResNet50', backend='python'); {write}"),
        "Python RDD": python(f"('ResNet50'); {pairs}.saveAsTextFile('out')"),
        "Scala RDD (the example)": [
            *(BIN / "spark-submit", "--jars", ",".join(map(str, jars("2.13")))),
            *("--class", "ClassifyPhotos", next(EXAMPLE.glob("examples_*.jar")), "photos", "out"),
        ],
        "sparkdeep classify": [BIN / "sparkdeep", "classify", "photos", "-o", "out.parquet"],
    }


def main(photos: str) -> None:
    sparkdeep.fetch("ResNet50")
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for name, command in commands().items():
        print(f"{name:26}", end="")
        for count in (10, 400):
            with tempfile.TemporaryDirectory() as work:
                inputs.distinct(Path(photos), count, Path(work, "photos"))
                start = time.perf_counter()
                arguments = [str(part) for part in command]
                subprocess.run(arguments, cwd=work, env=env, check=True, capture_output=True)
                print(f"{count:6} photos {time.perf_counter() - start:5.1f} s", end="")
        print(flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
