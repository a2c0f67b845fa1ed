"""Executors in processes of their own, and what goes wrong on clusters."""

import re
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from pyspark.sql import functions as F

import models
import sparkdeep
from images import apply, plain
from processes import python, run
from sparkdeep.backends.driver.jars import jars as packaged_jars
from sparkdeep.cli.local_spark import installed_versions

pytestmark = pytest.mark.slow


@pytest.mark.everywhere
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


def test_crops_and_a_search_on_two_executors(patches, towers, tmp_path):
    for colour in ("red", "blue"):
        (tmp_path / f"{colour}.png").write_bytes(plain(colour))
    code = """
        import sys, pyspark.sql, sparkdeep
        from pyspark.sql import functions as F

        spark = pyspark.sql.SparkSession.builder.master("local-cluster[2,1,1024]").getOrCreate()
        detect, embed = sparkdeep.Detector(sys.argv[1]), sparkdeep.Embedder(sys.argv[2])
        objects = sparkdeep.read_images("*.png").select("content", F.inline(detect("content")))
        crops = objects.select("label", embed(sparkdeep.crop_image("content", "box")).alias("v"))
        asked = spark.range(1).select(embed(F.lit("blue")).alias("v"))
        for backend in ("jvm", "python"):
            found = sparkdeep.nearest(asked, crops, "v", "v", backend=backend)
            print(embed.backend, *(row.match.label for row in found.collect()))
    """
    result = python(code, patches, towers, cwd=tmp_path, PYSPARK_PYTHON=sys.executable)
    assert result.stdout.split() == ["jvm", "blue", "red"] * 2


@pytest.mark.thorough
def test_a_killed_executor_loses_and_doubles_no_row(colours, tmp_path):
    (tmp_path / "red.png").write_bytes(plain("red"))
    code = """
        import os, signal, sys, pyspark.sql, sparkdeep
        from pyspark.sql import functions as F

        def kill_my_executor(rows, mark):
            for number, row in enumerate(rows):
                if number == 500 and not os.path.exists(mark):
                    open(mark, "w").close()
                    daemon = open(f"/proc/{os.getppid()}/stat").read()
                    os.kill(int(daemon.rpartition(")")[2].split()[1]), signal.SIGKILL)
                yield row

        spark = pyspark.sql.SparkSession.builder.master("local-cluster[1,2,1024]").getOrCreate()
        for backend in ("jvm", "python"):
            classify = sparkdeep.Classifier(sys.argv[1], backend=backend)
            content = F.when(F.col("id") >= 0, F.lit(open("red.png", "rb").read()))
            labels = spark.range(3000, numPartitions=2).select("id", classify(content)[0].label)
            mark = os.path.abspath(backend)
            rows = labels.rdd.mapPartitions(lambda rows: kill_my_executor(rows, mark)).collect()
            print(rows == [(id, "red") for id in range(3000)])
    """
    result = python(code, colours, cwd=tmp_path, PYSPARK_PYTHON=sys.executable)
    assert result.stdout.split() == ["True", "True"]
    assert len(set(re.findall(r"Lost executor (\d+).*code 137", result.stderr))) == 2


def test_a_cancelled_job_leaves_the_next_one_whole(spark, backend, colours):
    classify, context = sparkdeep.Classifier(colours, backend=backend), spark.sparkContext
    content = F.when(F.col("id") >= 0, F.lit(plain("red")))
    endless = spark.range(10**12, numPartitions=2).select(classify(content))
    apply(spark, classify, [plain("red")] * 2)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(endless.write.format("noop").mode("overwrite").save)
        while not wait([job], 1.5).done:
            context.cancelAllJobs()
    assert "cancelled" in str(job.exception())
    assert [labels[0].label for labels in apply(spark, classify, [plain("blue")] * 9)] == [
        "blue"
    ] * 9


@pytest.mark.thorough
def test_an_assigned_gpu_is_never_passed_over(colours, tmp_path):
    """Spark hands out a GPU that is not there."""
    (tmp_path / "red.png").write_bytes(plain("red"))
    (tmp_path / "find").write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["3"]}'""")
    (tmp_path / "find").chmod(0o755)
    code = """
        import os, sys, pyspark.sql, sparkdeep
        builder = pyspark.sql.SparkSession.builder.master("local-cluster[1,1,1024]")
        for role in ("worker", "executor", "task"):
            builder.config(f"spark.{role}.resource.gpu.amount", 1)
        builder.config("spark.worker.resource.gpu.discoveryScript", os.path.abspath("find"))
        builder.config("spark.task.maxFailures", 1).getOrCreate()
        photos = sparkdeep.read_images("red.png")
        for backend in ("jvm", "python"):
            on_cpu = sparkdeep.Classifier(sys.argv[1], device="cpu", backend=backend)
            print(photos.select(on_cpu("content")[0].label).first()[0])
            try:
                photos.select(sparkdeep.Classifier(sys.argv[1], backend=backend)("content")).first()
            except Exception as error:
                print(*(s for s in ("onnxruntime_gpu:1.28.0", "sparkdeep[gpu]") if s in str(error)))
        print(sparkdeep.Classifier(sys.argv[1]).backend)  # The JVM has no CUDA here.
    """
    output = python(code, colours, cwd=tmp_path, PYSPARK_PYTHON=sys.executable).stdout
    assert output.split() == ["red", "onnxruntime_gpu:1.28.0", "red", "sparkdeep[gpu]", "python"]


@pytest.mark.thorough
def test_a_jar_of_another_version(tmp_path):
    ours, libraries = packaged_jars(*installed_versions())
    with zipfile.ZipFile(ours) as source, zipfile.ZipFile(tmp_path / "old.jar", "w") as old:
        for name in source.namelist():
            old.writestr(name, "0.0.1" if name == "sparkdeep/version" else source.read(name))
    arguments = f"--jars old.jar,{libraries} pyspark-shell"
    result = run("sparkdeep", "doctor", cwd=tmp_path, check=False, PYSPARK_SUBMIT_ARGS=arguments)
    assert result.returncode == 1
    assert re.search(r"FAULT .* classpath has sparkdeep 0\.0\.1, .* Remove that jar", result.stdout)
    assert re.search(r"ok +backend +python", result.stdout)


@pytest.mark.thorough
def test_a_home_that_cannot_be_written_to(tmp_path):
    """Nothing can be made below a file, whoever asks."""
    home = tmp_path / "file" / "home"
    home.parent.touch()
    code = """
        import pyspark.sql, sparkdeep
        spark = pyspark.sql.SparkSession.builder.getOrCreate()
        print(len(sparkdeep.Embedder("MiniLM", backend="jvm").predict(["a"])[0]))
    """
    settings = {"HOME": str(home), "SPARKDEEP_HOME": "", "JDK_JAVA_OPTIONS": f"-Duser.home={home}"}
    assert python(code, cwd=tmp_path, **settings).stdout.split() == ["384"]


@pytest.mark.deployment
def test_a_job_connects_to_nothing_but_itself(tmp_path):
    for model in ("MobileNetV3", "MiniLM"):
        sparkdeep.fetch(model)
    (tmp_path / "red.png").write_bytes(plain("red"))
    (tmp_path / "job.py").write_text(
        "import sparkdeep\n"
        "for backend in ('jvm', 'python'):\n"
        "    label = sparkdeep.Classifier('MobileNetV3', backend=backend)('content')[0].label\n"
        "    vector = sparkdeep.Embedder('MiniLM', backend=backend)(label)\n"
        "    print(len(sparkdeep.read_images('red.png').select(vector).first()[0]))\n"
    )
    calls = "trace=connect,sendto,sendmsg,sendmmsg,getsockname"
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", "log"]
    assert run(*trace, "python", "job.py", cwd=tmp_path).stdout.split() == ["384"] * 2
    log = (tmp_path / "log").read_text().splitlines()
    ends = [(line, re.search(r'htons\((\d+)\).*?"([\w.:]+)"', line)) for line in log]
    own = {end[1] for line, end in ends if end and "getsockname" in line}
    reached = {end.groups() for line, end in ends if end and "getsockname" not in line}
    loopback = ("127.0.0.1", "::ffff:127.0.0.1", "::1")
    assert reached
    assert [(port, host) for port, host in reached if host not in loopback or port not in own] == []
