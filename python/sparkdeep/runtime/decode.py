"""From a row's image to the upright 8-bit RGB that a viewer would show."""

import importlib
import io
import math
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import PIL
from PIL import Image, ImageChops, ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from sparkdeep.models.constants import constant
from sparkdeep.runtime import unread_file

MAX_PIXELS = constant("image.max_pixels")
MAX_SIDE = constant("image.max_side")


class Decoded(NamedTuple):
    """Spark's image struct: grey, BGR or BGRA. A height of -1 marks a file that Spark failed on."""

    height: int
    width: int
    channels: int
    data: bytes


RowImage = bytes | Decoded


class UnreadableImage(Exception):
    """Why a row's image cannot be read. It is the row's answer, not a fault of the job."""


class _JpegFile(JpegImageFile):
    def getexif(self) -> Image.Exif:
        """Opening looks here for the resolution, and older Pillows then fail on damaged EXIF."""
        return Image.Exif()


# Readers are named, since `Image.open` has a size limit that only a global can change, and would
# hand some formats to outside programs.
_FORMATS = {
    "JPEG": (rb"\xff\xd8\xff", __name__, "_JpegFile"),
    "PNG": (rb"\x89PNG", "PIL.PngImagePlugin", "PngImageFile"),
    "GIF": (rb"GIF8[79]a", "PIL.GifImagePlugin", "GifImageFile"),
    "WebP": (rb"RIFF....WEBP", "PIL.WebPImagePlugin", "WebPImageFile"),
    "TIFF": (rb"II[*+]\x00|MM\x00[*+]", "PIL.TiffImagePlugin", "TiffImageFile"),
    "BMP": (rb"BM.{13}\x00\x00\x00", "PIL.BmpImagePlugin", "BmpImageFile"),
    "AVIF": (rb"....ftyp(....)*?avi[fs]", "PIL.AvifImagePlugin", "AvifImageFile"),
    "HEIC": (rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)", "pillow_heif", "HeifImageFile"),
}

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ORIENTATION = 0x0112
_GREY_KEY = re.compile(rb"\x02tRNS.(.)", re.S)
_BMP_RLE4 = 2  # Older Pillows misplace some of its pixels.
_PILLOW = int(PIL.__version__.partition(".")[0])
_limit_lock = threading.Lock()

_OVER_PILLOWS_LIMIT = (Image.DecompressionBombError, Image.DecompressionBombWarning)
_NOT_THE_FILES_FAULT = (MemoryError, InterruptedError, AttributeError, ImportError, NameError)
_MISSING_CODEC = re.compile("decoder .* not available|support not installed")

_JPEG_END = b"\xff\xd9"
# The header of the scan that brings the last bit of a channel's last coefficient.
_LAST_SCAN = re.compile(rb"\xff\xda\x00\x08\x01...\x3f[\x00\x10]", re.S)
# The start of any scan's header, and the number of channels in that scan.
_SCAN = re.compile(rb"\xff\xda\x00[\x08\x0a\x0c\x0e]([\x01-\x04])")
_MIN_BLOCKS_TO_LACK_ONE = constant("image.min_blocks_to_lack_one")
# A pixel where data is missing: mid-grey, or half of each of four inks.
_PADDING = (128, (128, 128, 128), (127, 127, 127, 127), (128, 128, 128, 127))
# Scan data that a decoder takes up wherever it was cut, at a restart marker too.
_JPEG_NOISE = b"".join(bytes([*range(0x55, 0xD5), 0xFF, 0xD0 + n % 8]) for n in range(9))


def decode(image: RowImage) -> Image.Image:
    """The image in mode RGB, or `UnreadableImage`."""
    if isinstance(image, Decoded):
        return _from_struct(image)
    if not image:
        raise UnreadableImage("the file is empty")
    if reason := unread_file.reason(image):
        raise UnreadableImage(reason)
    head = image[:48]
    kind = next((k for k, (magic, *_) in _FORMATS.items() if re.match(magic, head, re.S)), None)
    if kind is None:
        raise UnreadableImage("the file is not an image of a known format")
    with suppress(*_OVER_PILLOWS_LIMIT):
        return _upright(kind, image)
    with _without_pillows_limit():
        return _upright(kind, image)


def _damaged(kind: str, detail: str = "it ends early") -> UnreadableImage:
    return UnreadableImage(
        f"the {kind} file is cut short, damaged or of an unsupported kind: {detail}"
    )


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    """Goes around calls to Pillow's readers, which raise nearly anything on a damaged file.

    An error anywhere else fails the task, so that no bug of ours becomes a null row.
    """
    try:
        yield
    except (*_NOT_THE_FILES_FAULT, *_OVER_PILLOWS_LIMIT):
        raise
    except Exception as error:
        if _MISSING_CODEC.search(str(error)):
            raise
        if isinstance(error, EOFError) or "truncated" in str(error).lower():
            raise _damaged(kind) from error
        raise _damaged(kind, str(error)) from error


def _upright(kind: str, data: bytes) -> Image.Image:
    if kind == "WebP" and data[12:16] == b"VP8X" and any(flags & 0x02 for flags in data[20:21]):
        # An animation. Without the flag for alpha, older Pillows make the rest of its canvas black.
        data = data[:20] + bytes([data[20] | 0x10]) + data[21:]
    file = _read_jpeg(data) if kind == "JPEG" else _open(kind, data)
    rgb = _to_rgb(kind, file, data)
    turn = _UPRIGHT.get(_orientation(file))
    return rgb if turn is None else rgb.transpose(turn)


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """It is below a 200-megapixel camera's photos, and belongs to the whole process."""
    with _limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _check_size(width: int, height: int) -> None:
    if width <= 0 or height <= 0:
        raise UnreadableImage("the image has no pixels")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise UnreadableImage(
            f"the image is {width} x {height}, over the limit of 256 megapixels "
            f"or {MAX_SIDE} pixels a side"
        )


def _open(kind: str, data: bytes) -> ImageFile.ImageFile:
    _, module, name = _FORMATS[kind]
    try:
        reader = getattr(importlib.import_module(module), name)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        needed = "Pillow 11.3 or later" if kind == "AVIF" else "sparkdeep's `heic` extra"
        raise UnreadableImage(f"reading {kind} files needs {needed}") from None
    with _reading(kind):
        file: ImageFile.ImageFile = reader(io.BytesIO(data))
    _check_size(*file.size)
    if kind == "BMP" and file.info.get("compression") == _BMP_RLE4 and _PILLOW < 13:
        raise UnreadableImage("reading BMP files with RLE4 compression needs Pillow 13 or later")
    file.decodermaxblock = max(len(data), 1)  # One call to the decoder, not one for every 64 KB.
    return file


def _load(kind: str, file: ImageFile.ImageFile) -> ImageFile.ImageFile:
    with _reading(kind):
        file.load()
    return file


def _read_jpeg(data: bytes) -> ImageFile.ImageFile:
    """libjpeg fills whatever is missing with grey, and goes on. So a file is checked for missing
    data if it has no end marker, that grey as its last pixel, or only some of its scans."""
    file = _open("JPEG", data)
    assert file.fp is not None
    start = file.fp.tell()
    end = data.rfind(_JPEG_END, start)
    if end >= 0:
        ends_in_padding = _load("JPEG", file).getpixel((-1, -1)) in _PADDING
        may_be_cut = ends_in_padding or not _has_all_scans(file, data, start)
        is_cut = may_be_cut and _lacks_data(file, data[:end])
    else:
        file = _load("JPEG", _open("JPEG", data + _JPEG_END))
        is_cut = not _has_all_scans(file, data, start) or _lacks_data(file, data)
    if is_cut:
        raise _damaged("JPEG")
    return file


def _has_all_scans(file: ImageFile.ImageFile, data: bytes, scan_start: int) -> bool:
    """Whether each channel has had the scan that brings the last bit of its last coefficient."""
    channels = len(file.getbands())
    if "progressive" in file.info:
        return len(_LAST_SCAN.findall(data, scan_start)) >= channels
    # Nearly always the first scan has them all, and the search ends there.
    scans = _SCAN.finditer(data, data.rfind(b"\xff\xda", 0, scan_start))
    return any(seen >= channels for seen in accumulate(ord(scan[1]) for scan in scans))


def _lacks_data(file: ImageFile.ImageFile, data: bytes) -> bool:
    """Data is missing if the pixels change when noise follows it. Some cameras leave out the last
    block, so that does not count unless the image is tiny."""
    try:  # A last 0xff would make a marker of the noise's first byte.
        noisy = _load("JPEG", _open("JPEG", data.rstrip(b"\xff") + _JPEG_NOISE + _JPEG_END))
    except UnreadableImage:
        return True
    changed = ImageChops.difference(file, noisy).getbbox()
    if changed is None:
        return False
    block_width, block_height = _block_size(file)
    across, down = math.ceil(file.width / block_width), math.ceil(file.height / block_height)
    # Colour is interpolated, so a block also affects the row above it and the column to its left.
    left, top = (across - 1) * block_width - 1, (down - 1) * block_height - 1
    return across * down < _MIN_BLOCKS_TO_LACK_ONE or changed[0] < left or changed[1] < top


def _block_size(file: ImageFile.ImageFile) -> tuple[int, int]:
    """The smallest piece that is coded whole: 8 x 8 pixels, or more where colour is subsampled."""
    assert isinstance(file, JpegImageFile)
    if file.mode == "L":
        return 8, 8
    _, across, down, _ = zip(*file.layer, strict=True)
    return 8 * max(across), 8 * max(down)


def _orientation(file: ImageFile.ImageFile) -> int:
    """Only EXIF counts, as in viewers, and not where it is damaged. Pillow turns a TIFF itself."""
    if file.format == "TIFF" or "exif" not in file.info:
        return 1
    exif = Image.Exif()
    with suppress(UnreadableImage), _reading("EXIF"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exif.load(file.info["exif"])
        return int(exif.get(_ORIENTATION, 1))
    return 1


def _to_rgb(kind: str, file: ImageFile.ImageFile, data: bytes) -> Image.Image:
    _, extents, _, arguments = file.tile[0] if file.tile else (None,) * 4
    stored_as, frame = arguments if kind == "PNG" else None, extents if kind == "GIF" else None
    _load(kind, file)
    key = file.info.get("transparency")
    # Before Pillow 10.3, a grey PNG of 16 bits has the mode I.
    mode = "I;16" if stored_as == "I;16B" else file.mode
    if mode in ("I", "F") or mode.startswith("I;16S"):
        raise _damaged(kind, "its samples are signed, floating-point or over 16 bits")
    if mode.startswith("I;16"):  # `convert` would clip these to white.
        samples = np.asarray(file)
        grey = (samples >> 8).astype(np.uint8)
        if key is not None:
            grey[samples == key] = 255
        return Image.fromarray(grey).convert("RGB")
    if key is not None and stored_as == "RGB;16B":  # Pillow keeps only each sample's high byte.
        low = _open("PNG", data)
        tile: Any = getattr(ImageFile, "_Tile", lambda *values: values)  # A tuple before Pillow 11.
        low.tile = [tile(*low.tile[0][:3], "RGB;16L")]
        rgb = np.array(file)
        rgb[(rgb.astype(np.uint16) << 8 | np.asarray(_load(kind, low)) == key).all(axis=2)] = 255
        return Image.fromarray(rgb)
    if stored_as in ("L;2", "L;4") and key is not None and (chunk := _GREY_KEY.search(data)):
        # Not every Pillow scales the transparent level as it scales the samples.
        file.info["transparency"] = ord(chunk[1]) * (85 if stored_as == "L;2" else 17)
    if frame and frame != (0, 0, *file.size):  # The rest of the canvas is transparent.
        page = Image.new("RGB", file.size, "white")
        page.paste(_on_white(_convert(kind, file, "RGBA").crop(frame)), frame)
        return page
    has_alpha = file.mode.endswith(("A", "a")) or (file.palette and file.palette.mode == "RGBA")
    if has_alpha or key is not None:
        return _on_white(_convert(kind, file, "RGBA"))
    return file if file.mode == "RGB" else _convert(kind, file, "RGB")


def _convert(kind: str, file: ImageFile.ImageFile, mode: str) -> Image.Image:
    """Pillow first looks at a file's palette and transparency here, and may find them damaged."""
    try:
        return file.convert(mode)
    except ValueError as error:
        raise _damaged(kind, str(error)) from error


def _on_white(rgba: Image.Image) -> Image.Image:
    page = Image.new("RGB", rgba.size, "white")
    page.paste(rgba, mask=rgba)
    return page


def _from_struct(image: Decoded) -> Image.Image:
    height, width, channels, data = image
    if height < 0:
        raise UnreadableImage("the image struct marks a file that was not decoded")
    if channels not in (1, 3, 4) or len(data) != height * width * channels:
        raise UnreadableImage(
            f"the image struct has {len(data)} bytes for {width} x {height} pixels of {channels} "
            "channels; it needs 1, 3 or 4 channels of one byte each"
        )
    _check_size(width, height)
    if channels == 1:
        return Image.frombytes("L", (width, height), data).convert("RGB")
    if channels == 3:
        return Image.frombytes("RGB", (width, height), data, "raw", "BGR")
    return _on_white(Image.frombytes("RGBA", (width, height), data, "raw", "BGRA"))
