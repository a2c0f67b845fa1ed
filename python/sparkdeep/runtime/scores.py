"""From a graph's outputs to what a row holds. Sums are in double precision, as Scala's are."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]


def activate(scores: Vector, activation: str) -> Vector:
    exact = scores.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        if activation == "softmax":
            exact = np.exp(exact - exact.max())
            exact /= exact.sum()
        elif activation == "sigmoid":
            exact = 1 / (1 + np.exp(-exact))
    return exact.astype(np.float32)


def top(scores: Vector, k: int) -> list[int]:
    """The indices of the `k` highest scores: best first, ties by index, NaN last."""
    return [int(index) for index in np.argsort(-scores, kind="stable")[:k]]


def unit(vector: Vector) -> Vector:
    """The vector at length one. A zero vector stays as it is."""
    exact = vector.astype(np.float64)
    length = np.sqrt(np.square(exact).sum())
    return vector if length == 0 else (exact / length).astype(np.float32)
