"""Times photos, texts and tensors through each interface, each in a process of its own.

python hatch_build.py benchmarks/stage && python benchmarks/interfaces.py PHOTOS
"""

import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import inputs
import measuring
import peers
import tables
from interface import MODELS
from local_spark import ENVIRONMENT
from sparkdeep import list_models
from sparkdeep.backends.jars import jars

HERE = Path(__file__).parent.resolve()
BIN = Path(sys.executable).parent
ROWS = {"photos": 2000, "texts": 1600, "tensors": 2_000_000}
FIRST_ROWS = 10
TUTORIAL = "DJL's tutorial"
EVERY_KIND = ["Python", "Python backend", "SQL", "stage", "stream", "Python RDD", "Connect"]
INTERFACES = {
    "photos": [*EVERY_KIND, "Connect, SQL", "Scala", "Scala RDD", "command", TUTORIAL],
    "texts": [*EVERY_KIND, "Connect, SQL", "Scala", "Scala RDD"],
    "tensors": [*EVERY_KIND, "Scala", "Scala RDD"],
}


def write_rows(kind: str, count: int, photos: Path, folder: Path) -> None:
    if kind == "photos":
        inputs.distinct(photos, count, folder)
    elif kind == "tensors":
        tables.write_rows(tables.CASES["mlp"], count, folder)
    else:
        folder.mkdir()
        for number, texts in enumerate(
            np.array_split(inputs.paragraphs(count), os.cpu_count() or 1)
        ):
            pq.write_table(pa.table({"x": texts}), folder / f"{number}.parquet")


def write_torchscript(file: Path) -> None:
    import torch

    model, _ = peers.timm_model(list_models(name=MODELS["photos"])[0].repository)
    with warnings.catch_warnings(action="ignore"):
        torch.jit._trace.trace(model, torch.zeros(1, 3, 224, 224)).save(file)


def command(interface: str) -> list[object]:
    if not interface.startswith(("Scala", TUTORIAL)):
        return [sys.executable, HERE / "interface.py"]
    built = HERE / "scala/target"
    needed = [*jars("2.13"), *((built / "jars").iterdir() if interface == TUTORIAL else ())]
    options = ["--jars", ",".join(map(str, needed)), "--class", "Interfaces"]
    threads = "--driver-java-options=-Dai.djl.pytorch.num_threads=1"  # Its fastest.
    return [BIN / "spark-submit", threads, *options, built / "benchmarks.jar"]


def run(
    interface: str, kind: str, folders: list[str], work: Path
) -> tuple[list[float], float, int]:
    """The seconds for each folder, the last one's total, and the peak memory."""
    arguments = [*map(str, command(interface)), interface, kind, *folders]
    env = os.environ | ENVIRONMENT | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    times, total = [time.perf_counter()], math.nan
    with (
        measuring.peak_memory(own=False) as peak,
        (work / "log").open("w") as log,
        subprocess.Popen(arguments, cwd=work, env=env, stdout=subprocess.PIPE, stderr=log) as job,
    ):
        for line in job.stdout or ():
            if line.startswith(b"done "):
                times.append(time.perf_counter())
                total = float(line.split()[1])
    if len(times) <= len(folders):
        raise SystemExit(f"{interface} failed on {kind}:\n{(work / 'log').read_text()[-3000:]}")
    return list(np.diff(times)), total, peak()


def main() -> None:
    parser = measuring.parser_for(__doc__, ROWS)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs of about ImageNet's size")
    args = parser.parse_args()
    for kind in args.cases:
        rows, totals = int(ROWS[kind] * args.scale), dict[int, float]()
        print(f"\n{kind}: {rows:,} rows. Seconds to a first result, rows a second, MB at most:")
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            tables.write_model(work / "model.onnx", tables.CASES["mlp"].layers)
            for interface in (i for i in INTERFACES[kind] if not args.only or i in args.only):
                # Spark makes an object of each value in an RDD, which would take minutes.
                count = rows // 10 if kind == "tensors" and "RDD" in interface else rows
                counts = [FIRST_ROWS, count // 5, count]  # The second warms up.
                for size in (size for size in counts if not (work / str(size)).exists()):
                    write_rows(kind, size, args.photos, work / str(size))
                if interface == TUTORIAL:
                    write_torchscript(work / "model.pt")
                seconds, total, peak = run(interface, kind, list(map(str, counts)), work)
                same = math.isclose(totals.setdefault(count, total), total, rel_tol=1e-4)
                if not same and interface != TUTORIAL:  # It resizes in another way.
                    raise SystemExit(f"On {kind}, {interface} does not agree with the others.")
                speed = count / (seconds[2] - seconds[0] * (interface == "command"))
                print(f"  {interface:18}{seconds[0]:6.1f}{speed:12,.0f}{peak:8,}", flush=True)


if __name__ == "__main__":
    main()
