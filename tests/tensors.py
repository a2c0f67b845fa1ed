"""Small real ONNX models of tensors."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sparkdeep.runtime.engine import onnxruntime


def write(path, text, weights=(), opset=17, ir=9, **saving):
    """`text` is a graph in ONNX's own syntax, without its name."""
    graph = onnx.parser.parse_graph(f"g {text}")
    graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in dict(weights).items())
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **saving)
    return path


def identity(path, kind):
    return write(path, f"({kind} x) => ({kind} y) {{ y = Identity(x) }}")


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def plain_onnxruntime(path):
    """A function of one row's inputs, run with nothing of sparkdeep's."""
    session = onnxruntime().InferenceSession(path)
    return lambda **row: [y[0] for y in session.run(None, {k: v[None] for k, v in row.items()})]


def column(spark, predict, values, kind, partitions=2):
    """The results for a column of `values`, in their order."""
    rows = spark.createDataFrame(list(enumerate(values)), f"id long, x {kind}")
    results = rows.coalesce(partitions).select("id", predict("x")).collect()
    assert [row[0] for row in results] == list(range(len(values)))
    return [row[1] for row in results]
