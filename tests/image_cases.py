"""Image files with their right pixels, or with why they cannot be read."""

import io
import struct

import numpy as np
from PIL import Image, ImageCms

from images import (
    encode,
    exif,
    noise,
    pixels,
    plain,
    png_chunk,
    raw_png,
    written,
)

RGB = noise(24, 40)
JPEG = encode(RGB, "JPEG")
PROGRESSIVE = encode(RGB, "JPEG", progressive=True)
FEWER_SCANS = PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xc4")]
RESTARTS = written("restarts.jpg")
FEW_RESTARTS = written("few-restarts.jpg")
PNG = encode(RGB)
WHITE, RED = [255] * 3, [255, 0, 0]


def grey(*levels):
    return [[[level] * 3 for level in levels]]


def as_pillow_reads(data):
    return data, pixels(data)


def turned(kind, orientation):
    data = encode(RGB, kind, exif=exif(orientation), lossless=True)
    stored = pixels(encode(RGB, kind, lossless=True))
    across = stored.swapaxes(0, 1) if orientation > 4 else stored
    down, right = [(1, 1), (1, -1), (-1, -1), (-1, 1)][(orientation - 1) % 4]
    return data, across[::down, ::right]


def with_segment(jpeg, marker, body):
    return jpeg[:2] + bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body + jpeg[2:]


def swapped_profile():
    """sRGB with red and blue exchanged, so that applying it cannot go unnoticed."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")


CMYK = encode(Image.frombytes("CMYK", (40, 24), noise(24, 40, 4).tobytes()), "JPEG")
TRANSFORM = CMYK.index(b"Adobe") + 11
FRAMES = {"save_all": True, "append_images": [Image.new("RGB", (8, 8), "blue")]}
FIRST_FRAME = Image.new("RGB", (8, 8), "red")

WEBP = encode(RGB, "WEBP")
CLEAR = encode(noise(24, 40, 4), "WEBP")
ALPHA = CLEAR.index(b"ALPH") + 8
RED_GIF = plain("red", (1, 1), "GIF")


def on_white(file):
    """Its frame is `RGB` after lossy compression, at 10, 6."""
    page = np.full((48, 64, 3), 255)
    page[6:30, 10:50] = pixels(file)[6:30, 10:50]
    return page


def tiff_of_equal_strips(strip, count):
    """An LZW TIFF that stores the RGB image `strip` once, and shows it `count` times."""
    single = encode(strip, "TIFF", compression="tiff_lzw", strip_size=2**30)
    tags = Image.open(io.BytesIO(single)).tag_v2
    lists = struct.pack(f"<{2 * count}I", *tags[273] * count, *tags[279] * count)
    entries = [
        (256, 1, strip.width),
        (257, 1, strip.height * count),
        (258, 1, 8),  # bits in a sample
        (259, 1, 5),  # LZW
        (262, 1, 2),  # RGB
        (273, count, len(single)),  # where each strip starts
        (277, 1, 3),  # samples in a pixel
        (278, 1, strip.height),
        (279, count, len(single) + 4 * count),  # how long each strip is
    ]
    directory = b"".join(struct.pack("<HHII", tag, 4, n, value) for tag, n, value in entries)
    start = struct.pack("<I", len(single) + len(lists))
    return b"II*\0" + start + single[8:] + lists + struct.pack("<H", 9) + directory + bytes(4)


ON_CANVAS = written("small-first-frame.webp")
BLANK_PAGE = encode(Image.new("RGB", (1000, 1000)), "TIFF", compression="tiff_deflate")

# JPEGs with enough blocks to be read without their last, and the side of a block.
PHOTO = Image.fromarray(noise(78, 93))
MANY_BLOCKS = {
    "4:2:0": (encode(PHOTO, "JPEG"), 16),
    "4:2:2": (encode(PHOTO, "JPEG", subsampling=1), 16),
    "4:4:4": (encode(PHOTO, "JPEG", subsampling=0), 8),
    "grey": (encode(PHOTO.convert("L"), "JPEG"), 8),
    "CMYK": (encode(PHOTO.convert("CMYK"), "JPEG"), 8),
    "restart markers": (written("restart-in-each-block.jpg"), 16),
}

READABLE = {
    **{
        f"{kind} orientation {n}": turned(kind, n)
        for kind in ("JPEG", "PNG", "WEBP", "TIFF")
        for n in range(1, 9)
    },
    "orientation out of range": (encode(RGB, "JPEG", exif=exif(9)), pixels(JPEG)),
    "damaged EXIF": (with_segment(JPEG, 0xE1, b"Exif\0\0MM\0*\xff\xff"), pixels(JPEG)),
    "EXIF after the pixels": (
        PNG[:-12] + png_chunk(b"eXIf", exif(3)[6:]) + PNG[-12:],
        RGB[::-1, ::-1],
    ),
    "grey, 1 bit": (raw_png([[0, 1]], 1, 0), grey(0, 255)),
    "grey, 2 bits": (raw_png([[0, 1, 2, 3]], 2, 0), grey(0, 85, 170, 255)),
    "grey, 4 bits": (raw_png([[0, 7, 15]], 4, 0), grey(0, 119, 255)),
    "grey, 8 bits": (raw_png([[0, 100, 255]], 8, 0), grey(0, 100, 255)),
    "grey, 16 bits": (raw_png([[0, 25700, 65535]], 16, 0), grey(0, 100, 255)),
    "colour, 16 bits": (raw_png([[[257, 25700, 65535]]], 16, 2), [[[1, 100, 255]]]),
    "palette": (raw_png([[1, 0]], 1, 3, (b"PLTE", bytes(WHITE + RED))), [[RED, WHITE]]),
    "alpha": (
        raw_png([[[255, 0, 0, 255], [0, 0, 0, 0], [0, 100, 0, 128]]], 8, 6),
        [[RED, WHITE, [127, 177, 127]]],
    ),
    "alpha, 16 bits": (raw_png([[[0, 0, 0, 0x8080]]], 16, 6), grey(127)),
    "grey and alpha": (raw_png([[[100, 255], [0, 0]]], 8, 4), grey(100, 255)),
    "grey and alpha, 16 bits": (raw_png([[[25700, 65535], [0, 0]]], 16, 4), grey(100, 255)),
    "transparent palette entry": (
        raw_png([[0, 1]], 8, 3, (b"PLTE", bytes([0, 0, 0, *RED])), (b"tRNS", b"\0")),
        [[WHITE, RED]],
    ),
    **{
        f"transparent grey, {depth} bits": (
            raw_png([[0, 1, 2]], depth, 0, (b"tRNS", b"\0\1")),
            grey(0, 255, level),
        )
        for depth, level in ((2, 170), (4, 34), (8, 2), (16, 0))
    },
    "transparent black, 1 bit": (raw_png([[0, 1]], 1, 0, (b"tRNS", b"\0\0")), grey(255, 255)),
    **{
        f"transparent colour, {depth} bits": (
            raw_png([[[1, 2, 3], [1, 2, 4]]], depth, 2, (b"tRNS", b"\0\1\0\2\0\3")),
            [[WHITE, other]],
        )
        for depth, other in ((8, [1, 2, 4]), (16, [0, 0, 0]))
    },
    "PNG with no end chunk": (PNG[:-12], RGB),
    "bytes after a PNG": (PNG + b"trailer", RGB),
    **{
        f"JPEG subsampling {n}": as_pillow_reads(encode(RGB, "JPEG", subsampling=n))
        for n in range(3)
    },
    "grey JPEG": as_pillow_reads(encode(RGB[..., 0], "JPEG")),
    "RGB JPEG": as_pillow_reads(written("rgb.jpg")),
    "progressive": as_pillow_reads(PROGRESSIVE),
    "restart markers": as_pillow_reads(RESTARTS),
    "CMYK": as_pillow_reads(CMYK),
    "YCCK": as_pillow_reads(CMYK[:TRANSFORM] + b"\2" + CMYK[TRANSFORM + 1 :]),
    "JPEG profile": (encode(RGB, "JPEG", icc_profile=swapped_profile()), pixels(JPEG)),
    "damaged profile": (encode(RGB, "JPEG", icc_profile=b"nonsense" * 30), pixels(JPEG)),
    "PNG profile": (encode(RGB, icc_profile=swapped_profile()), RGB),
    "no JFIF segment": (JPEG[:2] + JPEG[20:], pixels(JPEG)),
    "bytes between segments": (JPEG[:20] + b"\0\0\0" + JPEG[20:], pixels(JPEG)),
    "no end marker": (JPEG[:-2], pixels(JPEG)),
    "progressive, no end marker": (PROGRESSIVE[:-2], pixels(PROGRESSIVE)),
    "progressive, saved without its last scan": as_pillow_reads(FEWER_SCANS + b"\xff\xd9"),
    "restart markers, no end marker": (RESTARTS[:-2], pixels(RESTARTS)),
    "bytes after the end marker": (JPEG + b"\xff\xda trailer" * 9, pixels(JPEG)),
    "a second JPEG after a progressive one": (PROGRESSIVE + JPEG, pixels(PROGRESSIVE)),
    "all grey, as a cut file's padding is": (plain((128,) * 3, kind="JPEG"), [[[128] * 3] * 8] * 8),
    **{
        f"first frame of a {kind}": (
            encode(FIRST_FRAME, kind, lossless=True, **FRAMES),
            np.asarray(FIRST_FRAME),
        )
        for kind in ("PNG", "GIF", "TIFF", "WEBP")
    },
    "TIFF far smaller than its pixels": as_pillow_reads(BLANK_PAGE),
    "half an end marker": (JPEG[:-1], pixels(JPEG)),
    "BMP": (encode(RGB, "BMP"), RGB),
    "GIF with a first frame smaller than its canvas": (
        RED_GIF[:6] + struct.pack("<HH", 3, 1) + RED_GIF[10:].replace(b",\0\0", b",\1\0", 1),
        [[WHITE, RED, WHITE]],
    ),
    "lossy WebP": as_pillow_reads(WEBP),
    "bytes after a WebP": (WEBP + b"trailer", pixels(WEBP)),
    "WebP with alpha": (
        encode(Image.new("RGBA", (2, 1), (0, 100, 0, 128)), "WEBP", lossless=True),
        [[[127, 177, 127]] * 2],
    ),
    "lossy WebP with a first frame smaller than its canvas": (ON_CANVAS, on_white(ON_CANVAS)),
}

SIZE_AT = JPEG.index(b"\xff\xc0") + 5
UNREADABLE = {
    "empty": (b"", "the file is empty"),
    "text": (b"<html>Not found</html>", "not an image"),
    "JPEG cut in its header": (JPEG[:100], "JPEG file is cut short"),
    "JPEG cut in the middle": (JPEG[:-300], "it ends early"),
    "JPEG cut near its end": (JPEG[:-8], "it ends early"),
    "JPEG cut, then given an end marker": (RESTARTS[:1500] + b"\xff\xd9", "it ends early"),
    "JPEG cut at a restart marker": (RESTARTS[: RESTARTS.index(b"\xff\xd1")], "it ends early"),
    "cut JPEG with a thumbnail": (with_segment(JPEG, 0xE5, JPEG)[:-300], "it ends early"),
    "progressive JPEG cut": (PROGRESSIVE[:-60], "it ends early"),
    "progressive JPEG cut between scans": (FEWER_SCANS, "it ends early"),
    "progressive JPEG cut, then given an end marker": (
        FEWER_SCANS[:-40] + b"\xff\xd9",
        "it ends early",
    ),
    "CMYK JPEG cut": (CMYK[:-300], "it ends early"),
    "CMYK JPEG cut, then given an end marker": (CMYK[:-600] + b"\xff\xd9", "it ends early"),
    "JPEG of one block, cut": (encode(noise(16, 16), "JPEG")[:-40], "it ends early"),
    "WebP cut": (WEBP[:-50], "WebP file is cut short"),
    "WebP with damaged alpha": (CLEAR[:ALPHA] + b"\xff" + CLEAR[ALPHA + 1 :], "damaged"),
    "PNG cut": (PNG[:1000], "it ends early"),
    "huge PNG": (raw_png([[0]], 8, 0, size=(16001, 16000)), "over the limit of 256 megapixels"),
    "long PNG": (raw_png([[0]], 8, 0, size=(1, 70000)), "65500 pixels a side"),
    "huge JPEG": (JPEG[:SIZE_AT] + b"\xf0\0\xf0\0" + JPEG[SIZE_AT + 4 :], "61440 x 61440, over"),
}
