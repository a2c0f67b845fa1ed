"""Programs in Scala, Java and Python, built and submitted as users do."""

import json
import re
import shutil
import sys

import pytest
from PIL import Image

from images import class_folders
from processes import ROOT, SCALA, SPARK_BIN, python, run
from tensors import identity

pytestmark = pytest.mark.slow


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
    identity(tmp_path / "scorer.onnx", "float[n, 2]")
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


@pytest.mark.thorough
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


@pytest.mark.thorough
def test_a_python_application(tmp_path, jars):
    (tmp_path / "app.py").write_text(
        "import sparkdeep\n"
        "classify = sparkdeep.Classifier('MobileNetV3')\n"
        "labels = sparkdeep.read_images('photos').select(classify('content')[0].label)\n"
        "print('result:', classify.backend, labels.collect())\n"
    )
    submit = [SPARK_BIN / "spark-submit", "--master", "local-cluster[1,2,1024]", "app.py"]
    output = run(*submit, cwd=tmp_path, PYSPARK_PYTHON=sys.executable).stdout
    assert re.search("result: jvm .*espresso", output)


@pytest.mark.everywhere
def test_the_java_example(tmp_path, jars):
    classpath = ":".join([f"{SPARK_BIN.parent}/jars/*", *jars.split(",")])
    source = ROOT / "examples/java/LabelPhotos.java"
    run("javac", "-proc:none", "-cp", classpath, "-d", ".", source, cwd=tmp_path)
    run("jar", "cf", "app.jar", "LabelPhotos.class", cwd=tmp_path)
    options = ["--jars", jars, "--class", "LabelPhotos", "app.jar", "photos"]
    assert "espresso" in run(SPARK_BIN / "spark-submit", *options, cwd=tmp_path).stdout


@pytest.mark.deployment
@pytest.mark.thorough
def test_a_project_that_shades_the_published_library(tmp_path, jars):
    """Its jar has no service files, and the image plug-ins under other names."""
    project = shutil.copytree(ROOT / "examples/sbt-app", tmp_path / "app")
    ivy = f"-Dsbt.ivy.home={tmp_path / 'ivy'}"
    build = f"""
        import sys
        sys.path.insert(0, {str(ROOT)!r})
        from hatch_build import sbt
        assert sbt({ivy!r}, "core/publishLocal") == 0
        assert sbt({ivy!r}, "assembly", folder="app") == 0
    """
    python(build, cwd=tmp_path)
    for name in ("coffee.webp", "coffee.tiff"):
        Image.open(tmp_path / "photos/coffee.png").save(tmp_path / name)
    options = ["--master", "local-cluster[1,2,1024]", project / "target/app.jar", "coffee.*"]
    output = run(SPARK_BIN / "spark-submit", *options, cwd=tmp_path).stdout
    assert len(re.findall(r"n07920052 espresso\|\[-?0\.\d", output)) == 2
