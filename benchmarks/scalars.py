"""Times default exports of classifiers on scalar columns with nulls, through each interface.

python benchmarks/scalars.py
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxmltools
import pyarrow as pa
import pyarrow.parquet as pq
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import measuring
import peers
import sparkdeep
from local_spark import start_spark

ROWS = {"lightgbm": 1_000_000, "logistic": 2_000_000}
COLUMNS = [f"c{number}" for number in range(30)]
FILES = 4


def features(rows: int, seed: int) -> Any:
    """A twentieth of them are missing."""
    random = np.random.default_rng(seed)
    values = random.standard_normal((rows, len(COLUMNS)), np.float32)
    values[random.random(values.shape) < 0.05] = np.nan
    return values


def fitted(case: str, work: Path) -> Any:
    """Also writes the default export, and the one that an expert would make, with no ZipMap."""
    x = features(20_000, seed=0)
    y = (np.nansum(x[:, :8], axis=1) > np.nan_to_num(x[:, 8] * x[:, 9])).astype(int)
    if case == "lightgbm":
        model = LGBMClassifier(verbose=-1, n_jobs=1).fit(x, y)
        types = [("input", FloatTensorType([None, len(COLUMNS)]))]
        graphs = [onnxmltools.convert_lightgbm(model, "", types, zipmap=z) for z in (True, False)]
    else:
        model = make_pipeline(SimpleImputer(), LogisticRegression()).fit(x, y)
        graphs = [skl2onnx.to_onnx(model, x[:1], options={"zipmap": z}) for z in (True, False)]
    for name, graph in zip(("default", "plain"), graphs, strict=True):
        onnx.save(graph, work / f"{name}.onnx")
    return model


def tuned(graph: Path) -> Any:
    def run(batches: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
        model = peers.session(str(graph))
        source, chances = model.get_inputs()[0].name, model.get_outputs()[1].name
        for columns in batches:
            x = np.stack([column.to_numpy(zero_copy_only=False) for column in columns], axis=1)
            yield pa.array(model.run([chances], {source: x})[0][:, 1])

    return F.arrow_udf(run, "float")  # type: ignore[attr-defined]


def recipe(model: Any) -> Any:
    def make() -> Any:
        return lambda x: model.predict_proba(x.astype(np.float32))[:, 1]

    shapes: Any = [[len(COLUMNS)]]
    return predict_batch_udf(
        make, return_type=T.DoubleType(), batch_size=10_000, input_tensor_shapes=shapes
    )


def checksum(table: DataFrame, chance: Column) -> float:
    return float(table.select(F.sum(chance * (F.col("id") % 7))).collect()[0][0])


def contenders(case: str, rows: int, spark: SparkSession, work: Path) -> measuring.Jobs:
    model = fitted(case, work)
    (work / "table").mkdir()
    for number, ids in enumerate(np.array_split(np.arange(rows), FILES)):
        columns = (pa.array(each, from_pandas=True) for each in features(len(ids), number + 1).T)
        pq.write_table(
            pa.table([ids, *columns], ["id", *COLUMNS]), work / f"table/{number}.parquet"
        )
    table, graph = spark.read.parquet(str(work / "table")), work / "default.onnx"
    output = "probabilities" if case == "lightgbm" else "output_probability"
    jvm, python = (
        sparkdeep.Predictor(graph, output, nulls="nan", backend=name) for name in ("jvm", "python")
    )
    jvm.register("chances")
    chances = {"tuned": tuned(work / "plain.onnx")(*COLUMNS)} if hasattr(F, "arrow_udf") else {}
    chances |= {
        "recipe": recipe(model)(F.struct(*COLUMNS)),
        "sparkdeep": jvm(*COLUMNS)[1],
        "SQL": F.expr(f"chances({', '.join(COLUMNS)})[1]"),
        "Python backend": python(*COLUMNS)[1],
    }
    stage = sparkdeep.TensorTransformer(
        modelName=graph, inputCols=COLUMNS, outputMapping={output: "y"}, nulls="nan"
    )
    jobs: measuring.Jobs = {name: partial(checksum, table, y) for name, y in chances.items()}
    return jobs | {"stage": partial(checksum, stage.transform(table), F.col("y")[1])}


def main() -> None:
    args = measuring.parser_for(__doc__, ROWS).parse_args()
    spark = start_spark()
    for case in args.cases:
        rows = int(ROWS[case] * args.scale)
        with tempfile.TemporaryDirectory() as work:
            jobs = contenders(case, rows, spark, Path(work))
            measuring.compare(case, rows, jobs, partial(np.allclose, rtol=1e-5), args)


if __name__ == "__main__":
    main()
