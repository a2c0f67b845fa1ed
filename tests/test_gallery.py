"""`sparkdeep.show`."""

import base64
import io
from html.parser import HTMLParser

import pytest
from PIL import Image
from pyspark.sql import functions as F

import models
import sparkdeep
from images import READS_AVIF, encode, exif, noise, plain, stored_as, table, with_patches, written
from sparkdeep.backends.driver import choice
from sparkdeep.backends.driver.python import PythonBackend

NASTY = "<img src=x onerror=\"alert('a')\">&"


class Page(HTMLParser):
    def __init__(self, gallery):
        super().__init__()
        self.tags, self.text, self.pictures = set(), [], []
        self.boxes = []
        self.feed(gallery.html)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
        if "sd-box" in dict(attributes).get("class", ""):
            self.boxes.append(dict(attributes)["style"].split(";")[0])
        if tag == "img":
            data = dict(attributes)["src"].removeprefix("data:image/jpeg;base64,")
            self.pictures.append(Image.open(io.BytesIO(base64.b64decode(data))))

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture
def folder(spark, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / f"{NASTY}.jpg").write_bytes(
        encode(noise(600, 900), "JPEG", exif=exif(6))
    )
    (tmp_path / "photos" / "empty.png").touch()
    return tmp_path / "photos"


@pytest.mark.parametrize("columns", [["*"], ["path", "y"]])
def test_labels_failures_and_names_that_stay_text(folder, tmp_path, columns):
    model = models.colour_model(tmp_path / "model", labels=[NASTY, "n01234567 lime, green", "blue"])
    photos = sparkdeep.read_images(folder).withColumn("y", sparkdeep.Predictor(model)("content"))
    page = Page(sparkdeep.show(photos.select(*columns)))
    assert {"2 photos, 1 unreadable", f"{NASTY}.jpg", NASTY, "lime", "the file is empty"} <= set(
        page.text
    )
    assert sum(text.endswith("%") for text in page.text) == 3
    assert page.tags.isdisjoint({"onerror", "script", "link", "href"})
    (picture,) = page.pictures
    assert (picture.size, dict(picture.getexif())) == ((200, 300), {})


def test_image_structs_and_stage_outputs(folder, colours):
    stage = sparkdeep.DeepImagePredictor(
        inputCol="image", modelName=colours, decodePredictions=True
    )
    page = Page(sparkdeep.show(stage.transform(sparkdeep.ImageSchema.readImages(folder))))
    assert {"empty.png", "red", "green", "blue"} <= set(page.text)
    assert len(page.pictures) == 1


@pytest.mark.parametrize("with_jars", [True, False])
def test_executors_shrink_the_pictures(spark, monkeypatch, with_jars):
    if not with_jars:
        monkeypatch.setattr(choice, "choose", lambda *_: PythonBackend())
    halves = Image.new("RGB", (1601, 803), "red")
    halves.paste("blue", (800, 0, 1601, 803))
    files = [encode(halves, exif=exif(6)), written("halves.avif"), b"text", None]
    gallery = sparkdeep.show(table(spark, files))
    turned, *avif = Page(gallery).pictures
    assert (turned.height, [each.width for each in avif]) == (300, [400] * READS_AVIF)
    assert turned.getpixel((70, 20)) == pytest.approx((255, 0, 0), abs=5)
    assert turned.getpixel((70, 280)) == pytest.approx((0, 0, 255), abs=5)
    problems = [card.problem for card in gallery.cards[2:]]
    assert problems == ["the file is not an image of a known format", "there is no image"]


def test_rows_are_bounded(spark, tmp_path):
    photos = table(spark, [plain("red")] * 30)
    gallery = sparkdeep.show(photos)
    assert len(Page(gallery).pictures) == 24
    assert "The first 24 photos" in gallery._repr_html_()
    gallery.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().startswith("<!doctype html>")
    with pytest.raises(ValueError, match="limit must be from 1 to 500"):
        sparkdeep.show(photos, 501)
    with pytest.raises(ValueError, match="needs a column of image bytes"):
        sparkdeep.show(photos.select("id"))


@pytest.mark.parametrize("with_jars", [True, False])
def test_boxes_lie_on_the_upright_photo(spark, monkeypatch, patches, with_jars):
    if not with_jars:
        monkeypatch.setattr(choice, "choose", lambda *_: PythonBackend())
    photo = with_patches((1000, 2000), red=(100, 500, 500, 1000), blue=(0, 0, 100, 100))
    found = table(spark, [stored_as(photo, 6)]).withColumn(
        "y", sparkdeep.Detector(patches)("content")
    )
    page = Page(sparkdeep.show(found))
    assert page.boxes == ["inset: 25.00% 50.00% 50.00% 10.00%", "inset: 0.00% 90.00% 95.00% 0.00%"]
    assert {"1 photo, 2 objects", "red 70%", "blue"} <= set(page.text)
    each = found.select("content", F.inline("y")).withColumn("label", F.lit(NASTY))
    exploded = Page(sparkdeep.show(each))
    assert (exploded.boxes, "onerror" in exploded.tags) == (page.boxes, False)
    crops = Page(sparkdeep.show(each.select(sparkdeep.crop_image("content", "box"), "box")))
    assert (crops.boxes, [picture.size for picture in crops.pictures]) == (
        [],
        [(240, 300), (100, 100)],
    )


def test_each_query_stands_beside_its_matches(spark, towers, tmp_path):
    for colour in ("red", "purple", "blue"):
        (tmp_path / f"{colour}.png").write_bytes(plain(colour))
    embed = sparkdeep.Embedder(towers)
    photos = sparkdeep.read_images(tmp_path).withColumn("v", embed("content"))
    texts = spark.createDataFrame([("blue",), (f"red {NASTY}",)], ["text"])
    found = sparkdeep.nearest(
        texts.withColumn("v", embed("text")), photos.drop("content"), "v", "v", 2
    )
    gallery = sparkdeep.show(found.orderBy(F.desc("rank"), "query.text"))
    names = [text for text in Page(gallery).text if text.startswith(("red", "purple", "blue"))]
    assert names == ["blue", "blue.png", "purple.png", f"red {NASTY}", "red.png", "purple.png"]
    assert (len(Page(gallery).pictures), "onerror" in Page(gallery).tags) == (4, False)
    alike = Page(sparkdeep.show(sparkdeep.nearest(photos, photos, "v", "v", 2), limit=1))
    assert ({"The first 1 query", "1.000"} <= set(alike.text), len(alike.pictures)) == (True, 3)
