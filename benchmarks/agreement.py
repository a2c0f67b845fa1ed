"""Compares the catalog's image models, on both backends, with their publishers' code on JPEGs.

python benchmarks/agreement.py PHOTOS [MODEL...]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import inputs
import sparkdeep
from local_spark import start_spark
from sparkdeep.models.catalog import CatalogEntry

sys.path.append(str(Path(__file__).parent.parent / "tests"))
BACKENDS = ("jvm", "python")


def results(predict: Any, paths: list[Path]) -> list[Any]:
    found = sparkdeep.read_images(paths).select("path", predict("content")).collect()
    by_path = {row[0]: row[1] for row in found}
    return [by_path[f"file:{path}"] for path in paths]


def of_detector(entry: CatalogEntry, paths: list[Path]) -> None:
    from references import as_rows, objects_reference

    expected = list(objects_reference(entry.repository, paths, revision=entry.revision))
    for backend in BACKENDS:
        found = map(as_rows, results(sparkdeep.Detector(entry, backend=backend), paths))
        gaps, count = [], 0
        for own, theirs in zip(found, expected, strict=True):
            count += len(own)
            for row in theirs:
                alike = own[own[:, 0] == row[0]]
                gaps.append(np.abs(alike - row)[:, 2:].max(axis=1).min(initial=np.inf))
        print(
            f"{entry.name:12}{backend:8}{count} objects; {sum(gap < 1 for gap in gaps)} of "
            f"transformers' {len(gaps)} within a pixel, the furthest at {max(gaps):.0e}",
            flush=True,
        )


def of_two_towers(entry: CatalogEntry, paths: list[Path]) -> None:
    from references import towers_reference

    texts = inputs.paragraphs(len(paths))
    images, words, _ = towers_reference(entry.repository, paths, texts, entry.revision)
    for backend in BACKENDS:
        embed = sparkdeep.Embedder(entry, backend=backend)
        gaps = (
            np.abs(images - results(embed, paths)).max(),
            np.abs(words - embed.predict(texts)).max(),
        )
        print(f"{entry.name:12}{backend:8}photos within {gaps[0]:.0e}, texts within {gaps[1]:.0e}")


def of_whole_images(entry: CatalogEntry, paths: list[Path]) -> None:
    from references import reference

    scores, features = reference(entry, paths)
    for backend in BACKENDS:
        rows = results(sparkdeep.Predictor(entry, backend=backend), paths)
        gap = np.abs(features - [row.features for row in rows]).max()
        line = f"{entry.name:12}{backend:8}features within {gap:.0e}"
        if scores is not None:
            found = np.array([row.scores for row in rows])
            same = (found.argmax(axis=1) == scores.argmax(axis=1)).sum()
            line += f", probabilities within {np.abs(found - scores).max():.0e}"
            line += f", the same top class on {same} of {len(rows)}"
        print(line, flush=True)


def main(folder: str, *names: str) -> None:
    start_spark()
    paths = inputs.jpegs(Path(folder).resolve())
    by_task = {"detection": of_detector, "image-text": of_two_towers}
    for entry in sparkdeep.list_models(input="image"):
        if not names or entry.name in names:
            by_task.get(entry.task, of_whole_images)(entry, paths)


if __name__ == "__main__":
    main(*sys.argv[1:])
