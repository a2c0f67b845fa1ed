"""Reading files without the jars."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkdeep.backends.session import is_connect
from sparkdeep.errors import NoImagesError

_EXTENSIONS = "jpg jpeg jpe jfif mpo png apng gif bmp webp tif tiff avif heic heif"
_SAMPLE_STEPS = 10**9
_URI = re.compile(r"([A-Za-z][\w+.-]+):(?://([^/]*))?(/.*)", re.S)


def read_file(path: str | None) -> bytes | None:
    """A path is taken literally, and only if that finds nothing as a percent-encoded URI."""
    if not path:
        return None
    uri = _URI.fullmatch(path)
    scheme, host, name = uri.groups() if uri else ("file", None, path)
    for candidate in dict.fromkeys([name, unquote(name) if uri else name]):
        try:
            if scheme == "file":
                return Path(candidate).read_bytes()
            files, root = _file_system(scheme, host)
            with files.open_input_stream(root + candidate, compression=None) as stream:
                return bytes(stream.read())
        except FileNotFoundError:
            continue
    return None


@lru_cache
def _file_system(scheme: str, host: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem

    files, root = FileSystem.from_uri(f"{'s3' if scheme == 's3a' else scheme}://{host}")
    return files, root.rstrip("/")


def read_images(
    spark: SparkSession,
    paths: list[str],
    recursive: bool,
    sample: float,
    seed: int,
    stream: bool,
    options: dict[str, str],
) -> DataFrame:
    """Scala's `readImages`, on Spark's `binaryFile` source."""
    any_case = ("".join(f"[{c}{c.upper()}]" for c in name) for name in _EXTENSIONS.split())
    reader: Any = spark.readStream if stream else spark.read
    reader = (
        reader.format("binaryFile")
        .schema("path string, modificationTime timestamp, length long, content binary")
        .option("pathGlobFilter", f"*.{{{','.join(any_case)}}}")
        .option("recursiveFileLookup", recursive)
        .option("ignoredPathSegmentRegex", r"^(\.|_temporary$)")
        .options(**options)
    )
    files: DataFrame = reader.load(paths[0] if stream else paths)
    for path in paths[1:] if stream else ():
        files = files.union(reader.load(path))
    if not stream and not (
        files.select("path").head() if is_connect(spark) else files.inputFiles()
    ):
        raise NoImagesError(f"There are no images in {', '.join(paths)}.")
    folder = F.substring_index(F.substring_index("path", "/", -2), "/", 1)
    images = files.select("path", folder.alias("folder"), "content")
    draw = F.pmod(F.xxhash64("path", F.lit(seed).cast("long")), F.lit(_SAMPLE_STEPS))
    return images if sample == 1 else images.where(draw < sample * _SAMPLE_STEPS)
