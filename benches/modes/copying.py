"""Copies the flights from one collection to another, against MongoDB's own tools."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

from benches.speed.report import Line, duration, number
from examples.flights.data import load_flights
from testbed import install
from testbed.gateway import Gateway, binary
from testbed.servers import Mongod

ROUNDS = 3
SCRIPT = """
IN-ENGINE: mongodb(source <- 'one', db <- 'nyc', collection <- 'flights'),
OUT-ENGINE: mongodb(source <- '{}', db <- 'nyc', collection <- 'copy'),
OUT._id <- IN._id, OUT.$(IN.*.name()) <- IN.@
"""


def copy(folder: Path) -> Iterator[Line]:
    with Mongod(folder / "mongodb") as mongod:
        client = mongod.client()
        client.admin.command({"setParameter": 1, "wiredTigerEngineRuntimeConfig": "cache_size=2G"})
        load_flights(mongod)
        # Under two names, the gateway cannot know that it is one server.
        runner = Gateway(folder / "gateway", sources={"one": mongod, "two": mongod}, listeners={})
        peaks: dict[str, float] = {}

        def tools() -> None:
            options = ["--quiet", f"--uri={mongod.url}", "--db=nyc", "--collection"]
            export = [str(install.mongo_tool("mongoexport")), *options, "flights"]
            with subprocess.Popen(export, stdout=subprocess.PIPE) as exporter:
                importer = [str(install.mongo_tool("mongoimport")), *options, "copy"]
                subprocess.run(importer, stdin=exporter.stdout, check=True)

        def execute(target: str) -> None:
            (folder / "copy.notaql").write_text(SCRIPT.format(target))
            command = [
                str(binary()),
                "execute",
                f"--config={runner.config}",
                f"{folder}/copy.notaql",
            ]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                while process.poll() is None:
                    peaks[target] = max(peaks.get(target, 0), _peak_mib(process.pid))
                    time.sleep(0.02)

        def timed(work: Callable[[], None]) -> float:
            client.nyc.drop_collection("copy")
            client.admin.command("fsync")
            start = time.perf_counter()
            work()
            seconds = time.perf_counter() - start
            if client.nyc["copy"].count_documents({}) != client.nyc.flights.count_documents({}):
                raise RuntimeError("the copy is not whole")
            return seconds

        ways = [tools, lambda: execute("one"), lambda: execute("two")]
        rounds = [[timed(way) for way in ways] for _ in range(ROUNDS)]
        theirs, *ours = (median(times) for times in zip(*rounds, strict=True))
        titles = {"one": "copy inside the server", "two": "copy through the gateway"}
        for (target, title), seconds in zip(titles.items(), ours, strict=True):
            measured = f"{duration(seconds)}, {peaks[target]:.0f} MiB"
            cells = [title, measured, f"the tools: {duration(theirs)}", number(theirs / seconds)]
            yield Line.judged(cells, "≥ 1", theirs >= seconds)


def _peak_mib(pid: int) -> float:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return 0
