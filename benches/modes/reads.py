"""The rate of reads of live views, against the same data in Redis."""

import json
import os
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path
from statistics import median

from benches.modes.live import INPUTS, RECORDS, serving
from benches.speed.cases import array, bulk, write_cases
from benches.speed.report import Line, number
from testbed.process import run
from testbed.servers import RedisServer

VIEWS = {
    "names": "redis(prefix <- 'name:'), OUT._k <- IN._id, OUT._v <- 'player number ' + IN._id",
    "board": "redis(type <- 'zset'), OUT._k <- 'board', OUT.$('p' + IN._id) <- SUM(IN._id)",
}


def reads(folder: Path) -> Iterator[Line]:
    names = {f"name:{key}": f"player number {key}" for key in range(RECORDS)}
    leaders = array(*(f"p{RECORDS - rank}" for rank in range(1, 11)))
    works = {
        "GET": [(array("GET", key), bulk(value)) for key, value in names.items()],
        "ZREVRANGE": [(array("ZREVRANGE", "board", "0", "9"), leaders)],
    }
    for command, pairs in works.items():
        write_cases(folder / command, pairs)
    seeds = count()

    def rate(port: int, cases: Path, connections: int) -> float:
        options = [f"--connections={connections}", "--seconds=1.5", f"--seed={next(seeds)}"]
        load = run(os.environ["NOTAQL_LOAD_BIN"], "redis", str(port), cases, *options)
        figures = json.loads(load.check())
        return float(figures["requests"] / figures["seconds"])

    with serving(folder, "MongoDB", RECORDS) as (gateway, *_), RedisServer(folder / "real") as real:
        real.client().mset(names)
        real.client().zadd("board", {f"p{key}": key for key in range(RECORDS)})
        for name, output in VIEWS.items():
            gateway.define_live(name, f"IN-ENGINE: {INPUTS['MongoDB']}, OUT-ENGINE: {output}")
        for command, connections in product(works, (1, 32)):
            contenders, cases = (gateway.redis, real), folder / command
            rounds = [[rate(it.port, cases, connections) for it in contenders] for _ in range(5)]
            ours, theirs = (median(rates) for rates in zip(*rounds, strict=True))
            ratio = median(own / other for own, other in rounds)
            work = f"{command}, {connections} connection{'s' * (connections > 1)}"
            cells = [work, f"{number(ours)} a second", f"Redis: {number(theirs)}", number(ratio)]
            yield Line.judged(cells, "≥ 0.8", ratio >= 0.8)
        if any(gateway.metric("records_read_total", name) for name in VIEWS):
            raise RuntimeError("a read went to the source")
