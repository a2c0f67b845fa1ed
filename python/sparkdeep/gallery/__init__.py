"""Photos with their labels, boxes or matches, as one self-contained page."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkdeep.gallery.cards import Card, Subject
from sparkdeep.gallery.page import Gallery, Match, Search

MAX_ROWS = 500
_MATCHES_SHOWN = 10


def show(df: DataFrame, limit: int = 24) -> Gallery:
    """The first rows of `df` as a gallery, which a notebook displays and `.save(path)` writes.

    The picture is the first column of images, or else the file or URL at `path`. Labels, boxes and
    errors are found by their types; other short values are listed. Of a result of `nearest`, it
    shows `limit` queries, each beside its ten best matches.
    """
    if not 1 <= limit <= MAX_ROWS:
        raise ValueError(f"limit must be from 1 to {MAX_ROWS}, not {limit}.")
    if df.isStreaming:
        raise ValueError("A stream cannot be shown. Show the table that it writes.")
    structs = {field.name for field in df.schema if isinstance(field.dataType, T.StructType)}
    if {"query", "match"} <= structs and {"score", "rank"} <= set(df.columns):
        return _of_matches(df, limit)
    numbered = df.toDF(*(f"c{i}" for i in range(len(df.columns))))
    columns = [numbered[name] for name in numbered.columns]
    subject = Subject(df.sparkSession, columns, df.schema, limit + 1)
    if not subject.has_photos:
        raise ValueError("show needs a column of image bytes or image structs, or one named path.")
    rows = [row[0] for row in numbered.select(subject.column).take(limit + 1)]
    return Gallery(tuple(subject.cards(rows[:limit])), more=len(rows) > limit)


def _of_matches(df: DataFrame, limit: int) -> Gallery:
    most = min(limit * _MATCHES_SHOWN, MAX_ROWS)

    def subject(name: str) -> Subject:
        schema = df.select(f"{name}.*").schema
        columns = [F.col(name)[field.name] for field in schema]
        return Subject(df.sparkSession, columns, schema, 2 * most)

    asked, found = subject("query"), subject("match")
    best = df.where(F.col("rank") <= _MATCHES_SHOWN)
    rows = best.select(asked.column, found.column, "rank", "score").take(most + 1)
    places: dict[Card, list[int]] = {}
    for place, card in enumerate(asked.cards([row[0] for row in rows[:most]])):
        if card in places or len(places) < limit:
            places.setdefault(card, []).append(place)
    kept = [place for own in places.values() for place in sorted(own, key=lambda p: rows[p][2])]
    cards = found.cards([rows[place][1] for place in kept])
    matches = (Match(card, *rows[place][2:]) for place, card in zip(kept, cards, strict=True))
    searches = [Search(card, [next(matches) for _ in own]) for card, own in places.items()]
    return Gallery(tuple(places), more=len(rows) > len(kept), searches=tuple(searches))
