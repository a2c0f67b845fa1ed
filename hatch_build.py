"""Builds the jars for the wheel. As a script it is sbt itself: `python hatch_build.py test`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from jgo.maven import MavenContext

ROOT = Path(__file__).resolve().parent


def sbt(*commands: str, folder: Path | str = ROOT) -> int:
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(java_home, "bin") if java_home else None)
    if java is None:
        raise SystemExit(
            "Building sparkdeep needs a JDK, 11 or later. Install one or set JAVA_HOME."
        )
    version = (ROOT / "project" / "build.properties").read_text().split("=")[1].strip()
    project = MavenContext().project("org.scala-sbt", "sbt-launch")
    launcher = project.at_version(version).artifact().resolve()
    options = ["-Xmx2g", "-Xss4m", "-Dsbt.supershell=false", "-Dsbt.server.autostart=false"]
    options += [command for command in commands if command.startswith("-D")]
    command = [java, *options, "-jar", str(launcher), *(c for c in commands if c not in options)]
    return subprocess.call(command, cwd=folder, stdin=subprocess.DEVNULL if commands else None)


class JarsHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sbt("stageJars") != 0:
            raise SystemExit("sbt could not build sparkdeep's jars; its output is above.")


if __name__ == "__main__":
    sys.exit(sbt(*sys.argv[1:]))
