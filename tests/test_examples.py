"""The Python examples, on the pretrained models."""

import runpy

import pytest
from PIL import Image

from images import sample_photos
from processes import ROOT

pytestmark = pytest.mark.slow

CAT, COFFEE, ROCKET = sample_photos("chelsea.png", "coffee.png", "rocket.jpg")


def example(name, *arguments):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"](*map(str, arguments))


def crop(source, trim, target):
    target.parent.mkdir(exist_ok=True)
    image = Image.open(source).convert("RGB")
    image.crop((trim, trim, *image.size)).save(target)


def test_transfer_learning(spark, tmp_path, capsys):
    for folder, source in (("tulips", CAT), ("daisy", COFFEE)):
        for i in range(8):
            crop(source, 5 * i, tmp_path / folder / f"{i}.jpg")
    example("transfer_learning", tmp_path)
    output = capsys.readouterr().out
    assert "held-out photos: 1.000" in output
    assert "espresso" in output


def test_streaming(spark, tmp_path):
    for source in (COFFEE, CAT):
        crop(source, 0, tmp_path / "inbox" / source.name)
        example("streaming", tmp_path / "inbox", tmp_path / "out", "--once")
    rows = sorted(spark.read.parquet(str(tmp_path / "out" / "labels")).collect())
    assert [row.labels[0].label.split()[-1] for row in rows] == ["cat", "espresso"]


def test_near_duplicates(spark, tmp_path, capsys):
    for name, source, trim in [("a", CAT, 0), ("b", CAT, 9), ("c", COFFEE, 0), ("d", ROCKET, 0)]:
        crop(source, trim, tmp_path / f"{name}.jpg")
    (tmp_path / "empty.jpg").touch()
    example("near_duplicates", tmp_path)
    assert capsys.readouterr().out.split()[1:] == [f"file:{tmp_path}/{name}.jpg" for name in "ab"]


def test_search_photos(spark, tmp_path, capsys):
    for source in (CAT, COFFEE, ROCKET):
        crop(source, 0, tmp_path / "photos" / source.name)
    example("search_photos", tmp_path / "photos", tmp_path / "found.html", "a space launch")
    assert capsys.readouterr().out.splitlines()[0].endswith("rocket.jpg")
    assert (tmp_path / "found.html").read_text().count("<img ") == 3


def test_sparse_customers(spark, tmp_path, capsys):
    example("sparse_customers", tmp_path)
    assert float(capsys.readouterr().out.split("%")[0].split()[-1]) > 95
    assert (tmp_path / "model" / "sparse.onnx").exists()


def test_semantic_search(spark, tmp_path, capsys):
    long = "Dogs need a walk each day. " * 36
    (tmp_path / "pets.TXT").write_bytes(f"{long}\r\rKittens sleep all day.\r".encode("utf-8-sig"))
    (tmp_path / "money.md").write_text("Interest rates rose again.")
    (tmp_path / "notepad.txt").write_text("Cats nap for hours.", "utf-16")
    example("semantic_search", tmp_path, "How long do kittens sleep?")
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1].endswith("pets.TXT  Kittens sleep all day.")
    assert "notepad.txt: it is not UTF-8" in printed.err
