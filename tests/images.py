"""Small image files, made as cameras and editors write them."""

import importlib.util
import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

READS_AVIF = importlib.util.find_spec("PIL.AvifImagePlugin") is not None


def encode(image, kind="PNG", **options):
    out = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(out, kind, **options)
    return out.getvalue()


def written(name):
    """A file of noise or plain colours, of a kind that Pillow 9.4 cannot write."""
    return (Path(__file__).parent / "written" / name).read_bytes()


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def plain(colour, size=(8, 8), kind="PNG"):
    return encode(Image.new("RGB", size, colour), kind)


def noise(height, width, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def raw_png(samples, depth, colour_type, *chunks, size=None):
    """A PNG of exactly these samples, for the kinds that Pillow does not write."""
    samples = np.asarray(samples)
    bits = samples.reshape(len(samples), -1, 1) >> np.arange(depth)[::-1] & 1
    rows = b"".join(b"\0" + np.packbits(row.astype(np.uint8)).tobytes() for row in bits)
    header = struct.pack(">IIBBBBB", *(size or samples.shape[1::-1]), depth, colour_type, 0, 0, 0)
    parts = [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*part) for part in parts)


def sample_photos(*names):
    import skimage.data

    return [Path(skimage.data.__file__).with_name(name) for name in names]


def table(spark, files, partitions=2):
    rows = spark.sparkContext.parallelize(list(enumerate(files)), partitions)
    return spark.createDataFrame(rows, "id long, content binary")


def apply(spark, function, files, partitions=2):
    """The function's results in the files' order, once it is known that no row was lost."""
    rows = table(spark, files, partitions).select("id", function("content")).collect()
    assert [row[0] for row in rows] == list(range(len(files)))
    return [row[1] for row in rows]


def labelled(spark, rows):
    """Reddish photos with label 0, and bluish ones with label 1. No two are the same."""
    files = [plain((i, 0, 200) if i % 2 else (200, 0, i)) for i in range(rows)]
    return table(spark, files).selectExpr("content", "double(id % 2) AS label")


def class_folders(root):
    """Twelve crops of each of two photos, in a folder for each."""
    for photo in sample_photos("chelsea.png", "coffee.png"):
        (root / photo.stem).mkdir(parents=True)
        image = Image.open(photo)
        for trim in range(12):
            image.crop((trim, trim, *image.size)).save(root / photo.stem / f"{trim}.jpg")


def with_patches(size, **boxes):
    """A black image with a box of each colour, by its name: red, lime or blue."""
    image = Image.new("RGB", size)
    for colour, box in boxes.items():
        image.paste(colour, box)
    return image


def stored_as(upright, orientation, kind="PNG"):
    """A file that shows `upright` once its EXIF orientation is applied."""
    turn = Image.Transpose
    undo = [turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE]
    undo += [turn.ROTATE_90, turn.TRANSVERSE, turn.ROTATE_270]
    stored = upright.transpose(undo[orientation - 2]) if orientation > 1 else upright
    return encode(stored, kind, exif=exif(orientation))
