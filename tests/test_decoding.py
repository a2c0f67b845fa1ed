"""The model sees what a viewer shows, and both backends make the same pixels."""

import io
import struct
import zlib
from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageFile
from pyspark.sql import functions as F

import sparkdeep
from images import (
    READS_AVIF,
    apply,
    encode,
    exif,
    noise,
    pixels,
    plain,
    png_chunk,
    raw_png,
    written,
)
from sparkdeep.runtime.decode import decode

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


def to_rgb(image):
    assert (image.nChannels, image.mode) == (3, 16)
    return np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)[..., ::-1]


@pytest.fixture(scope="module")
def results(spark, backend):
    """Good and bad files go through together, so that none may affect another."""
    cases = READABLE | UNREADABLE
    files = [data for data, _ in cases.values()]
    decoded = apply(spark, partial(sparkdeep.decode_image, backend=backend), files)
    errors = apply(spark, partial(sparkdeep.image_error, backend=backend), files)
    return dict(zip(cases, zip(decoded, errors, strict=True), strict=True))


@pytest.mark.parametrize("case", READABLE)
def test_readable(results, case):
    image, error = results[case]
    assert error is None
    np.testing.assert_array_equal(to_rgb(image), np.asarray(READABLE[case][1]))


@pytest.mark.parametrize("case", UNREADABLE)
def test_unreadable(results, case):
    image, error = results[case]
    assert image is None
    assert UNREADABLE[case][1] in error


@pytest.mark.parametrize(("kind", "name"), [("AVIF", "AVIF"), ("HEIF", "HEIC")])
def test_formats_that_only_python_reads(spark, backend, colours, kind, name):
    import pillow_heif

    pillow_heif.register_heif_opener()
    predict = sparkdeep.Predictor(colours, ["labels", "error"], backend=backend)
    file = written("halves.avif") if kind == "AVIF" else plain("green", (64, 64), kind)
    (result,) = apply(spark, predict, [file])
    if backend == "python" and kind == "AVIF" and not READS_AVIF:
        assert result.error == "reading AVIF files needs Pillow 11.3 or later"
    elif backend == "python" and kind == "AVIF":
        assert [each.label for each in result.labels][2] == "green"  # It is red and blue.
    elif backend == "python":
        assert result.labels[0].label == "green"
    else:
        assert f'cannot read {name} files; use backend="python"' in result.error


def test_a_bmp_that_older_pillows_misread(spark, backend):
    """Four bits a pixel, run-length coded: three pixels as they are, and the picture's end."""
    palette, runs = bytes([0, 0, 255, 0, 255, 255, 255, 0]), bytes([0, 3, 0x01, 0x10, 0, 1])
    header = struct.pack("<IiiHHIIiiII", 40, 3, 1, 1, 4, 2, len(runs), 0, 0, 2, 0)
    file = b"BM" + struct.pack("<III", 62 + len(runs), 0, 62) + header + palette + runs
    (image,) = apply(spark, partial(sparkdeep.decode_image, backend=backend), [file])
    if backend == "python" and int(Image.__version__.split(".")[0]) < 13:
        assert image is None
    else:
        assert to_rgb(image).tolist() == [[RED, WHITE, WHITE]]


def test_hundred_megapixels_two_at_once(spark, backend, colours):
    image = Image.new("RGB", (10_000, 10_000), "blue")
    files = [encode(image, "JPEG"), encode(image.convert("RGBA"), compress_level=1)]
    classify = sparkdeep.Classifier(colours, backend=backend)
    labels = apply(spark, classify, [files[0], files[1], files[0], files[1]])
    assert [row[0].label for row in labels] == ["blue"] * 4


def test_a_photo_past_pillows_own_limit(backend, colours):
    limit, file = Image.MAX_IMAGE_PIXELS, encode(Image.new("L", (16320, 12240), 200), "JPEG")
    (result,) = sparkdeep.Predictor(colours, backend=backend).predict([file])
    assert (result.error, Image.MAX_IMAGE_PIXELS) == (None, limit)


@pytest.mark.slow
def test_a_tiff_of_250_megapixels(backend, colours):
    file = tiff_of_equal_strips(Image.new("RGB", (16_000, 625), "blue"), 25)
    (labels,) = sparkdeep.Classifier(colours, backend=backend).predict([file])
    assert labels[0].label == "blue"


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["no end marker", "end marker"])
def test_a_jpeg_may_lack_its_last_block_and_no_more(spark, backend, ending):
    lost = [*range(3, 20), *range(20, 400, 7)]
    cuts = [(kind, file[:-n] + ending) for kind, (file, _) in MANY_BLOCKS.items() for n in lost]
    images = apply(spark, partial(sparkdeep.decode_image, backend=backend), [c for _, c in cuts])
    read = Counter()
    for (kind, cut), image in zip(cuts, images, strict=True):
        whole, side = MANY_BLOCKS[kind]
        padded = pixels(cut + b"\xff\xd9")
        wrong = np.argwhere((padded != pixels(whole)).any(axis=2))
        # A block's colour reaches one pixel into its neighbours.
        only_last_block = (wrong >= (np.array(padded.shape[:2]) - 1) // side * side - 1).all()
        if image is not None:
            assert only_last_block, (kind, len(whole) - len(cut))
            np.testing.assert_array_equal(to_rgb(image), padded)
            read[kind] += 1
    assert all(10 <= read[kind] < len(lost) for kind in MANY_BLOCKS), read


def test_a_jpeg_without_any_of_its_last_block(spark, backend):
    whole, _ = MANY_BLOCKS["restart markers"]
    last_restart = max(whole.rfind(bytes([0xFF, code])) for code in range(0xD0, 0xD8))
    cuts = [whole[: last_restart + n] + end for n in (0, 1, 2) for end in (b"", b"\xff\xd9")]
    images = apply(spark, partial(sparkdeep.decode_image, backend=backend), cuts)
    for cut, image in zip(cuts, images, strict=True):
        np.testing.assert_array_equal(to_rgb(image)[:63], pixels(whole)[:63])
        np.testing.assert_array_equal(to_rgb(image), pixels(cut + b"\xff\xd9"))


def fail_with(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (Image.Image, "transpose", AttributeError("an old Pillow")),
        (Image.Image, "transpose", IndexError("a bug")),
        (Image.Exif, "load", MemoryError()),
        (ImageFile.ImageFile, "load", MemoryError()),
        (ImageFile.ImageFile, "load", AttributeError("a plug-in for another Pillow")),
        (ImageFile.ImageFile, "load", OSError("decoder zip not available")),
    ],
)
def test_a_fault_that_is_not_the_files_is_raised(monkeypatch, owner, name, error):
    file = encode(RGB, exif=exif(3))
    monkeypatch.setattr(owner, name, fail_with(error))
    with pytest.raises(type(error)):
        decode(file)


def test_a_webp_that_the_jvm_reads_in_bands(spark):
    file = encode(Image.fromarray(RGB).resize((6001, 6001)), "WEBP", method=0)
    image = sparkdeep.decode_image(F.lit(file), backend="jvm")
    found = spark.range(1).select(F.crc32(image.data)).first()[0]
    assert found == zlib.crc32(pixels(file)[..., ::-1].tobytes())


@given(data=st.data(), file=st.sampled_from([JPEG, PROGRESSIVE, FEW_RESTARTS, CMYK, PNG, WEBP]))
def test_a_cut_file_is_whole_or_an_error(backend, colours, data, file):
    predict = sparkdeep.Predictor(colours, ["features", "error"], backend=backend)
    whole, cut = predict.predict([file, file[: data.draw(st.integers(0, len(file)))]])
    assert cut == whole or (cut.features is None and cut.error)


@given(data=st.data(), file=st.sampled_from([file for file, _ in READABLE.values()]))
def test_a_damaged_file_never_fails_the_job(backend, colours, data, file):
    damaged = bytearray(file)
    for _ in range(data.draw(st.integers(1, 4))):
        damaged[data.draw(st.integers(0, min(len(file) - 1, 700)))] = data.draw(st.integers(0, 255))
    (result,) = sparkdeep.Predictor(colours, backend=backend).predict([damaged])
    assert (result.labels is None) != (result.error is None)
