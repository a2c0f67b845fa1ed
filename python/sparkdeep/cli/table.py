"""Plain tables for a terminal."""

from collections.abc import Sequence


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [[_printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _printable(text: str) -> str:
    """A file name can hold a line break or a terminal's control codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
