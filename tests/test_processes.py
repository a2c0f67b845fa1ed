"""What needs a process of its own: start-up, fallbacks, clusters and the Scala example."""

import json
import re
import shutil

import pytest

import models
from images import class_folders, plain, sample_photos
from processes import ROOT, SCALA, SPARK_BIN, python, run

pytestmark = pytest.mark.slow


def test_importing_starts_nothing(tmp_path):
    code = """
        import sys, threading, pyspark, sparkdeep
        assert pyspark.SparkContext._gateway is None and threading.active_count() == 1
        print(sorted({"onnxruntime", "PIL", "pyspark.ml", "torch", "requests"} & set(sys.modules)))
    """
    assert python(code, cwd=tmp_path).stdout == "[]\n"


def test_predict_needs_no_spark_and_turns_telemetry_off_in_time(colours, tmp_path):
    (tmp_path / "red.png").write_bytes(plain("red"))
    code = """
        import os, sys, pyspark, sparkdeep

        class Watch:
            def find_spec(self, name, *rest):
                if name == "onnxruntime":
                    print(os.environ["ORT_DISABLE_TELEMETRY"])
                    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

        os.environ["ORT_DISABLE_TELEMETRY"] = "unset"
        sys.meta_path.insert(0, Watch())
        classify = sparkdeep.Classifier(sys.argv[1])
        (labels,) = classify.predict([open("red.png", "rb").read()])
        print(classify.backend, labels[0].label, pyspark.SparkContext._gateway)
    """
    assert python(code, colours, cwd=tmp_path).stdout.split() == ["1", "python", "red", "None"]


@pytest.mark.parametrize(
    ("sabotage", "cause"),
    [
        ("sparkdeep.backends.jars._FOLDER /= 'gone'", "has no sparkdeep_2"),
        ("spark._jvm.System.setProperty('onnxruntime.native.path', '/gone')", "/gone"),
    ],
    ids=["no jars", "no natives"],
)
def test_auto_falls_back_and_says_why_once(colours, tmp_path, sabotage, cause):
    (tmp_path / "red.png").write_bytes(plain("red"))
    code = f"""
        import sys, pyspark.sql, sparkdeep, sparkdeep.backends.jars
        spark = pyspark.sql.SparkSession.builder.master("local[1]").getOrCreate()
        {sabotage}
        classify = sparkdeep.Classifier(sys.argv[1])
        labels = sparkdeep.read_images(".").select(classify("content")).first()[0]
        print(classify.backend, labels[0].label)
        try:
            sparkdeep.Classifier(sys.argv[1], backend="jvm")("content")
        except sparkdeep.BackendError as error:
            print(error)
    """
    result = python(code, colours, cwd=tmp_path)
    answer, refusal = result.stdout.splitlines()[:2]
    assert answer == "python red"
    assert cause in refusal
    assert result.stderr.count("using its Python backend") == 1


def test_a_cluster_and_then_another(tmp_path):
    """Executors get jars and models from Spark alone: the driver's copy of the model is gone."""
    model = models.colour_model(tmp_path / "model", external=True)
    (tmp_path / "blue.png").write_bytes(plain("blue"))
    code = """
        import pickle, sys, pyspark.sql, sparkdeep
        predictors = [sparkdeep.Classifier(sys.argv[1], backend=b) for b in ("jvm", "python")]
        stored = sparkdeep.fetch(sys.argv[1])
        for _ in range(2):
            spark = pyspark.sql.SparkSession.builder.master("local-cluster[1,2,1024]").getOrCreate()
            photos = sparkdeep.read_images("blue.png")
            labels = photos.select(*(classify("content")[0].label for classify in predictors))
            labels.rdd.getNumPartitions()  # Plans the job, and so ships the models.
            (stored / "weights.bin").rename(stored.parent / "hidden")
            print(*labels.rdd.collect()[0])
            (stored.parent / "hidden").rename(stored / "weights.bin")
            spark.stop()
    """
    assert python(code, model, cwd=tmp_path).stdout.split() == ["blue"] * 4


@pytest.fixture
def jars(tmp_path):
    (tmp_path / "photos").mkdir()
    for photo in sample_photos("chelsea.png", "coffee.png", "motorcycle_left.png"):
        shutil.copy(photo, tmp_path / "photos")
    return run("sparkdeep", "jars", cwd=tmp_path).stdout.strip()


def check_example_output(folder):
    lines = "".join(part.read_text() for part in sorted(folder.glob("part-*"))).splitlines()
    assert len(lines) == 3 * 4
    best = {
        path.rpartition("/")[2]: line for path, line in zip(lines[::4], lines[1::4], strict=True)
    }
    assert best["coffee.png"].startswith('class: "n07920052 espresso", probability: 0.')
    assert "cat" in best["chelsea.png"]


def test_the_scala_example_and_manual_in_spark_shell(tmp_path, jars):
    from test_docs import blocks

    class_folders(tmp_path / "flowers")
    shutil.copytree(ROOT / "tests/saved/format-1", tmp_path / "flower-model")
    script = [
        f":load {ROOT}/examples/scala/ClassifyPhotos.scala",
        'ClassifyPhotos.run(sc, "photos", "output")',
        *blocks("scala"),
    ]
    shell = [SPARK_BIN / "spark-shell", "--master", "local[2]", "--jars", jars]
    result = run(*shell, cwd=tmp_path, stdin="\n".join(script) + "\n")
    assert not re.search(r"(?<!\|-- )error:", result.stdout)  # A schema may have such a field.
    assert "Exception" not in result.stdout
    assert "espresso" in result.stdout
    check_example_output(tmp_path / "output")


def test_the_scala_example_on_three_executors(tmp_path, jars):
    (application,) = (ROOT / f"examples/scala/target/scala-{SCALA}").glob("examples_*.jar")
    options = ["--master", "local-cluster[3,1,1024]", "--class", "ClassifyPhotos", "--jars", jars]
    (tmp_path / "events").mkdir()
    for setting in (
        "scheduler.minRegisteredResourcesRatio=1",
        "scheduler.maxRegisteredResourcesWaitingTime=120s",
        "cores.max=3",
        "locality.wait=0",
        "eventLog.enabled=true",
        "eventLog.compress=false",
        "eventLog.rolling.enabled=false",
        f"eventLog.dir={tmp_path / 'events'}",
    ):
        options += ["--conf", f"spark.{setting}"]
    run(SPARK_BIN / "spark-submit", *options, application, "photos", "output", cwd=tmp_path)
    check_example_output(tmp_path / "output")
    (log,) = (tmp_path / "events").glob("app-*")
    events = map(json.loads, log.read_text().splitlines())
    tasks = [event for event in events if event.get("Task Type") == "ResultTask"]
    assert {task["Task Info"]["Executor ID"] for task in tasks} == {"0", "1", "2"}
