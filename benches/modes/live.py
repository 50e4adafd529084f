"""Lag, the cost of a change, and the rate of reads, of live views."""

import json
import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from statistics import median, quantiles

from pymongo import UpdateOne

from benches.speed.report import Line, duration, number
from testbed.clusters import ReplicaSet
from testbed.gateway import Gateway
from testbed.process import run
from testbed.servers import Postgres, RedisServer

RECORDS = 20_000
GROUPS = 10
SECONDS = 10
# A thousand changes a second.
TICK_SECONDS, CHANGES_PER_TICK = 0.02, 20
INPUTS = {
    "MongoDB": "mongodb(db <- 'bench', collection <- 'scores')",
    "PostgreSQL": "postgres(table <- 'scores')",
    "Redis": "redis(prefix <- 'score:')",
}
TOTALS = """IN-ENGINE: {}, OUT-ENGINE: redis(database <- 1, prefix <- 'total:'),
OUT._k <- IN.team, OUT.sum <- SUM(IN.n), OUT.mean <- AVG(IN.n), OUT.count <- COUNT()"""

Add = Callable[[list[int]], object]
"""Adds 1 to the score of each key."""


@contextmanager
def _serving(folder: Path, kind: str, records: int) -> Iterator[tuple[Gateway, Add]]:
    """A gateway with the live view `totals`, over this many scores in `GROUPS` teams."""
    with ExitStack() as started:
        url, add = _source(folder, kind, records, started)
        limits = "[limits]\nmemory_mib = 2048"
        gateway = Gateway(
            folder / "gateway", sources={"s": url}, listeners={"redis": None}, extra=limits
        )
        started.enter_context(gateway)
        # No snapshot of Redis falls into the run.
        gateway.define_live("totals", TOTALS.format(INPUTS[kind]), "--max-lag", "5m")
        yield gateway, add


def _source(folder: Path, kind: str, records: int, started: ExitStack) -> tuple[str, Add]:
    if kind == "MongoDB":
        member = started.enter_context(ReplicaSet(folder / "mongodb", size=1)).members[0]
        scores = member.client().bench.scores
        scores.insert_many({"_id": key, "team": key % GROUPS, "n": 0} for key in range(records))
        return member.url, lambda keys: scores.bulk_write(
            [UpdateOne({"_id": key}, {"$inc": {"n": 1}}) for key in keys]
        )
    if kind == "PostgreSQL":
        postgres = started.enter_context(Postgres(folder / "pg", options=["--wal_level=logical"]))
        sql = postgres.client()
        sql.execute("CREATE TABLE scores (id int PRIMARY KEY, team int, n int)")
        fill = "INSERT INTO scores SELECT id, id %% %s, 0 FROM generate_series(0, %s) id"
        sql.execute(fill, [GROUPS, records - 1])
        return postgres.url, lambda keys: sql.execute(
            "UPDATE scores SET n = n + 1 WHERE id = ANY(%s)", [keys]
        )
    server = RedisServer(folder / "redis", options=["--notify-keyspace-events", "KA"])
    redis = started.enter_context(server).client()
    fill = "for n = 0, {} do redis.call('HSET', 'score:' .. n, 'team', n % {}, 'n', 0) end"
    redis.eval(fill.format(records - 1, GROUPS), 0)
    increment = "for _, key in ipairs(KEYS) do redis.call('HINCRBY', key, 'n', 1) end"
    return server.url, lambda keys: redis.eval(
        increment, len(keys), *(f"score:{it}" for it in keys)
    )


def _churn(add: Add, records: int) -> list[float]:
    """Changes scores of team 0 at the set rate. Gives the time at which each write was sent."""
    rng, start, sent = random.Random(0), time.perf_counter(), []
    for tick in range(int(SECONDS / TICK_SECONDS)):
        time.sleep(max(0, start + tick * TICK_SECONDS - time.perf_counter()))
        sent.append(time.perf_counter())
        add(rng.sample(range(0, records, GROUPS), CHANGES_PER_TICK))
    if time.perf_counter() - start > SECONDS * 1.05:
        raise RuntimeError("the source did not take the changes fast enough")
    return sent


def _lags(gateway: Gateway, add: Add, records: int) -> list[float]:
    """From sending each write until a client reads its effect."""
    redis, seen = gateway.redis.client(db=1), list[float]()
    with ThreadPoolExecutor() as pool:
        writes, deadline = pool.submit(_churn, add, records), time.monotonic() + 3 * SECONDS
        while len(seen) < SECONDS / TICK_SECONDS and time.monotonic() < deadline:
            arrived = int(str(redis.hget("total:0", "sum"))) // CHANGES_PER_TICK
            seen += [time.perf_counter()] * (arrived - len(seen))
            time.sleep(0.002)
    if gateway.metric("records_read_total", "totals"):
        raise RuntimeError("a read went to the source")
    return [then - sent for sent, then in zip(writes.result(), seen, strict=True)]


def lag(folder: Path) -> Iterator[Line]:
    for kind in INPUTS:
        with _serving(folder / kind, kind, RECORDS) as (gateway, add):
            lags = _lags(gateway, add, RECORDS)
        p99 = quantiles(lags, n=100)[-1]
        cells = [f"lag from {kind}", f"p50 {duration(median(lags))}", "", f"p99 {duration(p99)}"]
        yield Line.judged(cells, "< 100 ms", p99 < 0.1)


def change(folder: Path) -> Iterator[Line]:
    costs = []
    for records in (RECORDS, 10 * RECORDS):
        with _serving(folder / str(records), "MongoDB", records) as (gateway, add):
            before = _cpu_seconds(gateway.pid)
            changes = len(_churn(add, records)) * CHANGES_PER_TICK
            costs.append((_cpu_seconds(gateway.pid) - before) / changes)
    small, large = costs
    cells = ["a change, with ten times the data", f"{duration(large)} of CPU", duration(small)]
    yield Line.judged([*cells, number(large / small)], "≤ 1.25", large <= 1.25 * small)


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def reads(folder: Path) -> Iterator[Line]:
    values = {f"name:{key}": f"player number {key}" for key in range(RECORDS)}
    cases = (
        part.encode()
        for key, value in values.items()
        for part in (
            f"*2\r\n$3\r\nGET\r\n${len(key)}\r\n{key}\r\n",
            f"${len(value)}\r\n{value}\r\n",
        )
    )
    (folder / "cases").write_bytes(b"".join(len(it).to_bytes(4, "little") + it for it in cases))
    script = f"IN-ENGINE: {INPUTS['MongoDB']}, OUT-ENGINE: redis(prefix <- 'name:'), "
    script += "OUT._k <- IN._id, OUT._v <- 'player number ' + IN._id"
    seeds = count()

    def rate(port: int, connections: int) -> float:
        options = [f"--connections={connections}", "--seconds=1.5", f"--seed={next(seeds)}"]
        load = run(os.environ["NOTAQL_LOAD_BIN"], "redis", str(port), folder / "cases", *options)
        figures = json.loads(load.check())
        return float(figures["requests"] / figures["seconds"])

    with _serving(folder, "MongoDB", RECORDS) as (gateway, _), RedisServer(folder / "real") as real:
        real.client().mset(values)
        gateway.define_live("names", script)
        for connections in (1, 32):
            rounds = [
                [rate(it.port, connections) for it in (gateway.redis, real)] for _ in range(5)
            ]
            ours, theirs = (median(rates) for rates in zip(*rounds, strict=True))
            ratio = median(own / other for own, other in rounds)
            work = f"GET, {connections} connection{'s' * (connections > 1)}"
            cells = [work, f"{number(ours)} a second", f"Redis: {number(theirs)}", number(ratio)]
            yield Line.judged(cells, "≥ 0.8", ratio >= 0.8)
        if gateway.metric("records_read_total", "names"):
            raise RuntimeError("a read went to the source")
