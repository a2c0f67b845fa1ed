"""Draws docs/speed.svg from the tables of docs/performance.md that have a column `over tuned`."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
COLUMN = "over tuned"


def ratios(text: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for table in (part for part in text.split("\n\n") if part.startswith("|")):
        rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()]
        if COLUMN in rows[0]:
            at = rows[0].index(COLUMN)
            found |= {row[1]: float(row[at].strip("*x")) for row in rows[2:]}
    return found


def main() -> None:
    found = ratios((DOCS / "performance.md").read_text())
    figure = Figure(figsize=(8, 0.8 + 0.25 * len(found)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a6fbb" if ratio >= 1 else "#c8553d" for ratio in found.values()]
    axes.bar_label(axes.barh(list(found), list(found.values()), color=colours), fmt=" %.2fx")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="sparkdeep's speed over an expert's UDF", ylim=(len(found) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "sparkdeep"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
