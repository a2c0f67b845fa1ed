"""The gallery's HTML. Every value from a row goes through `escape`."""

import base64
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import NamedTuple

from sparkdeep.gallery.cards import Card, Outline
from sparkdeep.gallery.thumbnails import Thumbnail

_FRAME_SHAPE = 4 / 3
_LETTER = (0.018, 0.052)  # The width and height of a tag's letter, as shares of a usual frame.
_GOLDEN_ANGLE = 137.5  # Hues that are this far apart stay distinct, however many there are.


class _Area(NamedTuple):
    """A rectangle, in shares of a photo."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def size(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def overlaps(self, other: "_Area") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Match(NamedTuple):
    card: Card
    rank: int
    score: float | None


class Search(NamedTuple):
    query: Card
    matches: Sequence[Match]


@dataclass(frozen=True)
class Gallery:
    """Photos with their labels, or queries with their `searches`. A notebook displays it."""

    cards: tuple[Card, ...]
    more: bool
    searches: tuple[Search, ...] = ()

    def __repr__(self) -> str:
        return f"<Gallery: {self._summary()}. Use .save(path) to write it as HTML.>"

    def _repr_html_(self) -> str:
        style = Path(__file__).with_name("style.css").read_text()
        labels = dict.fromkeys(each.label for card in self.cards for each in card.outlines)
        hues = {label: (45 + place * _GOLDEN_ANGLE) % 360 for place, label in enumerate(labels)}
        if self.searches:
            body = "".join(_search(search, hues) for search in self.searches)
        else:
            cards = "".join(_card(card, hues) for card in self.cards)
            body = f'<div class="sd-grid{" sd-large" * bool(hues)}">{cards}</div>'
        return (
            f'<div class="sparkdeep"><style>{style}</style>'
            f'<p class="sd-summary">{self._summary()}</p>{body}</div>'
        )

    @property
    def html(self) -> str:
        """A whole page, which needs no other file."""
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<meta name="color-scheme" content="light dark"><title>Photos</title>'
            f'<body style="margin: 24px">{self._repr_html_()}</body></html>\n'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _summary(self) -> str:
        count, failed = len(self.cards), sum(card.problem is not None for card in self.cards)
        objects = sum(len(card.outlines) for card in self.cards)
        one, many = ("query", "queries") if self.searches else ("photo", "photos")
        text = f"{'The first ' if self.more else ''}{count} {one if count == 1 else many}"
        text += f", {objects} object{'' if objects == 1 else 's'}" if objects else ""
        return text + (f", {failed} unreadable" if failed else "")


def short_label(label: str) -> str:
    """An ImageNet label without its id and synonyms. Any other stays as it is."""
    return re.sub(r"^n\d{8} ([^,]+).*", r"\1", label)


def _search(search: Search, hues: Mapping[str, float]) -> str:
    def badge(match: Match) -> str:
        score = "" if match.score is None else f"{match.score:.3f}"
        return f'<div class="sd-rank"><b>{match.rank:.0f}</b><span>{score}</span></div>'

    matches = "".join(_card(match.card, hues, badge(match)) for match in search.matches)
    return (
        f'<section class="sd-search">{_card(search.query, hues)}'
        f'<div class="sd-matches">{matches}</div></section>'
    )


def _card(card: Card, hues: Mapping[str, float], heading: str = "") -> str:
    name = escape(card.path.rpartition("/")[2])
    if card.picture is None:
        top = f'<div class="sd-text">{escape(card.text[:400])}</div>'
    elif card.picture.jpeg:
        top = _photo(card.picture, name, card.outlines, hues)
    else:
        top = '<div class="sd-blank">unreadable</div>'
    parts = [heading]
    parts += [f'<div class="sd-name" title="{escape(card.path)}">{name}</div>'] if name else []
    if card.problem:
        parts.append(f'<div class="sd-problem">{escape(card.problem[:300])}</div>')
    parts += [_bar(label, chance or 0.0) for label, chance in card.bars]
    if counts := Counter(each.label for each in card.outlines if each.label):
        kinds = (
            f'<span style="--hue: {hues.get(label, 45):.0f}">{escape(label[:80])}'
            f"{f' &times; {count}' * (count > 1)}</span>"
            for label, count in counts.items()
        )
        parts.append(f'<div class="sd-kinds">{"".join(kinds)}</div>')
    if card.notes:
        notes = (
            f"<span>{escape(key)} <b>{escape(text[:80])}</b></span>" for key, text in card.notes
        )
        parts.append(f'<div class="sd-notes">{"".join(notes)}</div>')
    return f"<figure>{top}<figcaption>{''.join(parts)}</figcaption></figure>"


def _photo(
    picture: Thumbnail, name: str, outlines: Sequence[Outline], hues: Mapping[str, float]
) -> str:
    """The inner element has the photo's own shape, so that boxes are placed in shares of it."""
    source, shape = base64.b64encode(picture.jpeg or b"").decode(), picture.width / picture.height
    width, height = min(shape / _FRAME_SHAPE, 1), min(_FRAME_SHAPE / shape, 1)
    boxes, tags = [], list[_Area]()
    for label, chance, sides in outlines:
        lengths = (picture.width, picture.height) * 2
        box = _Area(*(side / length for side, length in zip(sides, lengths, strict=True)))
        text = label[:80] + ("" if chance is None else f" {chance:.0%}")
        letters = (len(text) + 1) * _LETTER[0] / width
        tag = _Area(box.left, box.top, box.left + letters, box.top + _LETTER[1] / height)
        # A tag that would hide its object or a likelier tag is shown only under the pointer.
        is_shown = box.size > 1.5 * tag.size and tag.right < 1 and not any(map(tag.overlaps, tags))
        tags += [tag] * is_shown
        kind = "sd-box" + " sd-quiet" * (not is_shown) + " sd-right" * (tag.right >= 1)
        inset = f"{box.top:.2%} {1 - box.right:.2%} {1 - box.bottom:.2%} {box.left:.2%}"
        style = f"inset: {inset}; --hue: {hues.get(label, 45):.0f}"
        html = f'<div class="{kind}" style="{style}"><span>{escape(text)}</span></div>'
        boxes.append((-box.size, html))
    # Small boxes go on top, where a pointer can reach them.
    return (
        f'<div class="sd-frame"><div style="width: {width:.2%}; height: {height:.2%}">'
        f'<img alt="{name}" src="data:image/jpeg;base64,{source}">'
        f"{''.join(box for _, box in sorted(boxes))}</div></div>"
    )


def _bar(label: str, chance: float) -> str:
    share = min(max(0.0, chance), 1.0)
    figure = f"{chance:.1%}" if share == chance else f"{chance:.3g}"
    return (
        f'<div class="sd-bar" style="--share: {share:.1%}" title="{escape(label)}">'
        f"<span>{escape(short_label(label))}</span><span>{figure}</span></div>"
    )
