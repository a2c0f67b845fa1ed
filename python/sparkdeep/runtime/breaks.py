"""Where a text may be cut.

`data/text-breaks.json` has the regular expressions, which Scala runs too. They name characters one
by one, since Java and Python know different releases of Unicode. Each of its `parts` stands for its
name in the others. A cut falls at the end of a match of one of `cuts`, the best kind first.
"""

import json
import re
from bisect import bisect_left, bisect_right
from functools import cache, cached_property

from sparkdeep.models.catalog import DATA

_RULES = json.loads((DATA / "text-breaks.json").read_bytes())
WORD, CHARACTER = "word", "character with its marks"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    for name, part in _RULES["parts"].items():
        pattern = pattern.replace(name, part)
    return re.compile(pattern)


class Breaks:
    """Places are indices into `text`. Each kind of cut is looked for only when it is needed."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._cuts: dict[str, list[int]] = {}

    def best(self, after: int, limit: int) -> int:
        """The last cut of the best kind that is past `after`, and at most at `limit`. If it can, it
        leaves more than spaces behind it, and no heading at the end."""
        spaces = _compiled(_RULES["spaces"]).match(self._text, after, limit)
        floor = spaces.end() if spaces else after
        for avoids_headings in (True, False):
            for kind in _RULES["cuts"]:
                cuts = self._of_kind(kind)
                for cut in reversed(cuts[bisect_right(cuts, floor) : bisect_right(cuts, limit)]):
                    if not (avoids_headings and self._is_in_heading[cut]):
                        return cut
        return limit

    def first_word(self, start: int, end: int) -> int:
        """The first place from `start` on where a word starts, or else a character, or `end`."""
        for kind in (WORD, CHARACTER):
            cuts = self._of_kind(kind)
            if (index := bisect_left(cuts, start)) < len(cuts) and cuts[index] < end:
                return cuts[index]
        return end

    def _of_kind(self, kind: str) -> list[int]:
        if kind not in self._cuts:
            matches = _compiled(_RULES["cuts"][kind]).finditer(self._text)
            self._cuts[kind] = [match.end() for match in matches]
        return self._cuts[kind]

    @cached_property
    def _is_in_heading(self) -> bytearray:
        """For each place, whether a cut there would part a heading from what follows it."""
        flags = bytearray(len(self._text) + 1)
        for pattern in _RULES["headings"].values():
            for match in _compiled(pattern).finditer(self._text):
                flags[match.start() + 1 : match.end() + 1] = b"\1" * len(match[0])
        return flags
