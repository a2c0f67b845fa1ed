"""Times each kind of work through each interface, in processes that take turns.

python hatch_build.py benchmarks/stage && python benchmarks/interfaces.py PHOTOS
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import inputs
import measuring
import nearest
import peers
import servers
import tables
from interface import MODELS, OF_PHOTOS
from local_spark import ENVIRONMENT
from sparkdeep import list_models
from sparkdeep.backends.driver.jars import jars

HERE = Path(__file__).parent.resolve()
BIN = Path(sys.executable).parent
FIRST_ROWS = 10
TUTORIAL = "DJL's tutorial"
FRAMES = ["Python", "Scala", "SQL", "stage", "stream", "Python backend", "Connect", "Connect, jars"]
ALONE = ["Scala RDD, no model", "Python RDD, no model"]
RDDS = ["Scala RDD", "Python RDD"]


class Case(NamedTuple):
    kind: str
    rows: int
    interfaces: list[str]


CASES = {
    "photos": Case("photos", 800, [*FRAMES, "Connect, SQL", *RDDS, "command", TUTORIAL]),
    "objects": Case("objects", 24, ["Python", "Scala", "SQL", "Python backend", "command"]),
    "labels": Case("labels", 100, ["Python", "Scala", "SQL", "Python backend", "command"]),
    "nearest": Case("nearest", 100_000, ["Python", "Scala", "Python backend", "Connect, jars"]),
    "urls": Case("urls", 800, [*FRAMES, "command"]),
    "texts": Case("texts", 600, [*FRAMES, "Connect, SQL", *RDDS]),
    "ranks": Case("ranks", 250, ["Python", "Scala", "SQL", "Python backend"]),
    "names": Case("names", 50, ["Python", "Scala", "SQL", "Python backend"]),
    "chunks": Case("chunks", 10_000, ["Python", "Scala", "Python backend"]),
    "tensors": Case("tensors", 500_000, FRAMES),
    # Spark makes an object of each value in an RDD, so as many rows would take minutes.
    "tensor-rdds": Case("tensors", 50_000, ["Scala", *RDDS, *ALONE]),
}


def write_rows(kind: str, count: int, photos: Path, folder: Path, stack: ExitStack) -> None:
    if kind in OF_PHOTOS:
        inputs.distinct(photos, count, folder)
    elif kind == "urls":
        served = inputs.distinct(photos, count, folder.with_suffix(".served"))
        url = stack.enter_context(servers.delayed(served, 40))
        write_strings([f"{url}/{name}" for name in sorted(os.listdir(served))], folder)
    elif kind == "nearest":
        nearest.write_vectors(count, 0, folder, "x")
    elif kind == "tensors":
        tables.write_rows(tables.CASES["mlp"], count, folder)
    else:
        write_strings(inputs.paragraphs(count), folder)


def write_strings(strings: list[str], folder: Path) -> None:
    folder.mkdir()
    for number, part in enumerate(np.array_split(strings, os.cpu_count() or 1)):
        pq.write_table(pa.table({"x": part}), folder / f"{number}.parquet")


def write_torchscript(file: Path) -> None:
    import torch

    model, _ = peers.timm_model(list_models(name=MODELS["photos"])[0].repository)
    with warnings.catch_warnings(action="ignore"):
        torch.jit._trace.trace(model, torch.zeros(1, 3, 224, 224)).save(file)


def command(interface: str) -> list[object]:
    if not interface.startswith(("Scala", TUTORIAL)):
        return [sys.executable, HERE / "interface.py"]
    built = HERE / "scala/target"
    needed = [*jars("4", "2.13"), *((built / "jars").iterdir() if interface == TUTORIAL else ())]
    options = ["--jars", ",".join(map(str, needed)), "--class", "Interfaces"]
    threads = "--driver-java-options=-Dai.djl.pytorch.num_threads=1"  # Its fastest.
    return [BIN / "spark-submit", threads, *options, built / "benchmarks.jar"]


class Interface:
    """A process that stays alive, and runs its job on each folder that it is told of."""

    def __init__(self, name: str, kind: str, work: Path, stack: ExitStack) -> None:
        self.name, self.megabytes, self._log = name, list[int](), work / f"{name}.log"
        self._process = stack.enter_context(
            subprocess.Popen(
                [*map(str, command(name)), name, kind],
                cwd=work,
                env=os.environ | ENVIRONMENT | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(self._log.open("w")),
                text=True,
            )
        )

    def wake(self) -> None:
        """Spark ends Python workers that were idle for a minute, while others had their turn."""
        if self.name in ("Python backend", "Connect") or self.name.startswith("Python RDD"):
            self.total(FIRST_ROWS)

    def total(self, rows: int) -> float | None:
        with measuring.watching_memory(self._process.pid, self.megabytes):
            print(rows, file=self._process.stdin, flush=True)
            for line in self._process.stdout or ():
                if line.startswith("done "):  # The tutorial resizes in another way.
                    return None if self.name in (TUTORIAL, *ALONE) else float(line.split()[1])
        raise SystemExit(f"{self.name} failed:\n{self._log.read_text()[-3000:]}")


def measure(case: Case, args: argparse.Namespace, work: Path, stack: ExitStack) -> None:
    usual = int(case.rows * args.scale)
    names = [name for name in case.interfaces if not args.only or name in args.only]
    sizes = {FIRST_ROWS: args.rounds, usual: args.rounds, 10 * usual: args.large_rounds}
    for rows in (FIRST_ROWS, usual):
        write_rows(case.kind, rows, args.photos, work / str(rows), stack)
    tables.write_model(work / "model.onnx", tables.CASES["mlp"].layers)
    if TUTORIAL in names:
        write_torchscript(work / "model.pt")

    print(f"\n{case.kind}: seconds from a process's start to its first {FIRST_ROWS} results:")
    running = []
    for name in names:
        start = time.perf_counter()
        running.append(Interface(name, case.kind, work, stack))
        running[-1].total(FIRST_ROWS)
        print(f"  {name:30}{time.perf_counter() - start:12.1f}", flush=True)
        running[-1].total(usual)  # It warms up.
    for rows in filter(sizes.get, sizes):
        if rows > usual:  # Only now, so that the files are in the page cache for the first job too.
            write_rows(case.kind, rows, args.photos, work / str(rows), stack)
            os.sync()
        jobs: measuring.Jobs = {}
        for each in running:
            jobs |= {f"waking {each.name}": each.wake, each.name: partial(each.total, rows)}
        seconds = measuring.take_turns(jobs, partial(math.isclose, rel_tol=1e-4), sizes[rows])
        measuring.report(case.kind, rows, {name: seconds[name] for name in names})
    print(f"\n{case.kind}: MB at most:")
    for each in running:
        print(f"  {each.name:30}{max(each.megabytes):12,}", flush=True)


def main() -> None:
    parser = measuring.parser_for(__doc__, CASES)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs of about ImageNet's size")
    parser.add_argument("--large-rounds", type=int, default=1, help="at ten times the usual rows")
    args = parser.parse_args()
    for title in args.cases:
        with tempfile.TemporaryDirectory() as work, ExitStack() as stack:
            measure(CASES[title], args, Path(work), stack)


if __name__ == "__main__":
    main()
