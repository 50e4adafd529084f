"""Checks the console's types, and builds `console/built`. With `--check` it only compares that."""

import json
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed import install
from testbed.gateway import ROOT

CONSOLE = ROOT / "console"


def build() -> dict[str, str]:
    """The files of `console/built`, by name."""
    modules, node = install.node_modules("console"), install.program("node")
    link = CONSOLE / "node_modules"
    link.unlink(missing_ok=True)
    link.symlink_to(modules)
    subprocess.run([node, modules / ".bin/tsc"], cwd=CONSOLE, check=True)
    with TemporaryDirectory() as folder:
        script, report = Path(folder, "console.js"), Path(folder, "report.json")
        options = [
            "--bundle",
            "--minify",
            "--format=esm",
            "--line-limit=200",
            "--preserve-symlinks",
        ]
        options += ["--log-level=warning", f"--outfile={script}", f"--metafile={report}"]
        subprocess.run(
            [node, modules / ".bin/esbuild", "src/main.tsx", *options], cwd=CONSOLE, check=True
        )
        inputs = "\n".join(json.loads(report.read_text())["inputs"])
        packages = sorted(set(re.findall(r"node_modules/((?:@[^/]+/)?[^/]+)", inputs)))
        licences = (
            f"{name}\n\n{(modules / name / 'LICENSE').read_text().strip()}\n" for name in packages
        )
        return {"console.js": script.read_text(), "licences.txt": "\n----\n\n".join(licences)}


if __name__ == "__main__":
    for name, text in build().items():
        file = CONSOLE / "built" / name
        if "--check" not in sys.argv:
            file.write_text(text)
        elif file.read_text() != text:
            sys.exit(f"{file} is out of date; run `scripts/python -m testbed.console`")
