"""The names that sparkdl's programs use."""

import numpy as np
import pytest

from images import encode, noise
from sparkdeep import ImageSchema
from sparkdeep.image import imageIO

RGB = noise(5, 7)


@pytest.fixture
def folder(spark, tmp_path):
    (tmp_path / "deeper").mkdir()
    for name, data in {
        "_a.png": encode(RGB),
        "bad.jpg": b"text",
        "deeper/b.png": encode(RGB),
    }.items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


def test_both_readers_give_sparks_structs(spark, folder):
    built_in = ImageSchema.readImages(folder)
    custom = imageIO.readImagesWithCustomFn(folder, decode_f=imageIO.PIL_decode, numPartition=3)
    assert built_in.schema.simpleString() == ImageSchema.imageSchema.simpleString()
    good, bad = rows = sorted(row.image for row in built_in.collect())
    assert sorted(row.image for row in built_in.unionAll(custom).collect()) == sorted(rows * 2)
    assert good[:5] == (f"file:{folder}/_a.png", 5, 7, 3, ImageSchema.ocvTypes["CV_8UC3"])
    np.testing.assert_array_equal(ImageSchema.toNDArray(good), RGB[..., ::-1])
    assert bad == (f"file:{folder}/bad.jpg", -1, -1, -1, -1, b"")


def test_read_images_options(folder):
    images = ImageSchema.readImages(folder, recursive=True, numPartitions=3, dropImageFailures=True)
    assert images.rdd.getNumPartitions() == 3
    assert [row.height for row in images.select("image.height").collect()] == [5, 5]


@pytest.mark.parametrize(
    ("channels", "mode", "order"), [(1, 0, 0), (3, 16, [2, 1, 0]), (4, 24, [2, 1, 0, 3])]
)
def test_arrays_structs_and_pil(channels, mode, order):
    array = noise(5, 7, channels)
    struct = imageIO.imageArrayToStruct(array, "here")
    assert struct[:5] == ("here", 5, 7, channels, mode)
    np.testing.assert_array_equal(imageIO.imageStructToArray(struct), array)
    np.testing.assert_array_equal(imageIO.imageStructToPIL(struct), array[..., order])
    floats = imageIO.imageArrayToStruct(array[None] / np.float32(2))
    np.testing.assert_array_equal(imageIO.imageStructToArray(floats), array / 2)
    with pytest.raises(ValueError, match="uint8 or float32"):
        imageIO.imageArrayToStruct(array.astype(int))
