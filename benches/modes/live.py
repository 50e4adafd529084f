"""What it takes to keep a live view current."""

import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

from pymongo import UpdateOne

from benches.speed.report import Line, duration, number
from testbed.clusters import ReplicaSet
from testbed.gateway import Gateway
from testbed.process import Service
from testbed.servers import Mongod, Postgres, RedisServer

RECORDS = 20_000
GROUPS = 10
SECONDS = 10
IDLE_SECONDS = 20
# A thousand changes a second.
TICK_SECONDS, CHANGES_PER_TICK = 0.02, 20
INPUTS = {
    "MongoDB": "mongodb(db <- 'bench', collection <- 'scores')",
    "PostgreSQL": "postgres(table <- 'scores')",
    "Redis": "redis(prefix <- 'score:')",
}
TOTALS = """IN-ENGINE: {}, OUT-ENGINE: redis(database <- 1, prefix <- 'total:'),
OUT._k <- IN.team, OUT.sum <- SUM(IN.n), OUT.mean <- AVG(IN.n), OUT.count <- COUNT()"""

Source = Mongod | Postgres | RedisServer
Add = Callable[[list[int]], object]
"""Adds 1 to the score of each key."""


@contextmanager
def serving(folder: Path, kind: str, records: int) -> Iterator[tuple[Gateway, Source, Add]]:
    """A gateway with the live view `totals`, over this many scores in `GROUPS` teams."""
    with ExitStack() as started:
        source, add = _source(folder, kind, records, started)
        limits = "[limits]\nmemory_mib = 2048"
        gateway = Gateway(
            folder / "gateway", sources={"s": source.url}, listeners={"redis": None}, extra=limits
        )
        started.enter_context(gateway)
        # No snapshot of Redis falls into the run.
        gateway.define_live("totals", TOTALS.format(INPUTS[kind]), "--max-lag", "5m")
        yield gateway, source, add


def _source(folder: Path, kind: str, records: int, started: ExitStack) -> tuple[Source, Add]:
    if kind == "MongoDB":
        member = started.enter_context(ReplicaSet(folder / "mongodb", size=1)).members[0]
        scores = member.client().bench.scores
        scores.insert_many({"_id": key, "team": key % GROUPS, "n": 0} for key in range(records))
        return member, lambda keys: scores.bulk_write(
            [UpdateOne({"_id": key}, {"$inc": {"n": 1}}) for key in keys]
        )
    if kind == "PostgreSQL":
        postgres = started.enter_context(Postgres(folder / "pg", options=["--wal_level=logical"]))
        sql = postgres.client()
        sql.execute("CREATE TABLE scores (id int PRIMARY KEY, team int, n int)")
        fill = "INSERT INTO scores SELECT id, id %% %s, 0 FROM generate_series(0, %s) id"
        sql.execute(fill, [GROUPS, records - 1])
        return postgres, lambda keys: sql.execute(
            "UPDATE scores SET n = n + 1 WHERE id = ANY(%s)", [keys]
        )
    server = RedisServer(folder / "redis", options=["--notify-keyspace-events", "KA"])
    redis = started.enter_context(server).client()
    fill = "for n = 0, {} do redis.call('HSET', 'score:' .. n, 'team', n % {}, 'n', 0) end"
    redis.eval(fill.format(records - 1, GROUPS), 0)
    increment = "for _, key in ipairs(KEYS) do redis.call('HINCRBY', key, 'n', 1) end"
    return server, lambda keys: redis.eval(increment, len(keys), *(f"score:{it}" for it in keys))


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
        with serving(folder / kind, kind, RECORDS) as (gateway, _, add):
            lags = _lags(gateway, add, RECORDS)
        p99 = quantiles(lags, n=100)[-1]
        cells = [f"lag from {kind}", f"p50 {duration(median(lags))}", "", f"p99 {duration(p99)}"]
        yield Line.judged(cells, "< 100 ms", p99 < 0.1)


def change(folder: Path) -> Iterator[Line]:
    costs = []
    for records in (RECORDS, 10 * RECORDS):
        with serving(folder / str(records), "MongoDB", records) as (gateway, _, add):
            before = _cpu_seconds(gateway.pid)
            changes = len(_churn(add, records)) * CHANGES_PER_TICK
            costs.append((_cpu_seconds(gateway.pid) - before) / changes)
    small, large = costs
    cells = ["a change, with ten times the data", f"{duration(large)} of CPU", duration(small)]
    yield Line.judged([*cells, number(large / small)], "≤ 1.25", large <= 1.25 * small)


def idle(folder: Path) -> Iterator[Line]:
    """What it costs to follow an input that does not change. The advisor counts on it."""

    def cpu_share(processes: list[Service]) -> float:
        time.sleep(2)
        pids = [pid for process in processes for pid in process.pids()]
        before = sum(map(_cpu_seconds, pids))
        time.sleep(IDLE_SECONDS)
        return (sum(map(_cpu_seconds, pids)) - before) / IDLE_SECONDS

    for kind in INPUTS:
        with serving(folder / kind, kind, RECORDS) as (gateway, source, _):
            followed = cpu_share([gateway, source])
            gateway.cli("mode", "totals", "virtual").check()
            alone = cpu_share([gateway, source])
        shares = [f"{duration(it)} a second" for it in (followed, alone)]
        yield Line([f"following an idle {kind}", *shares, duration(followed - alone), ""])


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
