"""`auto` tries what a model needs of the JVM backend, and otherwise uses Python and says why."""

import re
import sys
import zipfile

import pytest

from images import plain
from processes import python, run
from sparkdeep.backends.driver.jars import jars
from sparkdeep.cli.local_spark import installed_versions

pytestmark = pytest.mark.slow

JOB = """
    import sys, pyspark.sql, sparkdeep
    from pyspark.sql import functions as F
    builder = pyspark.sql.SparkSession.builder.master(sys.argv[2])
    spark = builder.config(map=dict(each.split("=") for each in sys.argv[3:])).getOrCreate()
    classify, embed = sparkdeep.Classifier(sys.argv[1]), sparkdeep.Embedder("MiniLM")
    label = classify("content")[0].label
    print(*sparkdeep.read_images("red.png").select(label, F.size(embed(label))).first())
    print(classify.backend, embed.backend, spark.range(5).where("id > 1").limit(2).count())
"""


@pytest.fixture
def folder(tmp_path):
    """Nothing can be made below `file`, whoever asks."""
    (tmp_path / "red.png").write_bytes(plain("red"))
    (tmp_path / "file").touch()
    return tmp_path


def without(folder, prefix):
    """Arguments that put sparkdeep's jars on the classpath, less some of their files."""
    for jar in jars(*installed_versions()):
        with zipfile.ZipFile(jar) as whole, zipfile.ZipFile(folder / jar.name, "w") as part:
            for name in whole.namelist():
                if not name.startswith((prefix, "ai/onnxruntime/native/osx", "native/lib/win")):
                    part.writestr(name, whole.read(name))
    return f"--jars {','.join(jar.name for jar in jars(*installed_versions()))} pyspark-shell"


@pytest.mark.thorough
def test_tokenizers_that_cannot_load_cost_only_text(colours, folder):
    broken = {
        "PYSPARK_SUBMIT_ARGS": without(folder, "native/lib/linux"),
        "DJL_CACHE_DIR": str(folder / "djl"),
    }
    result = python(JOB, colours, "local[2]", cwd=folder, **broken)
    assert result.stdout.split() == ["red", "384", "jvm", "python", "2"]
    assert "using its Python backend. The tokenizers library could not start" in result.stderr
    report = run("sparkdeep", "doctor", cwd=folder, check=False, **broken).stdout
    assert re.search(r"FAULT +JVM natives +The tokenizers library could not start", report)
    assert re.search(r"backend +jvm for images, tensors, .*; python for text", report)


@pytest.mark.everywhere
def test_plans_that_do_not_fit_this_spark_harm_no_query(colours, folder):
    """A missing class fails as a method does that a vendor's Catalyst has changed."""
    arguments = without(folder, "sparkdeep/catalyst/Batched")
    result = python(JOB, colours, "local[2]", cwd=folder, PYSPARK_SUBMIT_ARGS=arguments)
    assert result.stdout.split() == ["red", "384", "python", "python", "2"]
    assert "jars do not work on this build of Spark" in result.stderr


@pytest.mark.thorough
def test_natives_that_load_only_on_the_driver(colours, folder):
    setting = f"spark.executorEnv.RUST_LIBRARY_PATH={folder}/file"
    job = (JOB, colours, "local-cluster[1,2,1024]", setting)
    result = python(*job, cwd=folder, PYSPARK_PYTHON=sys.executable)
    assert result.stdout.split() == ["red", "384", "jvm", "python", "2"]
    assert "On an executor: The tokenizers library could not start" in result.stderr
    bare = {"PYSPARK_PYTHON": sys._base_executable, "check": False}
    assert "Neither backend can run. On an executor" in python(*job, cwd=folder, **bare).stderr
