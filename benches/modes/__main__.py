"""Prints a table, and exits 1 if a bar is missed."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benches.modes import copying, live, reads

BENCHMARKS = {
    "copy": copying.copy,
    "lag": live.lag,
    "change": live.change,
    "idle": live.idle,
    "reads": reads.reads,
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(BENCHMARKS)
    if not set(names) <= set(BENCHMARKS):
        sys.exit(f"usage: benches/live [{'] ['.join(BENCHMARKS)}]")
    print("| Work | Measured | Against | Figure | Bar |\n|---|---|---|--:|---|")
    missed = False
    for name in names:
        with TemporaryDirectory(prefix="notaql-bench-") as folder:
            for line in BENCHMARKS[name](Path(folder)):
                print(line, flush=True)
                missed |= line.missed
    sys.exit(missed)
