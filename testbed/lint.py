"""Lints the project's JavaScript, TypeScript, CSS and Java. `--write` formats all but the Java."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed import install
from testbed.gateway import ROOT


def biome(write: bool) -> list[str | Path]:
    program = install.node_modules("linter") / ".bin/biome"
    options = ["--error-on-warnings", *(["--write"] if write else [])]
    return [install.program("node"), program, "check", *options]


def javac(classes: str) -> list[str | Path]:
    # The jars of others name files and annotations that they do not ship.
    options = [
        "-Xlint:all,-path,-classfile",
        "-proc:none",
        "-Werror",
        "-encoding",
        "UTF-8",
        "-d",
        classes,
    ]
    sources = sorted([*ROOT.glob("benches/**/*.java"), *ROOT.glob("tests/**/*.java")])
    classpath = os.pathsep.join(map(install.classpath, ("mongodb", "hbase")))
    return [install.java_program("javac"), *options, "-cp", classpath, *sources]


if __name__ == "__main__":
    with TemporaryDirectory() as classes:
        for command in (biome("--write" in sys.argv), javac(classes)):
            if code := subprocess.run(command, cwd=ROOT).returncode:
                sys.exit(code)
