"""Remembers features, within a bound in bytes."""

import hashlib
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

from sparkdeep.runtime.decode import Decoded, RowImage
from sparkdeep.runtime.image_model import RawOutputs
from sparkdeep.runtime.scores import Vector

Results = list[RawOutputs | str]


class FeatureCache:
    """Once it is full, a newcomer gets in only if it was asked for more recently than the entry
    that it would push out. So repeated scans of a larger table keep their hits, unlike in LRU."""

    def __init__(self) -> None:
        self.used = 0
        self._kept: OrderedDict[bytes, tuple[Vector, int]] = OrderedDict()  # with its last use
        self._refused: OrderedDict[bytes, int] = OrderedDict()  # when each was last offered
        self._clock = itertools.count()
        self._lock = threading.Lock()

    def get(self, key: bytes) -> Vector | None:
        with self._lock:
            if key not in self._kept:
                return None
            features, _ = self._kept.pop(key)
            self._kept[key] = features, next(self._clock)
            return features

    def offer(self, key: bytes, features: Vector, capacity: int) -> None:
        with self._lock:
            if key in self._kept:
                return
            last_offer = self._refused.pop(key, -1)
            while self._kept and self.used + _size(features) > capacity:
                victim, last_use = next(iter(self._kept.values()))
                if self.used <= capacity and last_use >= last_offer:
                    break
                self._kept.popitem(last=False)
                self.used -= _size(victim)
            if self.used + _size(features) <= capacity:
                self._kept[key] = features.copy(), next(self._clock)  # It is a view of its batch.
                self.used += _size(features)
            else:
                self._refused[key] = next(self._clock)
            while len(self._refused) > len(self._kept):
                self._refused.popitem(last=False)

    def through(
        self,
        scope: str,
        images: Sequence[RowImage],
        capacity: int,
        model: Callable[[Sequence[RowImage]], Results],
    ) -> Results:
        """`model`'s results, for which it runs only on the images that are not remembered."""
        keys = [_key(scope, image) for image in images]
        known = [self.get(key) for key in keys]
        fresh = iter(
            model([image for image, hit in zip(images, known, strict=True) if hit is None])
        )
        results: Results = []
        for key, hit in zip(keys, known, strict=True):
            result = next(fresh) if hit is None else RawOutputs(hit[:0], hit)
            if hit is None and not isinstance(result, str):
                self.offer(key, result.features, capacity)
            results.append(result)
        return results


def _size(features: Vector) -> int:
    """With its key and bookkeeping, and one refused key's."""
    return features.nbytes + 600


def _key(scope: str, image: RowImage) -> bytes:
    layout, data = (image[:3], image.data) if isinstance(image, Decoded) else ("file", image)
    digest = hashlib.sha256(f"{scope} {layout}\n".encode())
    digest.update(data)
    return digest.digest()
