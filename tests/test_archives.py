"""Tar and zip files, and columns of `struct<bytes, path>`."""

import io
import tarfile
import zipfile

import pytest
from pyspark.sql import Row
from pyspark.sql import functions as F

import sparkdeep
from images import plain
from web import serving

IMAGES = ["a.jpg", "cats/_b é+%20.PNG", f"cats/{'long' * 40}/c.jpg", "empty.jpg"]
OTHERS = ["a.json", "cats/.hidden.jpg", "__MACOSX/._a.jpg"]
KINDS = ["shard.tar", "shard.tar.gz", "SHARD.ZIP"]


def content_of(name):
    return b"" if name == "empty.jpg" else name.encode() * 99


def pack(path, names, contents=content_of):
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("folder.jpg/", b"")
            for name in names:
                archive.writestr(name, contents(name))
        return path
    options = {"mode": "w:gz", "compresslevel": 1} if path.suffix == ".gz" else {"mode": "w"}
    with tarfile.open(path, **options) as archive:
        for name in names:
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(contents(name))
            archive.addfile(entry, io.BytesIO(contents(name)))
    return path


def outcomes(path):
    """For each member, its content or why it has none."""
    rows = sparkdeep.read_images(path).withColumn("why", sparkdeep.image_error("content")).collect()
    return [(r.path.partition("!/")[2], r.why if r.content is None else r.content) for r in rows]


def test_a_row_for_each_image_whose_path_can_be_read(spark, either_reader, tmp_path):
    archives = [pack(tmp_path / kind, IMAGES + OTHERS) for kind in KINDS]
    (tmp_path / "loose.jpg").write_bytes(b"loose")
    folders = ["", "cats", "long" * 40, ""]
    expected = [(f"file:{tmp_path}/loose.jpg", tmp_path.name, b"loose")]
    for archive in archives:
        for name, folder in zip(IMAGES, folders, strict=True):
            expected.append((f"file:{archive}!/{name}", folder, content_of(name)))
    assert sorted(sparkdeep.read_images(tmp_path / "*").collect()) == sorted(expected)
    expected += [(f"{archive}!/gone.jpg", "", None) for archive in (*archives, "gone.tar")]
    paths = spark.createDataFrame([row[:1] for row in expected], "path string")
    again = paths.select(sparkdeep.read_file("path", either_reader)).collect()
    assert again == [row[2:] for row in expected]


def test_names_choose_members_and_only_named_archives_are_opened(either_reader, tmp_path):
    shard = pack(tmp_path / "shard.tar", IMAGES + OTHERS)
    assert sparkdeep.read_files(shard).count() == len(IMAGES) + 1
    (row,) = sparkdeep.read_files(shard, pathGlobFilter="*.json").collect()
    assert row.path == f"file:{shard}!/a.json"
    assert sparkdeep.read_files(tmp_path).collect()[0].content == shard.read_bytes()


def test_links_in_a_tar(either_reader, tmp_path):
    shard = pack(tmp_path / "shard.tar", ["a/1.jpg"])
    with tarfile.open(shard, "a") as archive:
        for name, kind, target in [
            ("b/hard.jpg", tarfile.LNKTYPE, "./a/1.jpg"),
            ("b/soft.jpg", tarfile.SYMTYPE, "../a/1.jpg"),
            ("b/out.jpg", tarfile.SYMTYPE, str(shard)),
            ("b/loop.jpg", tarfile.SYMTYPE, "loop.jpg"),
        ]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, target
            archive.addfile(entry)
    lost = "it is a link to a file that is not in the archive"
    assert [found for _, found in outcomes(shard)] == [content_of("a/1.jpg")] * 3 + [lost] * 2


def test_damage_is_a_row_and_the_members_before_it_are_kept(either_reader, tmp_path):
    whole = pack(tmp_path / "whole.tar", ["1.jpg", "2.jpg"]).read_bytes()
    zipped = pack(tmp_path / "whole.zip", ["1.jpg"]).read_bytes()
    checksum = zipfile.crc32(content_of("1.jpg")).to_bytes(4, "little")
    first, why = ("1.jpg", content_of("1.jpg")), "the archive is damaged or cut short"
    cases = {
        "a-between.tar": (whole[:1024], [first, ("", why)]),
        "b-in-header.tar": (whole[:1100], [first, ("", why)]),
        "c-in-data.tar": (whole[:1600], [first, ("2.jpg", why), ("", why)]),
        "d-garbled.tar": (whole[:1030] + b"x" * 20 + whole[1050:], [first, ("", why)]),
        "e-empty.tar": (b"", [("", why)]),
        "f-text.tgz": (b"Access denied", [("", why)]),
        "g-cut.zip": (zipped[:-30], [("", why)]),
        "h-checksum.zip": (zipped.replace(checksum, b"xxxx"), [("1.jpg", why)]),
    }
    for name, (data, _) in cases.items():
        (tmp_path / name).write_bytes(data)
    expected = [row for _, rows in cases.values() for row in rows]
    found = outcomes([tmp_path / name for name in cases])
    assert sorted(found, key=repr) == sorted(expected, key=repr)


def test_a_member_too_large_to_hold(either_reader, tmp_path):
    def contents(name):
        return bytes(70 << 20 if name == "big.jpg" else 1)

    for kind in KINDS[1:]:
        pack(tmp_path / kind, ["big.jpg", "small.jpg"], contents)
    found = sorted(outcomes(tmp_path / "*"))
    assert all(why.startswith(f"the file has {70 << 20} bytes, over the") for _, why in found[:2])
    assert found[2:] == [("small.jpg", b"\0")] * 2


def test_shards_arrive_in_a_stream(spark, tmp_path):
    (tmp_path / "in").mkdir()
    seen = []
    for name in ("1", "2"):
        pack(tmp_path / "in" / f"{name}.tar", [f"{name}.jpg"])
        shards = sparkdeep.read_images(tmp_path / "in" / "*.tar", stream=True).select("content")
        writer = shards.writeStream.foreachBatch(lambda batch, _: seen.extend(batch.collect()))
        writer = writer.option("checkpointLocation", str(tmp_path / "checkpoint"))
        writer.trigger(availableNow=True).start().awaitTermination()
    assert seen == [(content_of("1.jpg"),), (content_of("2.jpg"),)]


@pytest.mark.slow
@pytest.mark.thorough
def test_a_shard_larger_than_the_heap(either_reader, tmp_path):
    shard = pack(tmp_path / "a.tar.gz", [f"{i}.jpg" for i in range(150)], lambda _: bytes(8 << 20))
    sizes = sparkdeep.read_images(shard).select(F.length("content")).collect()
    assert sizes == [(8 << 20,)] * 150


@pytest.mark.parametrize("fields", ["bytes: binary, path: string", "path: string, bytes: binary"])
def test_images_as_hugging_face_stores_them(spark, backend, colours, tmp_path, fields):
    (tmp_path / "blue.png").write_bytes(plain("blue"))
    images = [
        {"bytes": plain("red"), "path": "gone.png"},
        {"bytes": None, "path": str(tmp_path / "blue.png")},
        {"bytes": None, "path": str(tmp_path / "gone.png")},
        {"bytes": None, "path": None},
        None,
    ]
    rows = spark.createDataFrame([(each,) for each in images], f"image struct<{fields}>")
    classify = sparkdeep.Classifier(colours, backend=backend)
    classify.register("colour")
    results = rows.coalesce(1).select(
        classify("image")[0].label,
        F.expr("colour(image)[0].label"),
        sparkdeep.decode_image("image", backend).width,
    )
    assert results.collect() == [("red", "red", 8), ("blue", "blue", 8)] + [(None,) * 3] * 3
    assert [card.problem for card in sparkdeep.show(rows, 2).cards] == [None, None]
    assert classify.predict([images[0], Row(**images[0])])[1][0].label == "red"
    with pytest.raises(Exception, match="an image needs its bytes"):
        classify.predict(images[1:2])


def test_an_archive_at_a_url_is_refused(spark):
    with serving() as site, pytest.raises(Exception, match="An archive cannot be read from a URL"):
        sparkdeep.read_images(f"{site.url}/file/shard.tar")
