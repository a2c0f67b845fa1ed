"""Runs programs as a user would: in a process of their own, and in another folder."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pyspark

ROOT = Path(__file__).parent.parent
SPARK_BIN = Path(pyspark.__file__).parent / "bin"
SCALA = "2.12" if pyspark.__version__.startswith("3") else "2.13"


def run(*command, cwd, check=True, stdin="", **env):
    defaults = {"SPARK_HOME": str(SPARK_BIN.parent), "SPARK_SCALA_VERSION": SCALA}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=os.environ | defaults | {"PATH": path} | env,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=400,
    )
    if check:
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return result


def python(code, *args, cwd, **env):
    return run(sys.executable, "-c", textwrap.dedent(code), *args, cwd=cwd, **env)
