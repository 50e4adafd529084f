"""Runs a NotaQL job on Spark. The executors start the notaql program, which does all the work.

Its argument is a folder with `job.json`. It leaves `output` there, or perhaps `failure`.
`worker.rs` describes what passes between this and the program.
"""

import json
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext, SparkFiles, StorageLevel

Json = dict[str, Any]
FAILURE = re.compile(r"notaql failed: (?:error: )?(.*?) :end", re.DOTALL)


def framed(blobs: Iterable[bytes]) -> Iterator[bytes]:
    for blob in chain(blobs, [b""]):
        yield struct.pack(">I", len(blob))
        yield blob


def work(name: str, assignment: Json, shuffled: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """One task. The program takes all of its input before it gives anything."""
    command = [SparkFiles.get(name), "spark-worker"]
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors)
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.writelines(framed(chain([json.dumps(assignment).encode()], shuffled)))
            while len(head := process.stdout.read(8)) == 8:
                partition, length = struct.unpack(">II", head)
                yield partition, process.stdout.read(length)
            code = process.wait()
        finally:
            process.kill()
        if code != 0:
            errors.seek(0)
            cause = errors.read().decode(errors="replace").strip() or f"exit code {code}"
            raise RuntimeError(" ".join(["notaql", "failed:", cause, ":end"]))


def outputs(spark: Any, job: Json, stages: list[Json]) -> Any:
    """The blobs of some stages, each with its partition."""
    name, ranks = Path(job["program"]).name, count()

    def output(stage: Json) -> Any:
        common = {"orders": job["orders"], "role": job["role"], "stage": {**stage, "inputs": []}}
        tasks, first_rank = stage["tasks"], next(ranks) << 16
        if stage["inputs"]:
            inputs = outputs(spark, job, stage["inputs"]).partitionBy(tasks, int).values()
        else:
            inputs = spark.parallelize([], tasks)

        def run(task: int, shuffled: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
            return work(name, {**common, "task": task, "rank": first_rank + task}, shuffled)

        return inputs.mapPartitionsWithIndex(run)

    return spark.union([output(stage) for stage in stages])


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    with SparkContext(conf=SparkConf().setAppName(f"notaql {job['orders']['name']}")) as spark:
        spark.addFile(job["program"])
        blobs = outputs(spark, job, job["stages"]).values()
        try:
            if job["role"] == "Write":
                results = blobs.collect()
            else:
                # Counting computes the partitions side by side. They then come one at a time.
                blobs.persist(StorageLevel.DISK_ONLY).count()
                results = blobs.toLocalIterator()
            with (folder / "output").open("wb") as output:
                output.writelines(framed(results))
        except Exception as error:
            if found := FAILURE.search(str(error)):
                (folder / "failure").write_text(found[1], encoding="utf-8")
            raise


if __name__ == "__main__":
    main(Path(sys.argv[1]))
