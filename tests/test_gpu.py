"""What the Python backend schedules for a GPU, run on the CPU. `GpuSuite` is its twin."""

import json
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from onnx import TensorProto, helper, numpy_helper

import models
import sparkdeep
from images import encode, noise
from processes import python
from sparkdeep.backends.worker.batches import run_batches
from sparkdeep.runtime import engine
from tensors import write

PHOTOS = [encode(noise(9, 11, seed=seed)) for seed in range(70)]
PHOTOS[11], PHOTOS[20] = b"", None


@pytest.fixture
def runs(monkeypatch):
    """The first input of each run of any graph."""
    seen, sessions = [], engine.onnxruntime().InferenceSession
    run = sessions.run

    def watched(session, outputs, feeds):
        seen.append(next(iter(feeds.values())))
        return run(session, outputs, feeds)

    warnings.filterwarnings("ignore", "Duplicate provider")
    monkeypatch.setattr(engine, "gpu_provider", lambda gpu: ("CPUExecutionProvider", {}))
    monkeypatch.setattr(sessions, "run", watched)
    return seen


def on(device, model, items, **options):
    return sparkdeep.Embedder(model, device=device, backend="python", **options).predict(items)


def assert_close(found, expected, tolerance=1e-5):
    assert [row is None for row in found] == [row is None for row in expected]
    present = ([row for row in rows if row] for rows in (found, expected))
    np.testing.assert_allclose(*present, atol=tolerance)


def test_large_photos_go_as_uint8_in_full_runs_of_one_shape(runs, tmp_path):
    weights = numpy_helper.from_array(np.linspace(-1, 1, 54, dtype="f").reshape(2, 3, 3, 3), "w")
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"])],
        "convolution",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 8, 8])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [weights],
    )
    model = models.write_folder(tmp_path, graph, external=True, features="y")
    expected = on("cpu", model, PHOTOS)
    function = sparkdeep.Embedder(model, batch_size=16, device="gpu")._function
    for _ in range(2):  # The first time, the graph earns its batches.
        runs.clear()
        cut_by_bytes = ([pa.array(PHOTOS[start : start + 3])] for start in range(0, 70, 3))
        found = [row for array in run_batches(function, cut_by_bytes) for row in array.to_pylist()]
        assert_close(found, expected)
    assert [(run.dtype, run.shape) for run in runs] == [(np.uint8, (16, 8, 8, 3))] * 5


@pytest.mark.parametrize(
    ("shape", "element", "steps"),
    [
        (("n", 3, "h", "w"), TensorProto.FLOAT, {"channel_order": "BGR", "mean": [0.1, 0.2, 0.3]}),
        (("n", 8, 8, 3), TensorProto.FLOAT16, {"layout": "NHWC", "std": [0.5, 0.3, 0.2]}),
        ((2, 3, 8, 8), TensorProto.UINT8, {"std": [1 / 255] * 3}),
    ],
)
def test_the_graph_makes_the_same_input_of_crops(runs, tmp_path, shape, element, steps):
    model = models.colour_model(tmp_path, shape=shape, element=element, preprocessing=steps)
    assert_close(on("gpu", model, PHOTOS), on("cpu", model, PHOTOS), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["MiniLM", "E5", "DistilBERT-SST2"])
def test_texts_are_padded_to_a_few_lengths_and_keep_their_answers(runs, model):
    texts = ["word " * count for count in range(1, 120, 3)]
    found = on("gpu", model, texts)
    assert sorted({run.shape[1] for run in runs}) == [16, 32, 48, 64, 96, 128]
    assert_close(found, on("cpu", model, texts), 1e-4)


@pytest.mark.parametrize(("weights", "may_pad"), [("attention_mask", True), ("input_ids", False)])
def test_convert_allows_padding_only_if_it_changes_nothing(tmp_path, weights, may_pad):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"pad": 0, "a": 1, "?": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    mean = "ReduceSum(w, axes)" if may_pad else "ReduceMean<axes=[1]>(w)"
    text = f"""(int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, 1] y) {{
        axes = Constant<value_ints=[1]>()  w = Cast<to=1>({weights})  y = {mean} }}"""
    steps = {"tokenizer": tmp_path / "tokenizer.json", "max_length": 16}
    out = sparkdeep.convert(write(tmp_path / "m.onnx", text), tmp_path / "out", preprocessing=steps)
    assert ("padding_id" in json.loads((out / "sparkdeep.json").read_text())) == may_pad


def test_a_run_that_runs_out_of_memory_is_made_smaller(backend, tmp_path):
    """For more than four rows, this graph asks for petabytes. Each row is its own answer."""
    text = """(float[n, 1] x) => (float[n, 1] y) {
        rows = Shape<end=1>(x)  four = Constant<value_ints=[4]>()  one = Constant<value_ints=[1]>()
        huge = Constant<value_ints=[1000000000000000]>()
        many = Greater(rows, four)  size = Where(many, huge, one)
        zeros = ConstantOfShape(size)  zero = ReduceSum(zeros)  y = Add(x, zero) }"""
    predict = sparkdeep.Predictor(write(tmp_path / "m.onnx", text), batch_size=50, backend=backend)
    rows = [[float(number)] for number in range(200)]
    assert predict.predict(rows) == rows


def test_workers_take_turns_on_a_gpu(tmp_path):
    code = """
        import sys, time
        from sparkdeep.runtime.gpu_turns import turn
        time.sleep(max(float(sys.argv[1]) - time.time(), 0))
        for _ in range(5):
            with turn(0):
                print(time.time(), 1)
                time.sleep(0.1)
                print(time.time(), -1)
    """
    start = time.time() + 8

    def worker(_):
        return python(code, start, cwd=tmp_path, TMPDIR=str(tmp_path)).stdout.splitlines()

    with ThreadPoolExecutor(4) as pool:
        lines = sorted(line.split() for output in pool.map(worker, range(4)) for line in output)
    assert len(lines) == 40
    assert np.cumsum([int(change) for _, change in lines]).max() <= 2


def test_the_cpu_runtime_on_top_of_the_gpus_is_named(colours, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime_gpu-1.0.dist-info").mkdir()
    (tmp_path / "onnxruntime_gpu-1.0.dist-info/METADATA").write_text("Name: onnxruntime-gpu")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    with pytest.raises(sparkdeep.BackendError, match=r"has overwritten .* --force-reinstall"):
        engine.gpu_provider(0)
