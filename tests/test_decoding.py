"""The model sees what a viewer shows, and both backends make the same pixels."""

import struct
import zlib
from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile
from pyspark.sql import functions as F

import sparkdeep
from image_cases import (
    CMYK,
    FEW_RESTARTS,
    JPEG,
    MANY_BLOCKS,
    PNG,
    PROGRESSIVE,
    READABLE,
    RED,
    RGB,
    UNREADABLE,
    WEBP,
    WHITE,
    tiff_of_equal_strips,
)
from images import (
    READS_AVIF,
    apply,
    encode,
    exif,
    pixels,
    plain,
    written,
)
from sparkdeep.runtime.decode import decode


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
@pytest.mark.thorough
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
