"""Both backends give a model the tensor that its training code would."""

import io
import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import models
import sparkdeep
from images import encode, exif, noise, plain, stored_as
from sparkdeep.models.description import read_description
from sparkdeep.runtime import resize
from sparkdeep.runtime.geometry import Axis, axes

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def reference(image, size, crop_pct, mode, interpolation):
    """timm's evaluation transform, on Pillow alone."""
    height, width = size
    target = math.floor(width / crop_pct), math.floor(height / crop_pct)
    if mode == "squash":
        full = target
    elif target[0] == target[1]:
        full = tuple(int(target[0] * side / min(image.size)) for side in image.size)
    else:
        ratio = min(image.width / target[0], image.height / target[1])
        full = round(image.width / ratio), round(image.height / ratio)
    method = Image.Resampling[interpolation.upper()]
    resized = image.resize((full[0], image.height), method).resize(full, method)
    left, top = round((full[0] - width) / 2), round((full[1] - height) / 2)
    crop = np.asarray(resized.crop((left, top, left + width, top + height)), np.float32)
    return ((crop / 255 - np.float32(MEAN)) / np.float32(STD)).transpose(2, 0, 1)


@given(
    shape=st.tuples(st.integers(1, 400), st.integers(1, 400)),
    orientation=st.integers(1, 8),
    kind=st.sampled_from(["JPEG", "PNG"]),
    size=st.sampled_from([(32, 32), (17, 40), (1, 1), (50, 9)]),
    crop_pct=st.sampled_from([1.0, 0.95, 0.875, 0.5]),
    mode=st.sampled_from(["center", "squash"]),
    interpolation=st.sampled_from(["bilinear", "bicubic"]),
)
@example(
    shape=(1, 1),
    orientation=1,
    kind="PNG",
    size=(32, 32),
    crop_pct=0.875,
    mode="center",
    interpolation="bicubic",
)
@example(
    shape=(3, 5000),
    orientation=6,
    kind="PNG",
    size=(32, 32),
    crop_pct=0.875,
    mode="center",
    interpolation="bicubic",
)
def test_same_tensor(
    backend, tmp_path_factory, shape, orientation, kind, size, crop_pct, mode, interpolation
):
    model = models.input_model(
        tmp_path_factory.mktemp("model"),
        input_size=[3, *size],
        crop_pct=crop_pct,
        crop_mode=mode,
        interpolation=interpolation,
        mean=MEAN,
        std=STD,
    )
    file = encode(noise(*shape), kind, exif=exif(orientation))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    (tensor,) = sparkdeep.Embedder(model, backend=backend).predict([file])
    expected = reference(upright, size, crop_pct, mode, interpolation)
    np.testing.assert_array_equal(np.float32(tensor), expected.ravel())


@given(
    length=st.integers(1, 60),
    resized=st.integers(61, 900),
    cubic=st.booleans(),
    data=st.data(),
)
def test_the_sliver_path_has_pillows_bytes(length, resized, cubic, data):
    axis = Axis(length, resized, data.draw(st.integers(0, resized - 20)), 20)
    image = Image.fromarray(noise(length, length))
    method = Image.Resampling.BICUBIC if cubic else Image.Resampling.BILINEAR
    full = np.asarray(image.resize((resized, length), method).resize((resized, resized), method))
    window = slice(axis.offset, axis.offset + 20)
    np.testing.assert_array_equal(
        resize._resize_sliver(image, axis, axis, cubic), full[window, window]
    )


@pytest.mark.parametrize("size", [(1, 1), (1, 20_000), (20_000, 1)])
def test_slivers(backend, tmp_path, size):
    model = models.colour_model(tmp_path, preprocessing={"input_size": [3, 512, 512]})
    (labels,) = sparkdeep.Classifier(model, backend=backend).predict([plain("green", size)])
    assert labels[0].label == "green"


@pytest.mark.parametrize(("rounding", "left"), [("nearest", 2), ("down", 1)])
def test_crop_rounding(backend, tmp_path, rounding, left):
    model = models.input_model(tmp_path, input_size=[3, 4, 4], crop_rounding=rounding)
    source = noise(4, 7)
    (tensor,) = sparkdeep.Embedder(model, backend=backend).predict([encode(source)])
    expected = source[:, left : left + 4].transpose(2, 0, 1) / np.float32(255)
    np.testing.assert_array_equal(np.float32(tensor), expected.ravel())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tall_photo_can_be_resized_vertically_first(backend, tmp_path, orientation):
    steps = {"input_size": [3, 16, 24], "crop_mode": "squash", "first_pass": "by_shape"}
    embed = sparkdeep.Embedder(models.input_model(tmp_path, **steps), backend=backend)
    for (width, height), between in [((40, 300), (40, 16)), ((300, 140), (24, 140))]:
        upright = Image.fromarray(noise(height, width))
        (tensor,) = embed.predict([stored_as(upright, orientation)])
        expected = np.float32(upright.resize(between).resize((24, 16))).transpose(2, 0, 1) / 255
        np.testing.assert_array_equal(np.float32(tensor), expected.ravel())


@given(
    shape=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    mode=st.sampled_from(["fit", "letterbox"]),
)
def test_a_detectors_input_shows_the_whole_photo(backend, tmp_path_factory, shape, mode):
    folder = tmp_path_factory.getbasetemp() / mode
    model = models.input_model(folder, input_size=[3, 30, 50], crop_mode=mode)
    photo = Image.fromarray(noise(*shape))
    (tensor,) = sparkdeep.Embedder(model, backend=backend).predict([encode(photo)])
    x, y = axes(*photo.size, read_description(model, "model").preprocessing)
    assert abs(x.resized * photo.height - y.resized * photo.width) <= 1.5 * sum(shape)
    expected = Image.new("RGB", (x.size, y.size), (114,) * 3)
    shown = photo.resize((x.resized, photo.height)).resize((x.resized, y.resized))
    expected.paste(shown, (-x.offset, -y.offset))
    np.testing.assert_array_equal(
        np.float32(tensor), np.float32(expected).transpose(2, 0, 1).ravel() / 255
    )
