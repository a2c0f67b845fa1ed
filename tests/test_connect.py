"""Spark Connect, against a real server that has the jars and the SQL extension, or neither."""

import sys

import pytest

from processes import ROOT, SPARK_BIN, free_port, run, server

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("has_jars", [True, False])
def test_a_client_of_a_server(tmp_path, jars, has_jars):
    port = free_port()
    command = [SPARK_BIN / "spark-submit", "--master", "local[2]"]
    if has_jars:
        command += ["--jars", jars, "--conf", "spark.sql.extensions=sparkdeep.SparkDeepExtensions"]
    for setting in (
        "connect.grpc.binding.address=127.0.0.1",
        f"connect.grpc.binding.port={port}",
        "sql.shuffle.partitions=2",
        "ui.enabled=false",
    ):
        command += ["--conf", f"spark.{setting}"]
    command += [
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    ]
    with server(*command, port=port, cwd=tmp_path, PYSPARK_PYTHON=sys.executable):
        client = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=short",
            *([] if has_jars else ["-k", "not sql"]),
            ROOT / "tests/connect_client.py",
        ]
        run(
            *client,
            cwd=tmp_path,
            SPARK_REMOTE=f"sc://localhost:{port}",
            EXPECTED_BACKEND="jvm" if has_jars else "python",
        )
