"""What needs a process of its own: start-up and fallbacks."""

import pytest

from images import plain
from processes import python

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
