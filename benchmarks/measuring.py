"""Times jobs in turn, checks that they agree, and watches memory."""

import argparse
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

Jobs = dict[str, Callable[[], Any]]
Agree = Callable[[Any, Any], bool]


def parser_for(doc: str, cases: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=list(cases), default=list(cases))
    parser.add_argument("--only", nargs="+", metavar="CONTENDER")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="times the usual rows")
    return parser


def chosen(jobs: Jobs, args: argparse.Namespace) -> Jobs:
    return {name: job for name, job in jobs.items() if not args.only or name in args.only}


def take_turns(jobs: Jobs, agree: Agree, rounds: int) -> dict[str, list[float]]:
    """Each job's seconds in each round. Answers, where given, must agree with the first job's."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    reference = None
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            answers = job()
            seconds[name].append(time.perf_counter() - start)
            reference = answers if reference is None else reference
            if answers is not None and not agree(answers, reference):
                raise SystemExit(f"{name} does not agree with {next(iter(jobs))}.")
    return seconds


def report(title: str, rows: int, seconds: dict[str, list[float]]) -> None:
    """Speeds are of all rounds together, so that a host's drift weighs on every job alike."""
    first, yardstick = next(iter(seconds.items()))
    print(f"\n{title}: {rows:,} rows. Rows a second; over {first}, and that ratio's range:")
    for name, times in seconds.items():
        ratios = [theirs / own for theirs, own in zip(yardstick, times, strict=True)]
        speed, ratio = rows * len(times) / sum(times), sum(yardstick) / sum(times)
        spread = f"{min(ratios):.2f}-{max(ratios):.2f}"
        print(f"  {name:30}{speed:12,.2f}{ratio:8.2f}{spread:>14}", flush=True)


def compare(title: str, rows: int, jobs: Jobs, agree: Agree, args: argparse.Namespace) -> None:
    """The jobs take turns, after a round that warms them up."""
    seconds = take_turns(chosen(jobs, args), agree, args.rounds + 1)
    report(title, rows, {name: times[1:] for name, times in seconds.items()})


def resident_megabytes(pid: int | None = None) -> int:
    """Of a process, by default this one, and all below it. Pages that they share count once."""
    total = 0
    root = psutil.Process(pid)
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total >> 20


@contextmanager
def watching_memory(pid: int, seen: list[int]) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        while not done.wait(2):
            seen.append(resident_megabytes(pid))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
