"""One interface's job on each folder that standard input names, for `interfaces.py` to time.

python interface.py INTERFACE photos|urls|texts|tensors|objects|labels|nearest|ranks|names|chunks
"""

import atexit
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

import sparkdeep
from sparkdeep.backends.driver.jars import jars

MODELS = {"photos": "MobileNetV3", "texts": "MiniLM", "tensors": "model.onnx"}
MODELS |= {"objects": "DETR", "labels": "SigLIP", "ranks": "MiniLM-MSMARCO", "names": "BERT-NER"}
OF_PHOTOS = ("photos", "objects", "labels")
LABELS = ["a person", "an animal", "a meal"]
QUERY = "How are exceptions handled?"
CONNECT_SERVER = "org.apache.spark.sql.connect.service.SparkConnectServer"
SETTINGS = {"spark.ui.showConsoleProgress": "false", "spark.sparkdeep.featureCacheSize": "0"}


@cache
def start(interface: str) -> SparkSession:
    if not interface.startswith("Connect"):
        return SparkSession.builder.config(map=dict(SETTINGS)).getOrCreate()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address, port = free.getsockname()
    settings = SETTINGS | {
        "spark.connect.grpc.binding.address": address,
        "spark.connect.grpc.binding.port": port,
    }
    if interface in ("Connect, jars", "Connect, SQL"):
        settings["spark.jars"] = ",".join(map(str, jars("4", "2.13")))
        settings["spark.sql.extensions"] = "sparkdeep.SparkDeepExtensions"
    options = [f"--conf={name}={value}" for name, value in settings.items()]
    server = ["spark-submit", *options, "--class", CONNECT_SERVER, "spark-internal"]
    atexit.register(subprocess.Popen(server, stdin=subprocess.DEVNULL).terminate)
    while True:  # The client's own retries wait ever longer.
        with suppress(ConnectionRefusedError), socket.create_connection((address, port)):
            return SparkSession.builder.remote(f"sc://{address}:{port}").getOrCreate()
        time.sleep(0.1)


def read(interface: str, kind: str, folder: str) -> DataFrame:
    spark, stream = start(interface), interface == "stream"
    if kind in OF_PHOTOS:
        return sparkdeep.read_images(folder, stream=stream).select(F.col("content").alias("x"))
    table = spark.read.parquet(folder).select("x")
    if stream:
        table = spark.readStream.schema(table.schema).parquet(folder)
    if kind == "urls":
        return table.select(sparkdeep.read_file("x", backend_of(interface)).alias("x"))
    return table


def backend_of(interface: str) -> str:
    return "python" if interface == "Python backend" else "auto"


def predictor(kind: str, backend: str) -> Any:
    if kind == "objects":
        return sparkdeep.Detector(MODELS[kind], backend=backend)
    if kind in OF_PHOTOS:
        labels = LABELS if kind == "labels" else None
        return sparkdeep.Classifier(MODELS[kind], top_k=1, labels=labels, backend=backend)
    of_text = {"texts": sparkdeep.Embedder, "ranks": sparkdeep.Reranker, "names": sparkdeep.Tagger}
    make: Any = of_text.get(kind, sparkdeep.Predictor)
    return make(MODELS[kind], backend=backend)


def staged(kind: str, table: DataFrame) -> DataFrame:
    from pyspark.ml.functions import vector_to_array

    if kind == "tensors":
        return sparkdeep.TensorTransformer(modelName=MODELS[kind]).transform(table)
    params = {"inputCol": "x", "outputCol": "y", "modelName": MODELS[kind]}
    if kind == "photos":
        stage = sparkdeep.DeepImagePredictor(topK=1, decodePredictions=True, **params)
        return stage.transform(table)
    vectors = sparkdeep.DeepTextFeaturizer(**params).transform(table)
    return vectors.withColumn("y", vector_to_array(F.col("y")))


def total(interface: str, kind: str, folder: str) -> Any:
    """The sum of each row's first value, or of its number of spans or chunks."""
    if kind == "nearest":
        rows = start(interface).read.parquet(folder)
        asked = rows.where(F.col("id") % 10 == 0)
        found = sparkdeep.nearest(asked, rows, "x", "x", backend=backend_of(interface))
        return found.select(F.sum("score")).collect()[0][0]
    spark, table = start(interface), read(interface, kind, folder)
    kind = "photos" if kind == "urls" else kind

    def first(y: Any) -> Any:
        if kind in ("ranks", "names", "chunks"):
            return y if kind == "ranks" else F.size(y)
        return y[0]["probability"] if kind in OF_PHOTOS else y[0]

    if interface == "Python RDD, no model":
        return table.rdd.map(lambda row: row.x[0]).sum()
    y: Column = F.col("y")
    if interface == "stage":
        table = staged(kind, table)
    elif interface == "Connect, SQL":
        call = "classify(x, '{}', 1)" if kind == "photos" else "embed(x, '{}')"
        y = F.expr(call.format(MODELS[kind]))
    elif kind == "chunks":
        y = sparkdeep.chunk_text("x", "MiniLM", 32, backend=backend_of(interface))
    else:
        predict = predictor(kind, backend_of(interface))
        if interface == "Python RDD":
            results = table.rdd.map(lambda row: (0, row.x)).mapPartitions(
                predict.partition_function
            )
            return results.values().map(first).sum()
        if interface == "SQL":
            predict.register("predict")
        columns = [f"'{QUERY}'", "x"] if kind == "ranks" else ["x"]
        y = (
            F.expr(f"predict({', '.join(columns)})")
            if interface == "SQL"
            else predict(*map(F.expr, columns))
        )
    sums = table.select(F.sum(first(y)))
    if interface == "stream":
        sink = sums.writeStream.outputMode("complete").format("memory").queryName("sums")
        sink.trigger(availableNow=True).start().awaitTermination()
        sums = spark.table("sums")
    return sums.collect()[0][0]


def command_total(kind: str, folder: str) -> Any:
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory() as work:
        out = f"{work}/labels.parquet"
        verb, result = ("detect", "objects") if kind == "objects" else ("classify", "labels")
        command = [str(Path(sys.executable).with_name("sparkdeep")), verb, folder]
        command += {"urls": ["--column", "x"], "labels": ["--labels", *LABELS]}.get(kind, [])
        subprocess.run([*command, "-m", MODELS.get(kind, MODELS["photos"]), "-o", out], check=True)
        return sum(row[0]["probability"] for row in pq.read_table(out)[result].to_pylist())


def main(interface: str, kind: str) -> None:
    job = command_total if interface == "command" else partial(total, interface)
    for folder in map(str.strip, sys.stdin):
        print("done", job(kind, folder), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
