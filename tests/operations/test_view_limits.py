"""A view's own limits, and clients that leave or never read."""

import json
import resource
import socket
from contextlib import suppress
from pathlib import Path

import pytest
import redis
from bson import Int64
from pymongo.errors import ExecutionTimeout, OperationFailure

from harness import Wire, op_msg, resp, wait_until
from harness.catalog import listing
from harness.things import COUNT, GET_ROW_1, locked
from hbase import rpc_wire

WIDE = """
IN-ENGINE: postgres(table <- 'wide'), OUT-ENGINE: mongodb(db <- 'app', collection <- 'wide'),
OUT._id <- IN.id, OUT.text <- uppercase(IN.text)
"""
WIDE_ROWS = 4000
EXHAUST_ALLOWED = 1 << 16


def define_wide(gateway, postgres, rows=WIDE_ROWS):
    """A kilobyte a row, in an order that only the gateway can sort by."""
    postgres.client().execute(
        "CREATE TABLE wide (id int PRIMARY KEY, text text); INSERT INTO wide "
        f"SELECT i, repeat(md5(i::text), 32) FROM generate_series(1, {rows}) i"
    )
    gateway.define("wide", WIDE)
    return gateway.mongodb.client().app.wide


def spill_files(gateway, folder):
    files = []
    for descriptor in Path(f"/proc/{gateway.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            files += [it for it in [descriptor.readlink()] if it.is_relative_to(folder)]
    return files


def idle_cursor(things):
    """It is sorted in the gateway, and so is done with the table."""
    return things.aggregate([{"$set": {"m": {"$abs": "$n"}}}, {"$sort": {"m": 1}}], batchSize=2)


def test_a_deadline_ends_a_query_and_its_sources(serve, postgres):
    gateway = serve(limits="deadline_ms = 1500")
    things, cause = gateway.mongodb.client().app.things, "ran past its deadline of 1500 ms"
    idle = idle_cursor(things)
    with locked(postgres) as until_waiting:
        with pytest.raises(ExecutionTimeout, match=f"view `things` {cause}"):
            things.find_one({"_id": 1})
        with pytest.raises(redis.ResponseError, match=f"view `keys` {cause}"):
            gateway.redis.client().get("thing:1")
        assert f"view `rows` {cause}" in gateway.hbase.request("GET", "/rows/1").body.decode()
        until_waiting(0)
    assert len(list(idle)) == COUNT


def test_idle_cursors_leave_postgres_to_lookups_and_counts(serve, postgres, background):
    gateway = serve()
    wide = define_wide(gateway, postgres)
    cursors = [wide.find(batch_size=2) for _ in range(40)]
    assert all(next(cursor) for cursor in cursors[:32])
    busy = "SELECT count(*) FROM pg_locks WHERE relation = 'wide'::regclass"
    assert postgres.client().execute(busy).fetchone() == (32,)
    # They would take all the other connections, if they could.
    asked = gateway.metric("requests_total", "wide")
    waiting = [background(next, cursor) for cursor in cursors[32:]]
    wait_until(lambda: gateway.metric("requests_total", "wide") == asked + 8, "the scans")
    assert wide.find_one({"_id": 7})["_id"] == 7
    assert wide.estimated_document_count() == WIDE_ROWS
    for cursor in cursors[:8]:
        cursor.close()
    assert all(it.result() for it in waiting)


def test_concurrency(serve, postgres, background):
    gateway = serve(limits="concurrency = 2")
    things = gateway.mongodb.client().app.things
    idle = [idle_cursor(things) for _ in range(3)]
    with locked(postgres) as until_waiting:
        seated = [background(things.find_one, {"n": n}) for n in (10, 20)]
        until_waiting(2)
        with pytest.raises(OperationFailure, match="view `things` is busy"):
            things.find_one({"n": 30})
    assert [it.result()["_id"] for it in seated] == [1, 2]
    assert [len(list(cursor)) for cursor in idle] == [COUNT] * 3


def test_max_records_protects_the_source(serve, postgres):
    gateway = serve(limits="max_records = 100")
    things, keys = gateway.mongodb.client().app.things, gateway.redis.client()
    assert len(list(things.find({"_id": {"$lte": 100}}))) == 100
    assert len(list(things.find(limit=5))) == 5
    assert keys.mget(["thing:1", "thing:2"]) == ["10", "20"]
    gateway.define(
        "above",
        "IN-ENGINE: mongodb(db <- 'app', collection <- 'things'),"
        "OUT-ENGINE: mongodb(db <- 'app', collection <- 'above'), OUT._id <- 1, OUT.n <- SUM(IN.n)",
    )
    for attempt in (
        lambda: list(things.find()),
        lambda: list(things.find({"_id": {"$lte": 101}})),
        lambda: things.find_one({"n": 10}),
        lambda: things.count_documents({}),
        things.database.above.find_one,
    ):
        with pytest.raises(OperationFailure, match="`things` would read more than 100 records"):
            attempt()
    with pytest.raises(redis.ResponseError, match="`keys` would read more than 100 records"):
        keys.keys("thing:*")


def test_limits_are_stored_beside_the_script_and_over_the_defaults(serve):
    gateway = serve("[limits]\nmax_records = 10")
    things = gateway.mongodb.client().app.things

    def reads(count):
        with suppress(OperationFailure):
            return len(list(things.find({"_id": {"$lte": count}}))) == count
        return False

    assert (reads(10), reads(11)) == (True, False)
    gateway.cli("limit", "things", "--max-records", "0").check()
    assert gateway.cli("limit", "things", "--deadline-ms", "90000").check() == (
        "deadline_ms = 90000\nmax_records = 0\n"
    )
    wait_until(lambda: reads(COUNT), "the limit to be lifted")
    assert "from 1 to" in gateway.cli("limit", "things", "--memory-mib", "0").stderr

    (gateway.catalog / "things.toml").write_text("[limits]\nmax_record = 5")
    assert "things.toml:2: unknown field `max_record`" in listing(gateway)["things"]["problem"]
    gateway.restart()
    assert reads(COUNT)
    (gateway.catalog / "things.toml").write_text("[limits]\nmax_records = 5")
    assert json.loads(gateway.cli("limit", "things", "--reset", "--json").check()) == {}
    wait_until(lambda: not reads(11), "the default to apply")


def test_a_sort_spills_and_cleans_up(serve, postgres, tmp_path):
    gateway = serve("[limits]\nmemory_mib = 1", env={"TMPDIR": str(tmp_path)})
    wide = define_wide(gateway, postgres)
    texts = [record["text"] for record in wide.find(sort=[("text", 1)])]
    assert (len(texts), texts) == (WIDE_ROWS, sorted(texts))
    abandoned = wide.find(sort=[("text", 1)], batch_size=2)
    assert next(abandoned)
    assert spill_files(gateway, tmp_path)
    abandoned.close()
    wait_until(lambda: not spill_files(gateway, tmp_path), "the files to go")
    assert [it.name for it in tmp_path.iterdir()] == ["files"]


def test_a_full_disk_fails_that_query_alone(serve, postgres, tmp_path):
    gateway = serve("[limits]\nmemory_mib = 1", env={"TMPDIR": str(tmp_path)})
    wide = define_wide(gateway, postgres)
    resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    with pytest.raises(OperationFailure, match="cannot go on on disk"):
        list(wide.find(sort=[("text", 1)]))
    assert len(list(wide.find())) == WIDE_ROWS
    wait_until(lambda: not spill_files(gateway, tmp_path), "the files to go")


def test_one_group_must_fit_the_budget(serve, postgres):
    gateway = serve("[limits]\nmemory_mib = 1")
    wide = define_wide(gateway, postgres)
    one_list = WIDE.replace("IN.id", "1").replace("uppercase", "LIST")
    gateway.define("wide", one_list, replace=True)
    with pytest.raises(OperationFailure, match="memory budget of 1 MiB") as failure:
        wide.find_one()
    assert failure.value.code == 292


@pytest.mark.parametrize("protocol", ["mongodb", "redis", "hbase", "rest", "thrift"])
def test_a_client_that_leaves_cancels_its_query(serve, postgres, protocol):
    gateway = serve()
    get_row = b"\x80\x01\x00\x01\0\0\0\x06getRow\0\0\0\1\x0b\0\1\0\0\0\4rows\x0b\0\2\0\0\0\0011\0"
    endpoint, request = {
        "mongodb": (gateway.mongodb, op_msg({"find": "things", "$db": "app"})),
        "redis": (gateway.redis, resp("GET", "thing:1")),
        "hbase": (gateway.hbase, rpc_wire.request("Get", rpc_wire.encode(GET_ROW_1))),
        "rest": (gateway.hbase.rest, b"GET /rows/1 HTTP/1.1\r\nAccept: application/json\r\n\r\n"),
        "thrift": (gateway.hbase.thrift, get_row),
    }[protocol]
    with locked(postgres) as until_waiting:
        wire = (rpc_wire.Rpc if protocol == "hbase" else Wire)(endpoint)
        wire.send(request)
        until_waiting(1)
        wire.socket.close()
        until_waiting(0)


def test_a_client_that_never_reads_holds_back_its_source(serve, postgres, redis_server):
    gateway, rows = serve(), 100_000
    define_wide(gateway, postgres, rows)
    redis_server.client().set("large", "x" * 1_000_000)
    mongodb, keys = Wire(gateway.mongodb), Wire(gateway.redis)
    for wire in (mongodb, keys):
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    mongodb.send(op_msg({"find": "wide", "$db": "app"}))
    more = {"getMore": Int64(mongodb.read_op_msg()["cursor"]["id"]), "collection": "wide"}
    before = gateway.memory_mib()
    mongodb.send(op_msg(more | {"$db": "app"}, flags=EXHAUST_ALLOWED))
    keys.send(resp("GET", "large") * 200)

    counts = []

    def has_stopped():
        counts.append(gateway.metrics()['notaql_view_records_read_total{view="wide"}'])
        return len(counts) > 30 and counts[-30] == counts[-1]

    wait_until(has_stopped, "the read to stop")
    assert counts[-1] < rows / 4
    assert gateway.memory_mib() - before < 64
    assert gateway.redis.client().get("thing:1") == "10"
