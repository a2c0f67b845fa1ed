"""What needs a process of its own: start-up and fallbacks."""

import pytest

from images import plain
from models import colour_model
from processes import python

pytestmark = pytest.mark.slow


def test_importing_starts_nothing(tmp_path):
    code = """
        import sys, threading, pyspark, sparkdeep
        assert pyspark.SparkContext._gateway is None and threading.active_count() == 1
        print(sorted({"onnxruntime", "PIL", "pyspark.ml", "torch", "httpx2"} & set(sys.modules)))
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
        ("sparkdeep.backends.driver.jars._FOLDER /= 'gone'", "has no sparkdeep_2"),
        ("spark._jvm.System.setProperty('onnxruntime.native.path', '/gone')", "/gone"),
    ],
    ids=["no jars", "no natives"],
)
def test_auto_falls_back_and_says_why_once(colours, tmp_path, sabotage, cause):
    (tmp_path / "red.png").write_bytes(plain("red"))
    code = f"""
        import sys, pyspark.sql, sparkdeep, sparkdeep.backends.driver.jars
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


def test_a_python_worker_keeps_four_models_and_spares_the_collector_its_imports(tmp_path):
    for number in range(6):
        colour_model(tmp_path / str(number), license=str(number))
    (tmp_path / "red.png").write_bytes(plain("red"))
    code = """
        import gc, pyarrow, pyspark.sql, sparkdeep
        from sparkdeep.runtime.onnx_model import OnnxModel
        spark = pyspark.sql.SparkSession.builder.master("local[1]").getOrCreate()
        photos = sparkdeep.read_images("red.png")
        for number in range(6):
            classify = sparkdeep.Classifier(f"./{number}", backend="python")
            photos.select(classify("content")).collect()

        @pyspark.sql.functions.arrow_udf("string")
        def look(paths):
            frozen = gc.get_freeze_count() > 10 * len(gc.get_objects())
            gc.disable()
            gc.unfreeze()
            models = sum(type(each) is OnnxModel for each in gc.get_objects())
            return pyarrow.array([f"{frozen} {models}"])

        print(photos.select(look("path")).collect()[0][0])
    """
    assert python(code, cwd=tmp_path).stdout == "True 4\n"


def test_computing_threads_follow_the_cores_that_the_process_may_use(colours, tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.png").write_bytes(plain("red"))
    code = """
        import os, pathlib, re, sys
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # As taskset does.
        import pyspark.sql, sparkdeep
        from sparkdeep.runtime.engine import open_session
        session, _ = open_session("colours", pathlib.Path(sys.argv[1], "model.onnx"), None, 0)
        print(session.get_session_options().intra_op_num_threads)
        spark = pyspark.sql.SparkSession.builder.master("local[4]").getOrCreate()
        classify = sparkdeep.Classifier(sys.argv[1], backend="jvm")
        print(len(sparkdeep.read_images(".").select(classify("content")).collect()))
        threads = spark._jvm.Thread.getAllStackTraces().keySet().toString()
        print(len(re.findall("sparkdeep-[0-9]", threads)))  # Those that wait for files are more.
    """
    assert python(code, colours, cwd=tmp_path).stdout.split() == ["1", "40", "1"]
