"""The jars that the package carries."""

from pathlib import Path

from sparkdeep.errors import BackendError

_FOLDER = Path(__file__).parents[2] / "jars"
# By the major version of Spark, and the version of Scala.
_NAMES = {
    ("3", "2.12"): "sparkdeep_2.12.jar",
    ("3", "2.13"): "sparkdeep-spark3_2.13.jar",
    ("4", "2.13"): "sparkdeep_2.13.jar",
}


def jars(spark: str, scala: str) -> list[Path]:
    """sparkdeep's own jar and its libraries, for versions such as `3.5.1` and `2.13.8`."""
    name = _NAMES.get((spark.partition(".")[0], scala[:4]))
    if name is None:
        raise BackendError(f"sparkdeep has no jar for Spark {spark} on Scala {scala}.")
    paths = [_FOLDER / name, _FOLDER / "sparkdeep-dependencies.jar"]
    for path in paths:
        if not path.is_file():
            raise BackendError(
                f"This copy of sparkdeep has no {path.name}. Install it with pip, which builds it."
            )
    return paths
