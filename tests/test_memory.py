"""Large files and decoded photos on Spark's default heap, and what is released after use."""

import os
import sys
import threading

import pytest
from PIL import Image
from pyspark.sql import functions as F

import models
import sparkdeep
from images import plain, table
from processes import python
from sparkdeep.backends.driver import choice, python_source

RED = plain("red")
CAMERA = (4272, 2848)
CAMERA_PHOTOS = 30


def padded(path, size):
    """A red image with zeros after it, which take no room on the disk."""
    with path.open("wb") as file:
        file.write(RED)
        file.truncate(size)
    return path


@pytest.fixture(scope="module")
def limit(spark):
    return spark._jvm.java.lang.Runtime.getRuntime().maxMemory() // 16


@pytest.fixture
def with_a_video(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.png").write_bytes(RED)
    padded(tmp_path / "in" / "clip.jpg", 3 << 30)
    return tmp_path / "in"


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Photos whose pixels together are more than the heap. No two have the same colour."""
    folder = tmp_path_factory.mktemp("camera")
    for i in range(CAMERA_PHOTOS):
        Image.new("RGB", CAMERA, (255, 4 * i, 0)).save(folder / f"{i:02}.jpg")
        os.truncate(folder / f"{i:02}.jpg", 2_600_000)
    return folder


def outcomes(photos, colours, backend):
    label = sparkdeep.Classifier(colours, backend=backend)("content")[0].label
    error = sparkdeep.image_error("content", backend)
    return photos.select("path", label.alias("label"), error.alias("error"))


def too_large(path, size, limit):
    return (
        f"the file has {size} bytes, over the limit of {limit >> 20} MiB, a sixteenth of an "
        "executor's heap. Raise spark.executor.memory, or spark.driver.memory in local mode, to "
        f"read {path}"
    )


@pytest.mark.parametrize(("with_jars", "stream"), [(True, False), (True, True), (False, False)])
def test_a_file_too_large_to_hold_is_a_row_error(
    spark, colours, limit, with_a_video, with_jars, stream, monkeypatch
):
    if not with_jars:
        monkeypatch.setattr(choice, "read_files", python_source.read)
    photos = sparkdeep.read_images(with_a_video, stream=stream)
    result = outcomes(photos, colours, "jvm" if with_jars else "python")
    if stream:
        writer = result.writeStream.format("memory").queryName("outcomes")
        query = writer.trigger(availableNow=True).start()
        query.awaitTermination()
        assert len(query.lastProgress["sources"]) == 1  # A checkpoint records their number.
        result = spark.table("outcomes")
    clip = f"file:{with_a_video}/clip.jpg"
    assert sorted(result.collect()) == [
        (f"file:{with_a_video}/a.png", "red", None),
        (clip, None, too_large(clip, 3 << 30, limit)),
    ]


def test_read_file_has_the_same_limit(spark, backend, limit, tmp_path):
    fits, over = padded(tmp_path / "fits", limit), padded(tmp_path / "over", limit + 1)
    paths = spark.createDataFrame([(str(fits),), (str(over),)], "path string")
    content = sparkdeep.read_file("path", backend)
    assert paths.select(F.length(content)).collect() == [(limit,), (None,)]
    error = paths.where(paths.path == str(over)).select(sparkdeep.image_error(content, backend))
    assert error.collect() == [(too_large(over, limit + 1, limit),)]


def test_a_file_that_was_not_read_is_never_stored_or_hashed(
    spark, backend, limit, with_a_video, tmp_path
):
    listed = sparkdeep.read_images(with_a_video)
    by_path = listed.select("path", sparkdeep.read_file("path", backend).alias("content"))
    length = F.udf(lambda data: data and len(data), "int")
    for photos in (listed.drop("folder"), by_path):
        rows = photos.repartition(2).withColumn("why", sparkdeep.image_error("content", backend))
        rows.write.mode("overwrite").parquet(str(tmp_path / "out"))
        clip = f"file:{with_a_video}/clip.jpg"
        expected = [(RED, None), (None, too_large(clip, 3 << 30, limit))]
        for found in (spark.read.parquet(str(tmp_path / "out")).collect(), rows.take(5)):
            assert [row[1:] for row in sorted(found)] == expected
        uses = photos.select("path", F.md5("content"), length("content"), F.array("content")[0])
        assert sorted(uses.collect())[1] == (clip, None, None, None)
        assert photos.agg(F.count("content"), F.count("*")).collect() == [(1, 2)]
        assert photos.rdd.map(lambda row: row.content).collect() == [RED, None]


def test_nor_does_a_stream_store_it(spark, with_a_video, tmp_path):
    writer = sparkdeep.read_images(with_a_video, stream=True).writeStream.trigger(availableNow=True)
    writer.start(str(tmp_path / "out"), checkpointLocation=str(tmp_path / "log")).awaitTermination()
    assert [row.content for row in sorted(spark.read.parquet(str(tmp_path / "out")).collect())] == [
        RED,
        None,
    ]


def test_a_file_that_does_not_tell_its_size(spark, backend, limit, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[bytes(limit + 1)], daemon=True)
    writer.start()
    error = sparkdeep.image_error(sparkdeep.read_file(F.lit(str(pipe)), backend), backend)
    assert spark.range(1).select(error).first()[0] == too_large(pipe, f"more than {limit}", limit)


def test_the_limit_on_another_hadoop_file_system(spark, colours, limit, with_a_video):
    mount = {"fs.viewfs.mounttable.large.link./photos": with_a_video.as_uri()}
    photos = sparkdeep.read_images("viewfs://large/photos", **mount)
    clip = "viewfs://large/photos/clip.jpg"
    assert outcomes(photos, colours, "jvm").collect()[1].error == too_large(clip, 3 << 30, limit)


def test_pixels_too_many_to_hold_are_a_null(spark, backend):
    photos = table(spark, [plain(0, (9000, 9000), "JPEG"), RED])
    assert photos.select(sparkdeep.decode_image("content", backend).width).collect() == [
        (None,),
        (8,),
    ]


def test_show_cuts_long_binary_values_in_plans_of_photos_only(spark, capsys, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\xab" * 20_000)
    (tmp_path / "b.jpg").write_bytes(b"\x01\x02")
    sparkdeep.read_images(tmp_path).select(F.array("content")).show(truncate=False)
    printed = capsys.readouterr().out
    assert f"[[{' '.join(['AB'] * 16384)}]] (binary values cut to 16384 bytes)" in printed
    assert "|[[01 02]]  " in printed
    table(spark, [b"\xab" * 20_000]).show(truncate=False)
    assert capsys.readouterr().out.count("AB") == 20_000


@pytest.mark.slow
@pytest.mark.thorough
def test_many_partitions_in_one_task(spark, backend, colours, tmp_path):
    path = F.lit(str(padded(tmp_path / "a.png", 5 << 20)))
    photos = spark.range(150, numPartitions=150).select(sparkdeep.read_file(path).alias("content"))
    label = sparkdeep.Classifier(colours, backend=backend)("content")[0].label
    kept = photos.withColumn("label", label).coalesce(1)
    assert kept.select(F.length("content"), "label").collect() == [(5 << 20, "red")] * 150
    kept.write.format("noop").mode("overwrite").save()


@pytest.mark.slow
def test_read_file_of_more_than_the_heap(spark, backend, tmp_path):
    path = F.lit(str(padded(tmp_path / "a.png", 12 << 20)))
    sizes = spark.range(100, numPartitions=1).select(F.length(sparkdeep.read_file(path, backend)))
    assert sizes.collect() == [(12 << 20,)] * 100


@pytest.mark.slow
def test_large_files_are_classified_and_written(spark, backend, colours, limit, tmp_path):
    """Spark's copies around a Python UDF leave room to write files of only half the limit."""
    for i in range(6):
        padded(tmp_path / f"{i}.png", limit if backend == "jvm" else limit // 2)
    label = sparkdeep.Classifier(colours, backend=backend)("content")[0].label
    photos = sparkdeep.read_images(tmp_path).withColumn("label", label)
    photos.write.parquet(str(tmp_path / "out"))
    assert spark.read.parquet(str(tmp_path / "out")).select("label").collect() == [("red",)] * 6


@pytest.mark.slow
def test_decoded_photos_are_classified_and_written(spark, backend, colours, camera, tmp_path):
    image = sparkdeep.decode_image("content", backend).alias("image")
    decoded = sparkdeep.read_images(camera).select(image)
    label = sparkdeep.Classifier(colours, backend=backend)("image")[0].label
    decoded.withColumn("label", label).write.parquet(str(tmp_path / "out"))
    written = spark.read.parquet(str(tmp_path / "out")).select("image.width", "label")
    assert written.collect() == [(CAMERA[0], "red")] * CAMERA_PHOTOS


@pytest.mark.slow
def test_decoded_photos_are_shown(spark, camera, capsys):
    images = sparkdeep.ImageSchema.readImages(camera)
    images.show()
    assert capsys.readouterr().out.count("|{file:") == 20
    assert [card.problem for card in sparkdeep.show(images).cards] == [None] * 24


@pytest.mark.slow
@pytest.mark.thorough
def test_what_was_sent_to_executors_is_released(tmp_path):
    """A model, the settings of a file reader, and the files of a Keras fit."""
    model = models.colour_model(tmp_path / "model")
    (tmp_path / "red.png").write_bytes(RED)
    code = """
        import gc, re, sys, time, pyspark.sql, sparkdeep
        from sparkdeep.backends.shipping.lent_files import lend

        spark = pyspark.sql.SparkSession.builder.master("local-cluster[1,1,1024]").getOrCreate()
        jvm = spark._jvm

        def collect_garbage():
            gc.collect()
            time.sleep(1.1)  # py4j tells the JVM once a second.
            jvm.System.gc()

        def wait_for_no_broadcasts():
            for _ in range(30):
                collect_garbage()
                status = spark.sparkContext._jsc.sc().getExecutorMemoryStatus().toString()
                if all(most == free for most, free in re.findall("([0-9]+),([0-9]+)", status)):
                    return "released"

        def labels():
            label = sparkdeep.Classifier(sys.argv[1], backend="jvm")("content")[0].label
            return sparkdeep.read_images("red.png").select(label)

        frame = labels()
        frame.rdd.getNumPartitions()  # Sends the model, whose predictor is gone already.
        collect_garbage()
        print(frame.rdd.collect()[0][0])
        del frame
        spark.range(1).collect()
        print(wait_for_no_broadcasts(), labels().collect()[0][0])

        with lend(lambda folder: (folder / "data").write_bytes(bytes(9 << 20))) as files:
            def read(_):
                with files.on_disk() as folder:
                    size = (folder / "data").stat().st_size
                return size, folder.exists()
            print(*spark.sparkContext.parallelize(range(2), 2).map(read).collect()[1])
        print(wait_for_no_broadcasts())
    """
    output = python(code, model, cwd=tmp_path, PYSPARK_PYTHON=sys.executable).stdout
    assert output.split() == ["red", "released", "red", str(9 << 20), "False", "released"]
