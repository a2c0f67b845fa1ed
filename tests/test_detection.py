"""`Detector` and `crop_image`."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

import models
import sparkdeep
from images import apply, encode, noise, plain, stored_as, table, with_patches

BOXES = {"red": (40, 20, 120, 60), "lime": (160, 100, 400, 200), "blue": (0, 120, 20, 140)}
PHOTO = with_patches((400, 200), **BOXES)
BOX = "struct<left: double, top: double, right: double, bottom: double>"


def test_objects_come_likeliest_first(spark, backend, patches):
    detect = sparkdeep.Detector(patches, backend=backend)
    files = [encode(PHOTO), plain("black"), b"text", None]
    found, nothing, unreadable, null = apply(spark, detect, files)
    assert detect.backend == backend
    assert [(each["index"], each.label) for each in found] == [
        (1, "green"),
        (0, "red"),
        (2, "blue"),
    ]
    assert [each.probability for each in found] == pytest.approx([0.9, 0.7, 0.6])
    expected = [BOXES[name] for name in ("lime", "red", "blue")]
    np.testing.assert_allclose([each.box for each in found], expected, atol=1e-3)
    assert found[0].box.__fields__ == ["left", "top", "right", "bottom"]
    assert (nothing, unreadable, null) == ([], None, None)
    assert detect.predict(files) == [found, [], None, None]


def test_threshold_and_top_k(backend, patches):
    def labels(predict):
        return [each.label for each in predict.predict([encode(PHOTO)])[0]]

    assert labels(sparkdeep.Detector(patches, 0.65, backend=backend)) == ["green", "red"]
    assert labels(sparkdeep.Detector(patches, 0, 1, backend=backend)) == ["green"]
    assert labels(sparkdeep.Predictor(patches, "objects", threshold=0.8, backend=backend)) == [
        "green"
    ]
    (row,) = sparkdeep.Predictor(patches, backend=backend).predict([b""])
    assert row.asDict() == {"objects": None, "error": "the file is empty"}


@pytest.mark.parametrize("mode", ["fit", "letterbox", "squash"])
def test_boxes_are_in_the_upright_photos_pixels(backend, tmp_path, mode):
    model = models.patch_detector(tmp_path, crop_mode=mode)
    tall = with_patches((100, 3000), red=(0, 1500, 100, 2400))
    files = [*(stored_as(PHOTO.resize((300, 200), 0), turn) for turn in range(1, 9)), encode(tall)]
    *turned, (in_tall,) = sparkdeep.Detector(model, backend=backend).predict(files)
    np.testing.assert_allclose([found[1].box for found in turned], [(30, 20, 90, 60)] * 8, atol=1)
    np.testing.assert_allclose(in_tall.box, (0, 1500, 100, 2400), atol=0.1)


def test_boxes_are_clipped(backend, tmp_path):
    model = models.patch_detector(tmp_path, crop_mode="letterbox", mean=[-1, 0, 0])
    ((everything,),) = sparkdeep.Detector(model, backend=backend).predict(
        [plain("black", (50, 10))]
    )
    assert everything.box == (0, 0, 50, 10)


@pytest.mark.slow
def test_a_hundred_megapixels(spark, backend, patches):
    upright = with_patches((8200, 12300), red=(4100, 8200, 6150, 12300))
    photos = table(spark, [stored_as(upright, 6, "JPEG")])
    found = photos.select(
        "content", F.inline(sparkdeep.Detector(patches, backend=backend)("content"))
    )
    crop = sparkdeep.crop_image("content", "box", backend)
    (row,) = found.select(
        "box", crop.width, crop.height, F.substring(crop.data, 90_001, 3)
    ).collect()
    np.testing.assert_allclose(row[0], (4100, 8200, 6150, 12300), atol=0.1)
    assert row[1:3] == (2050, 4100)
    np.testing.assert_allclose(list(row[3]), (0, 0, 255), atol=3)


def test_detect_explode_crop_and_embed(spark, backend, patches, colours, tmp_path):
    for turn in (1, 6):
        (tmp_path / f"{turn}.png").write_bytes(stored_as(PHOTO, turn))
    (tmp_path / "empty.png").touch()
    detect = sparkdeep.Detector(patches, backend=backend)
    embed = sparkdeep.Embedder(colours, backend=backend)
    objects = sparkdeep.read_images(tmp_path).select("*", F.inline(detect("content")))
    by_path = F.struct(F.lit(None).cast("binary").alias("bytes"), "path")
    for image in ("content", sparkdeep.decode_image("content", backend), by_path):
        rows = objects.select("index", embed(sparkdeep.crop_image(image, "box", backend))).collect()
        assert sorted(rows) == [(i, list(np.eye(3)[i])) for i in (0, 0, 1, 1, 2, 2)]


def test_the_methods_for_java(spark, patches):
    assert sparkdeep.Detector(patches).backend == "jvm"
    java = spark._jvm.sparkdeep.SparkDeep
    (found,) = (
        java.detector(str(patches))
        .withTopK(2)
        .withThreshold(0.8)
        .predict([bytearray(encode(PHOTO))])
    )
    assert found.toString() == "Detection(1,green,0.9,Box(160.0,100.0,400.0,200.0))"
    rows = spark.createDataFrame(
        [(encode(PHOTO), (0.0, 0.0, 3.0, 4.0))], f"content binary, box {BOX}"
    )
    crop = Column(java.cropImage(rows.content._jc, rows.box._jc))
    sides = rows.select(F.array(crop.width, crop.height).alias("v"))._jdf
    matches = DataFrame(java.nearest(sides, sides, "v", "v", 1, "dot"), spark)
    assert matches.collect() == [(([3, 4],), ([3, 4],), 25.0, 1)]


def crops(spark, backend, rows, kind=BOX):
    frame = spark.createDataFrame(rows, f"content binary, box {kind}").coalesce(1)
    found = frame.select(sparkdeep.crop_image("content", "box", backend)).collect()
    return [
        crop and np.frombuffer(crop.data, np.uint8).reshape(crop.height, crop.width, 3)[..., ::-1]
        for (crop,) in found
    ]


def span(length):
    start = st.floats(0, length - 2, width=32)
    return start.flatmap(lambda a: st.tuples(st.just(a), st.floats(a + 1.5, length)))


@settings(max_examples=4, phases=[Phase.generate])  # Shrinking would take hundreds of jobs.
@given(st.lists(st.tuples(st.integers(1, 8), span(23), span(17)), min_size=10, max_size=30))
def test_a_crop_has_the_upright_photos_pixels(spark, backend, cases):
    photos = {turn: Image.fromarray(noise(17, 23, seed=turn)) for turn in range(1, 9)}
    boxes = [(turn, (xs[0], ys[0], xs[1], ys[1])) for turn, xs, ys in sorted(cases)]
    found = crops(spark, backend, [(stored_as(photos[turn], turn), box) for turn, box in boxes])
    for crop, (turn, box) in zip(found, boxes, strict=True):
        np.testing.assert_array_equal(crop, photos[turn].crop([int(side + 0.5) for side in box]))


def test_boxes_at_the_edge_of_sense(spark, backend):
    pixels, far, nan = noise(4, 6), float("inf"), float("nan")
    nothing = [(2.0, 1.0, 2.0, 3.0), (3.0, 3.0, 1.0, 1.0), (7.0, 0.0, 9.0, 2.0), None]
    nothing += [(nan, 0.0, 2.0, 2.0), (0.0, None, 2.0, 2.0)]
    rows = [
        (encode(pixels), box) for box in [(-far, -3.0, far, 9.0), (1.1, 1.1, 1.2, 1.2), *nothing]
    ]
    rows += [(file, (0.0, 0.0, 1.0, 1.0)) for file in (None, b"text")]
    whole, tiny, *nulls = crops(spark, backend, rows)
    np.testing.assert_array_equal(whole, pixels)
    np.testing.assert_array_equal(tiny, pixels[1:2, 1:2])
    assert nulls == [None] * 8
    other = "struct<name: string, top: int, left: long, right: short, bottom: int>"
    (crop,) = crops(spark, backend, [(encode(pixels), ("a", 1, 2, 5, 3))], other)
    np.testing.assert_array_equal(crop, pixels[1:3, 2:5])


def test_mistakes_name_their_fix(spark, backend, patches, colours):
    with pytest.raises(sparkdeep.ModelError, match="a model that finds objects, such as DETR"):
        sparkdeep.Detector(colours)
    for wrong in (sparkdeep.Classifier, sparkdeep.Embedder):
        with pytest.raises(sparkdeep.ModelError, match="It is a detector: use Detector"):
            wrong(patches)
    with pytest.raises(ValueError, match="threshold must be a probability from 0 to 1, not 50"):
        sparkdeep.Detector(patches, 50)
    with pytest.raises(sparkdeep.ModelError, match="write hf://facebook/detr-resnet-50"):
        sparkdeep.Detector("facebook/detr-resnet-50")
    photos = table(spark, []).withColumn(
        "y", sparkdeep.Detector(patches, backend=backend)("content")
    )
    with pytest.raises(AnalysisException, match="A box is a struct of the numbers left, top"):
        photos.select(sparkdeep.crop_image("content", "y", backend))
