"""`sparkdeep.show`."""

import base64
import io
from html.parser import HTMLParser

import pytest
from PIL import Image

import models
import sparkdeep
from images import READS_AVIF, encode, exif, noise, plain, table, written
from sparkdeep.backends.driver import choice
from sparkdeep.backends.driver.python import PythonBackend

NASTY = "<img src=x onerror=\"alert('a')\">&"


class Page(HTMLParser):
    def __init__(self, gallery):
        super().__init__()
        self.tags, self.text, self.pictures = set(), [], []
        self.feed(gallery.html)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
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
