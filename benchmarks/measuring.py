"""Times jobs in turn, checks that they agree, and watches memory."""

import argparse
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

Jobs = dict[str, Callable[[], Any]]


def parser_for(doc: str, cases: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=list(cases), default=list(cases))
    parser.add_argument("--only", nargs="+", metavar="CONTENDER")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="times the usual rows")
    return parser


def compare(
    title: str, rows: int, jobs: Jobs, agree: Callable[[Any, Any], bool], args: argparse.Namespace
) -> None:
    """The jobs take turns, after a round that warms them up. The first is the yardstick, and the
    others' answers, if they give any, must agree with its own."""
    jobs = {name: job for name, job in jobs.items() if not args.only or name in args.only}
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    reference, first = None, next(iter(jobs))
    with peak_memory() as peak:
        for _ in range(args.rounds + 1):
            for name, job in jobs.items():
                start = time.perf_counter()
                answers = job()
                seconds[name].append(time.perf_counter() - start)
                reference = answers if reference is None else reference
                if answers is not None and not agree(answers, reference):
                    raise SystemExit(f"In {title}, {name} does not agree with {first}.")
    print(f"\n{title}: {rows:,} rows, {peak():,} MB at most. Rows a second, range, over {first}:")
    for name, (_, *times) in seconds.items():
        median, ratio = statistics.median(times), statistics.median(seconds[first][1:])
        spread = f"{rows / max(times):,.1f}-{rows / min(times):,.1f}"
        print(f"  {name:30}{rows / median:12,.1f}{spread:>26}{ratio / median:8.2f}", flush=True)


def resident_megabytes(own: bool = True) -> int:
    """Of all processes below this one, and its `own`. Pages that they share count once."""
    total = 0
    me = psutil.Process()
    for process in [me] * own + me.children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total >> 20


@contextmanager
def peak_memory(own: bool = True) -> Iterator[Callable[[], int]]:
    seen, done = [resident_megabytes(own)], threading.Event()

    def watch() -> None:
        while not done.wait(2):
            seen.append(resident_megabytes(own))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: max(seen)
    finally:
        done.set()
