"""Runs programs as a user would: in a process of their own, and in another folder."""

import os
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pyspark

ROOT = Path(__file__).parent.parent
SPARK_BIN = Path(pyspark.__file__).parent / "bin"
SCALA = "2.12" if pyspark.__version__.startswith("3") else "2.13"


def environment(env):
    defaults = {"SPARK_HOME": str(SPARK_BIN.parent), "SPARK_SCALA_VERSION": SCALA}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | defaults | {"PATH": path} | env


def run(*command, cwd, check=True, stdin="", **env):
    result = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=environment(env),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=600,
    )
    if check:
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return result


def python(code, *args, cwd, **env):
    return run(sys.executable, "-c", textwrap.dedent(code), *args, cwd=cwd, **env)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def server(*command, port, cwd, **env):
    """Runs a server, from when it listens on loopback."""
    log = cwd / "server.log"
    with log.open("w") as out:
        arguments = [str(part) for part in command]
        process = subprocess.Popen(arguments, cwd=cwd, env=environment(env), stdout=out, stderr=out)
    try:
        deadline = time.monotonic() + 180
        while True:
            assert process.poll() is None, log.read_text()[-4000:]
            assert time.monotonic() < deadline, log.read_text()[-4000:]
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield
    finally:
        process.kill()
        process.wait()
