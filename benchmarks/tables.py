"""Times models of tensors from Parquet beside their peers, and checks answers.

python benchmarks/tables.py
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
from onnx import numpy_helper
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

import measuring
import peers
import sparkdeep
from local_spark import start_spark

SET = 300  # The values in a sparse row.
FILES = 4
GROUP_VALUES = 1 << 23  # In a row group: 32 MB of floats.


class Case(NamedTuple):
    layers: tuple[int, ...]
    rows: int
    column: str = "float"
    others: int = 0  # Columns that pass through.


CASES = {
    "mlp": Case((256, 128, 64, 8), 1_000_000),
    "narrow": Case((16, 32, 1), 5_000_000),
    "wide": Case((2048, 512, 8), 100_000),
    "double": Case((256, 128, 64, 8), 400_000, "double"),
    "vector": Case((256, 128, 64, 8), 400_000, "vector"),
    "large-output": Case((64, 128, 4096), 100_000),
    "wide-table": Case((64, 64, 8), 400_000, others=100),
    "sparse": Case((200_000, 128, 64, 8), 100_000, "map"),
    "sparse-beside-dense": Case((200_000, 128, 64, 8), 8_000, "map"),
}


def write_model(path: Path, layers: tuple[int, ...], gather: bool = False) -> Path:
    """A perceptron. With `gather`, its first layer is what an expert would make for sparse rows."""
    random, weights, lines = np.random.default_rng(0), {}, []
    for i, (before, after) in enumerate(pairwise(layers)):
        weights[f"w{i}"] = random.standard_normal((before, after)) / min(before, SET) ** 0.5
        weights[f"b{i}"] = random.standard_normal(after)
        lines.append(f"h{i} = Gemm(r{i - 1}, w{i}, b{i})" if i else "h0 = Gemm(x, w0, b0)")
        lines.append(f"r{i} = Relu(h{i})")
    lines[-1] = f"y = Identity(h{len(layers) - 2})"
    inputs = f"float[n, {layers[0]}] x"
    if gather:
        inputs = "int64[n, k] indices, float[n, 1, k] values"
        lines[0] = "g = Gather(w0, indices) p = MatMul(values, g) f = Flatten(p) h0 = Add(f, b0)"
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 17]> mlp ({inputs}) => (float[n, {layers[-1]}] y) '
        f"{{ {' '.join(lines)} }}"
    )
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(model, path)
    return path


def write_rows(case: Case, rows: int, folder: Path) -> None:
    random = np.random.default_rng(1)
    width = SET if case.column == "map" else case.layers[0]

    def group(ids: Any) -> pa.Table:
        dtype = np.float32 if case.column in ("float", "map") else np.float64
        offsets = np.arange(len(ids) + 1, dtype=np.int32) * width
        values = random.random(len(ids) * width, dtype)
        x = pa.ListArray.from_arrays(offsets, values)
        if case.column == "map":  # A key from each stretch, so that none repeats.
            step = case.layers[0] // SET
            keys = random.integers(step, size=(len(ids), SET)) + np.arange(SET) * step
            x = pa.MapArray.from_arrays(offsets, keys.ravel().astype(np.int32), values)
        others = {f"c{i}": random.random(len(ids)) for i in range(case.others)}
        return pa.table({"id": ids, "x": x, **others})

    folder.mkdir()
    for number, ids in enumerate(np.array_split(np.arange(rows), FILES)):
        with pq.ParquetWriter(folder / f"{number}.parquet", group(ids[:1]).schema) as out:
            for part in np.array_split(ids, len(ids) * (width + case.others) // GROUP_VALUES + 1):
                out.write_table(group(part))


def write_table(case: Case, rows: int, folder: Path) -> DataFrame:
    write_rows(case, rows, folder)
    spark = SparkSession.active()
    table = spark.read.parquet(str(folder))
    if case.column != "vector":
        return table
    table.withColumn("x", array_to_vector(F.col("x"))).write.parquet(f"{folder}-vectors")
    return spark.read.parquet(f"{folder}-vectors")


def tuned(graph: Path, case: Case, feeds: Callable[[Any], Iterator[dict[str, Any]]]) -> Any:
    """An expert's UDF: an iterator `arrow_udf`, and ONNX Runtime on one thread a task."""

    def run(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        model = peers.session(str(graph))
        for batch in batches:
            y = np.concatenate([model.run(None, feed)[0] for feed in feeds(batch)])
            offsets = np.arange(len(y) + 1, dtype=np.int32) * case.layers[-1]
            yield pa.ListArray.from_arrays(offsets, y.ravel())

    return F.arrow_udf(run, "array<float>")  # type: ignore[attr-defined]


def dense_feeds(batch: pa.Array) -> Iterator[dict[str, Any]]:
    lists = batch.field("values") if pa.types.is_struct(batch.type) else batch
    x = lists.flatten().to_numpy().astype(np.float32, copy=False).reshape(len(batch), -1)
    return ({"x": x[start : start + 1024]} for start in range(0, len(x), 1024))


def gather_feeds(batch: pa.Array, step: int = 8) -> Iterator[dict[str, Any]]:
    indices = batch.keys.to_numpy().astype(np.int64).reshape(-1, SET)
    values = batch.items.to_numpy().reshape(-1, 1, SET)
    for start in range(0, len(indices), step):
        yield {"indices": indices[start : start + step], "values": values[start : start + step]}


def scattered_feeds(width: int, batch: pa.Array) -> Iterator[dict[str, Any]]:
    for feed in gather_feeds(batch, 128):
        x = np.zeros((len(feed["indices"]), width), np.float32)
        np.put_along_axis(x, feed["indices"], feed["values"][:, 0], axis=1)
        yield {"x": x}


def checksum(table: DataFrame, y: Column) -> list[float]:
    """Depends on every column, and on each row getting its own answer."""
    rows = table.withColumn("y", y).drop("x")
    sums = [F.sum(F.abs(F.element_at("y", at)) * (F.col("id") % 7)) for at in (1, -1)]
    sums += [F.sum(name) for name in rows.columns if name.startswith("c")]
    return list(rows.select(*sums).collect()[0])


def contenders(title: str, rows: int, work: Path) -> measuring.Jobs:
    case = CASES[title]
    table, graph = (
        write_table(case, rows, work / "table"),
        write_model(work / "m.onnx", case.layers),
    )
    jvm, python = (sparkdeep.Predictor(graph, backend=name) for name in ("jvm", "python"))
    columns = {"tuned": tuned(graph, case, dense_feeds)("x")}
    if case.column == "map":
        gathering = write_model(work / "gather.onnx", case.layers, gather=True)
        columns["tuned"] = tuned(graph, case, partial(scattered_feeds, case.layers[0]))("x")
        columns = {} if title == "sparse" else columns
        columns["tuned, with Gather"] = tuned(gathering, case, gather_feeds)("x")
    columns |= {"sparkdeep": jvm("x"), "Python backend": python("x")}
    size = F.col("x").isNull().cast("int") if case.column == "vector" else F.size("x")
    jobs: measuring.Jobs = {name: partial(checksum, table, y) for name, y in columns.items()}
    return jobs | {"scan alone": lambda: checksum(table, F.array(size)) and None}


def main() -> None:
    args = measuring.parser_for(__doc__, CASES).parse_args()
    start_spark()
    for title in args.cases:
        rows = int(CASES[title].rows * args.scale)
        with tempfile.TemporaryDirectory() as work:
            jobs = contenders(title, rows, Path(work))
            measuring.compare(title, rows, jobs, partial(np.allclose, rtol=1e-5), args)


if __name__ == "__main__":
    main()
