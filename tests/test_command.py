"""The `sparkdeep` command."""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from images import plain
from processes import SCALA, run
from sparkdeep.cli import _parser, main


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos" / "more").mkdir(parents=True)
    (tmp_path / "photos" / "_a\x1b[2J.png").write_bytes(plain("red"))
    (tmp_path / "photos" / "more" / "b.jpg").touch()
    return tmp_path / "photos"


@pytest.mark.slow
@pytest.mark.everywhere
def test_a_table(photos, colours):
    result = run(
        "sparkdeep",
        "classify",
        "photos",
        "-m",
        colours,
        "-k",
        2,
        "--gallery",
        "g.html",
        cwd=photos.parent,
    )
    assert result.stdout.splitlines() == [
        "file           probability  label",
        "_a\\x1b[2J.png       100.0%  red",
        "                      0.0%  green",
        "more/b.jpg                  unreadable: the file is empty",
    ]
    page = (photos.parent / "g.html").read_text()
    assert (page.count("<img "), page.count("the file is empty")) == (1, 1)
    assert "Classified 1 of 2 files" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("name", "backend"), [("out.parquet", "jvm"), ("out.jsonl", "python")])
def test_files(photos, colours, name, backend):
    options = ["-m", colours, "-o", name, "--master", "local[1]", "--backend", backend]
    run("sparkdeep", "classify", photos, *options, cwd=photos.parent)
    out = photos.parent / name
    if out.is_dir():
        rows = pq.read_table(out).to_pylist()
    else:
        rows = [json.loads(line) for line in out.read_text().splitlines()]
    good, bad = sorted(rows, key=lambda row: row["path"])
    assert (good["labels"][0]["label"], good["error"]) == ("red", None)
    assert bad == {
        "path": f"file:{photos}/more/b.jpg",
        "labels": None,
        "error": "the file is empty",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "out.csv"], "must end in"),
        (["-o", "a.jsonl"], "already exists"),
        (["-k", "0"], "1 or more"),
        (["--labels", "gone.txt"], "two or more, or a file that exists"),
    ],
)
def test_wrong_options_fail_before_spark_starts(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    Path("a.jsonl").touch()
    with pytest.raises(SystemExit):
        main(["classify", ".", *options])
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_detect(photos, patches):
    options = ["-m", patches, "--threshold", 0.6, "--gallery", "g.html"]
    (photos / "black.png").write_bytes(plain("black"))
    assert run(
        "sparkdeep", "detect", "photos", *options, cwd=photos.parent
    ).stdout.splitlines() == [
        "file           probability  label                           left   top right bottom",
        "_a\\x1b[2J.png        70.0%  red                                0     0     8     8",
        "black.png                   nothing found",
        "more/b.jpg                  unreadable: the file is empty",
    ]
    assert "3 photos, 1 object, 1 unreadable" in (photos.parent / "g.html").read_text()


@pytest.mark.parametrize("words", [["a b", "c"], ["a b, c,"], ["labels.txt"]])
def test_the_ways_to_give_labels(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    Path("labels.txt").write_bytes(b"\xef\xbb\xbfa b\r\n\r\nc \r\n")
    assert _parser().parse_args(["classify", ".", "--labels", *words]).labels == ["a b", "c"]


def test_a_model_for_another_command(patches, towers):
    for model, fix in [(patches, "Run `sparkdeep detect`"), (towers, "Give yours with --labels")]:
        with pytest.raises(SystemExit, match=fix):
            main(["classify", ".", "--model", str(model)])


def test_doctor(tmp_path):
    report = run("sparkdeep", "doctor", cwd=tmp_path).stdout
    assert re.search(
        r"ok +JVM natives +ONNX Runtime.*ok +backend +jvm for images, text", report, re.S
    )
    broken = run("sparkdeep", "doctor", cwd=tmp_path, check=False, JAVA_HOME=str(tmp_path))
    assert broken.returncode == 1
    assert re.search(r"FAULT +Java .* needs Java 1[17] or later\. Install it", broken.stdout)


def test_models(capsys):
    main(["models"])
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]]
    images = ["ResNet50", "ResNet18", "InceptionV3", "MobileNetV3", "VGG16", "ViT", "DINOv2"]
    texts = ["MiniLM", "E5", "MiniLM-multilingual", "DistilBERT-SST2", "MiniLM-MSMARCO", "BERT-NER"]
    assert names == [*images, "DETR", "SigLIP", *texts]


def test_fetch(capsys, colours, tmp_path):
    main(["fetch", str(colours), "--out", str(tmp_path)])
    assert Path(capsys.readouterr().out.strip(), "model.onnx").is_file()
    with pytest.raises(SystemExit, match="sparkdeep: There is no model 'nope'"):
        main(["fetch", "nope"])


def test_jars(capsys):
    main(["jars"])
    paths = [Path(path) for path in capsys.readouterr().out.strip().split(",")]
    assert [path.name for path in paths] == [f"sparkdeep_{SCALA}.jar", "sparkdeep-dependencies.jar"]
    assert all(path.is_file() for path in paths)
