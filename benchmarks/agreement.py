"""Compares the catalog's image models, on both backends, with their publishers' code on JPEGs.

python benchmarks/agreement.py PHOTOS [MODEL...]
"""

import sys
from pathlib import Path

import numpy as np

import inputs
import sparkdeep
from local_spark import start_spark

sys.path.append(str(Path(__file__).parent.parent / "tests"))


def main(folder: str, *names: str) -> None:
    from references import reference

    start_spark()
    paths = inputs.jpegs(Path(folder).resolve())
    photos = sparkdeep.read_images(paths)
    for entry in sparkdeep.list_models(input="image"):
        if names and entry.name not in names:
            continue
        scores, features = reference(entry, paths)
        for backend in ("jvm", "python"):
            predict = sparkdeep.Predictor(entry, backend=backend)
            results = {
                row[0]: row[1] for row in photos.select("path", predict("content")).collect()
            }
            rows = [results[f"file:{path}"] for path in paths]
            gap = np.abs(features - [row.features for row in rows]).max()
            line = f"{entry.name:12}{backend:8}features within {gap:.0e}"
            if scores is not None:
                found = np.array([row.scores for row in rows])
                same = (found.argmax(axis=1) == scores.argmax(axis=1)).sum()
                line += f", probabilities within {np.abs(found - scores).max():.0e}"
                line += f", the same top class on {same} of {len(rows)}"
            print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
