"""`notaql execute` into servers."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from bson import Binary, Decimal128

from harness import wait_until
from harness.jobs import COPY, counts, documents, execute, mongo, running, step, table
from testbed.clusters import RedisCluster

ID = "OUT._id <- IN._id"


def test_mapped_attributes_overwrite_dropped_ones_go_and_the_rest_stay(runner, shop):
    shop.new.insert_many([{"_id": 1, "a": 1, "o": {"x": 1}}, {"_id": 2}, {"_id": 3, "a": None}])
    old = {"a": 0, "kept": 0, "gone": 0, "deep": {"a": 0, "kept": 0, "gone": 0}, "o": {"y": 0}}
    shop.old.insert_many([{"_id": key, **old} for key in (1, 2, 4)])
    mappings = "OUT.a <- IN.a, OUT.deep.a <- IN.a, OUT.o <- IN.o, OUT.gone <- DROP()"
    script = step(mongo("new"), mongo("old"), f"{ID}, {mappings}, OUT.deep.gone <- DROP()")
    assert counts(execute(runner, script)) == {"created": 1, "changed": 2}
    assert documents(shop.old) == [
        {"_id": 1, "a": 1, "kept": 0, "deep": {"a": 1, "kept": 0}, "o": {"x": 1}},
        {"_id": 2, "a": 0, "kept": 0, "deep": {"a": 0, "kept": 0}, "o": {"y": 0}},
        {"_id": 3, "a": None, "deep": {"a": None}},
        {"_id": 4, **old},
    ]
    assert counts(execute(runner, script)) == {"unchanged": 3}


def test_computed_names_are_set_and_dropped_one_by_one(runner, shop):
    shop.new.insert_one({"_id": 1, "day": "tue", "stale": "x", "o": {"a": 1}})
    shop.old.insert_one({"_id": 1, "by": {"mon": 1}, "x": 1, "o": {"b": 1, "c": 1}})
    mappings = "OUT.by.$(IN.day) <- 2, OUT.$(IN.stale) <- DROP(), OUT.o.b <- IN.none"
    execute(runner, step(mongo("new"), mongo("old"), f"{ID}, {COPY}, {mappings}"))
    assert shop.old.find_one({}, ["by", "x", "o"]) == {
        "_id": 1,
        "by": {"mon": 1, "tue": 2},
        "o": {"a": 1, "b": 1},
    }


@pytest.mark.parametrize("is_empty", [True, False])
@pytest.mark.parametrize(
    "mappings",
    [f"{COPY}, OUT.z <- DROP()", "OUT.y <- IN.b, OUT.a <- IN.a, OUT.k <- '$a', OUT.z <- DROP()"],
)
def test_a_merge_inside_the_server_gives_the_same(make_gateway, mongod, shop, mappings, is_empty):
    runner = make_gateway(sources={"one": mongod, "two": mongod})
    shop.new.insert_many([{"_id": n, "z": 1, "b": [n], "a": {"q": n}, "n": n} for n in range(9)])
    shop.new.insert_one({"_id": 9, "n": 9})
    for name in () if is_empty else ("inside", "outside"):
        shop[name].insert_many([{"_id": n, "kept": 1, "a": {"p": 1}, "z": 0} for n in (5, 9)])

    def copy(target):
        clauses = f"IN-FILTER: IN.n > 2, {ID}, {mappings}"
        return execute(runner, step(mongo("new", "one"), target, clauses))

    inside, outside = copy(mongo("inside", "one")), copy(mongo("outside", "two"))
    assert (inside["in_server"], inside["records"], "in_server" in outside) == (True, 7, False)
    assert repr(documents(shop.inside)) == repr(documents(shop.outside))


def test_a_rejected_record_is_reported_with_its_key(runner, shop):
    shop.new.insert_many([{"_id": n, "n": n, "u": min(n, 8)} for n in range(10)])
    shop.create_collection("old", validator={"n": {"$ne": 3}}).create_index("u", unique=True)
    script = step(mongo("new"), mongo("old"), f"{ID}, {COPY}")
    result = runner.cli("execute", "-", "--json", stdin=script)
    [output] = json.loads(result.stdout)["outputs"]
    assert (result.code, [it["key"] for it in output["rejections"]]) == (1, ["3", "9"])
    assert "rejected: key 3 of mongodb shop.old: Document failed validation" in result.stderr
    assert shop.old.distinct("_id") == [0, 1, 2, 4, 5, 6, 7, 8]


def test_a_key_is_no_operator_or_pattern(runner, shop, files):
    keys = ['{"$gt": 0}', '{"$regularExpression": {"pattern": "", "options": ""}}', "[1]", "2"]
    (files / "in.jsonl").write_text("".join(f'{{"k": {key}}}\n' for key in keys))
    shop.old.insert_one({"_id": 1})
    script = step("json(path <- 'in.jsonl')", mongo("old"), "OUT._id <- IN.k, OUT.a <- '$b'")
    assert runner.cli("execute", "-", stdin=script).stderr.count("rejected: key") == 3
    assert documents(shop.old) == [{"_id": 1}, {"_id": 2, "a": "$b"}]


def test_records_without_a_key_are_added(runner, shop, postgres):
    shop.new.insert_many([{"tags": ["a", "b"]}, {"tags": ["a"]}])
    sql = postgres.client()
    sql.execute(
        "CREATE TABLE bare (tag text); CREATE TABLE serial (id serial PRIMARY KEY, tag text)"
    )
    for target in (mongo("old"), table("bare"), table("serial")):
        assert execute(runner, step(mongo("new"), target, "OUT.tag <- IN.tags[*]"))["created"] == 3
    assert [it["tag"] for it in shop.old.find()] == ["a", "b", "a"]
    assert sql.execute("TABLE bare").fetchall() == [("a",), ("b",), ("a",)]
    assert sql.execute("TABLE serial").fetchall() == [(1, "a"), (2, "b"), (3, "a")]


def test_redis_gets_each_type_and_keeps_other_fields_and_expiries(runner, shop, redis_server):
    shop.new.insert_one({"_id": 1, "n": 5, "tags": ["b", "a"], "scores": {"x": 1.5, "y": -2}})
    redis = redis_server.client()
    redis.hset("hash:1", mapping={"kept": "007", "gone": 1, "n": 0})
    redis.set("json:1", '{"kept": [1], "o": {"a": 1}}', ex=1000)
    redis.rpush("list:1", "old")
    redis.expire("list:1", 1000)
    outputs = {
        "hash": "OUT.n <- IN.n, OUT.gone <- DROP()",
        "json": "OUT.o.b <- IN.n",
        "string": "OUT._v <- IN.n",
        "list": "OUT._v <- IN.tags",
        "set": "OUT._v <- IN.tags",
        "zset": "OUT._v <- IN.scores",
    }
    script = "".join(
        step(
            mongo("new"), f"redis(prefix <- '{it}:', type <- '{it}')", f"OUT._k <- IN._id, {value}"
        )
        for it, value in outputs.items()
    )
    execute(runner, script)
    assert redis.hgetall("hash:1") == {"kept": "007", "n": "5"}
    assert json.loads(redis.get("json:1")) == {"kept": [1], "o": {"a": 1, "b": 5}}
    assert (redis.get("string:1"), redis.lrange("list:1", 0, -1)) == ("5", ["b", "a"])
    assert redis.smembers("set:1") == {"a", "b"}
    assert redis.zrange("zset:1", 0, -1, withscores=True) == [("y", -2), ("x", 1.5)]
    assert min(redis.ttl("json:1"), redis.ttl("list:1")) > 900
    again = json.loads(runner.cli("execute", "-", "--json", stdin=script).check())["outputs"]
    assert [counts(output) for output in again] == [{"unchanged": 1}] * 6


def test_a_redis_cluster_is_written(make_gateway, start_server, mongod, shop):
    runner = make_gateway(sources={"m": mongod, "r": start_server(RedisCluster).url})
    shop.new.insert_many([{"_id": n, "big": list(range(9000 if n == 0 else 1))} for n in range(99)])
    there = step(mongo("new"), "redis(prefix <- 'k')", "OUT._k <- IN._id, OUT._v <- IN.big")
    back = step("redis(prefix <- 'k')", mongo("old"), "OUT._id <- toNumber(_k), OUT.big <- _v")
    execute(runner, there + back)
    assert documents(shop.old) == documents(shop.new)


def test_postgres_gets_its_own_types_and_refuses_what_does_not_fit(runner, shop, postgres):
    sql, when, uuid = postgres.client(), datetime(2020, 1, 2, 3, tzinfo=UTC), UUID(int=7)
    sql.execute("""
        CREATE TABLE t (id int PRIMARY KEY, "Name" varchar(4), price numeric(6, 2), at timestamptz,
            tags text[], doc jsonb, raw bytea, u uuid, gone int,
            kept timestamp DEFAULT '2000-01-01');
        INSERT INTO t (id, gone, kept) VALUES (1, 1, '2001-01-01 00:00:00.000001')""")
    values = {"Name": "';--", "at": when, "tags": ['a"b', None], "doc": {"a": ["x"]}, "raw": b"\0"}
    values |= {"price": Decimal128("1.50"), "u": Binary.from_uuid(uuid)}
    bad = [{"_id": 3, "Name": "too long"}, {"_id": "x"}, {"_id": 5, "nmae": 1}]
    shop.new.insert_many([{"_id": 1, **values}, {"_id": 2, "doc": "text"}, *bad])
    script = step(mongo("new"), table("t"), f"{ID}, {COPY}, OUT.gone <- DROP()")
    result = runner.cli("execute", "-", "--json", stdin=script)
    [output] = json.loads(result.stdout)["outputs"]
    assert counts(output) == {"created": 1, "changed": 1, "rejected": 3}
    causes = {it["key"]: it["cause"] for it in output["rejections"]}
    assert "too long" in causes["3"]
    assert "integer" in causes['"x"']
    assert "no column `nmae`" in causes["5"]
    written = (1, "';--", Decimal("1.50"), when, ['a"b', None], {"a": ["x"]}, b"\0", uuid, None)
    assert sql.execute("TABLE t ORDER BY id").fetchall() == [
        (*written, datetime(2001, 1, 1, microsecond=1)),
        (2, None, None, None, None, "text", None, None, None, datetime(2000, 1, 1)),
    ]


@pytest.mark.parametrize("key", ["OUT._id.b <- IN.b, OUT._id.a <- IN.a", "OUT.a <- a, OUT.b <- b"])
def test_a_primary_key_of_two_columns(runner, shop, postgres, key):
    sql = postgres.client()
    sql.execute("CREATE TABLE t (a int, b text, n int, PRIMARY KEY (a, b))")
    sql.execute("INSERT INTO t VALUES (1, 'x', 0)")
    shop.new.insert_many([{"a": 1, "b": b} for b in "xxy"])
    execute(runner, step(mongo("new"), table("t"), f"{key}, OUT.n <- COUNT()"))
    assert sql.execute("TABLE t ORDER BY b").fetchall() == [(1, "x", 2), (1, "y", 1)]


def test_hbase_is_created_merged_into_and_migrated(make_gateway, mongod, shop, hbase):
    runner, rows = make_gateway(sources={"m": mongod, "h": hbase}), "hbase(table <- 'merged')"
    shop.new.insert_many([{"_id": n, "n": n, "old": "x"} for n in range(700)])
    copy = step(mongo("new"), rows, "OUT._r <- IN._id, OUT.f.n <- IN.n, OUT.g.old <- IN.old")
    assert counts(execute(runner, copy)) == {"created": 700}
    real = hbase.client().table("merged")
    real.put(b"7", {b"f:kept": b"\xff"})
    migrate = step(
        rows, rows, "OUT._r <- _r, OUT.f.n <- n + 1, OUT.f.new <- old, OUT.old <- DROP()"
    )
    assert counts(execute(runner, migrate)) == {"changed": 700}
    assert real.row(b"7") == {b"f:kept": b"\xff", b"f:n": b"8", b"f:new": b"x"}
    wrong = step(mongo("new"), rows, "IN-FILTER: n = 3, OUT._r <- IN._id, OUT.nope.n <- 1")
    assert 'rejected: key "3" of hbase merged' in runner.cli("execute", "-", stdin=wrong).stderr


def test_hbase_gets_all_steps_families_and_cells_from_the_future(make_gateway, mongod, shop, hbase):
    runner, rows = make_gateway(sources={"m": mongod, "h": hbase}), "hbase(table <- 'ahead')"
    shop.new.insert_one({"_id": 1})

    def script(*mappings):
        return "".join(step(mongo("new"), rows, f"OUT._r <- IN._id, {it}") for it in mappings)

    execute(runner, script("OUT.a.x <- 1", "OUT.b.x <- 2"))
    real = hbase.client().table("ahead")
    real.put(b"1", {b"b:x": b"3"}, timestamp=2**60)
    execute(runner, script("OUT.b.x <- 4"))
    assert "in the future" in runner.cli("execute", "-", stdin=script("OUT.b.x <- DROP()")).stderr
    assert real.row(b"1") == {b"a:x": b"1", b"b:x": b"4"}


def test_a_dry_run_shows_counts_and_a_sample_and_writes_nothing(runner, shop):
    shop.users.insert_many([{"_id": 1, "n": 1}, {"_id": 2}])
    script = step(mongo("users"), mongo("users"), f"{ID}, OUT.n <- IN.n + 1")
    script += step(mongo("users"), mongo("copy"), f"IN-FILTER: IN.n, {ID}")
    result = runner.cli("execute", "-", "--dry-run", stdin=script)
    assert "no step sees what an earlier one would write" in result.stderr
    assert result.check().splitlines() == [
        "would write 2 records to mongodb shop.users (1 changed, 1 unchanged)",
        '- {"_id":1,"n":1}',
        '+ {"_id":1,"n":2}',
        "would write 1 record to mongodb shop.copy (1 created)",
        '+ {"_id":1}',
    ]
    assert (shop.list_collection_names(), shop.users.find_one()["n"]) == (["users"], 1)
    assert not (runner.catalog / ".state").exists()


def test_into_replaces_the_output_and_a_claimed_one_is_refused(runner, shop, redis_server):
    shop.users.insert_many([{"_id": 1, "n": 1}, {"_id": 2, "n": 2}])
    script = step(mongo("users"), mongo("view"), f"OUT-FILTER: OUT._id > 1, {ID}, OUT.n <- IN.n")
    runner.define("view", script)
    refusal = runner.cli("execute", "-", stdin=script)
    assert (refusal.code, "view `view` claims mongodb shop.view" in refusal.stderr) == (1, True)
    shown = runner.cli("execute", "-", "--into", "json(path <- '-')", stdin=script).check()
    assert shown == '{"_id":2,"n":2}\n'
    execute(runner, script.replace("_id > 1", "_id = '2'"), "--into", "redis(prefix <- 'u:')")
    assert [redis_server.client().hgetall(f"u:{n}") for n in (1, 2)] == [{}, {"n": "2"}]


def test_a_script_that_fails_leaves_its_target_alone(runner, shop):
    shop.new.insert_many([{"k": min(n, 1999), "n": n} for n in range(2001)])
    result = runner.cli(
        "execute", "-", stdin=step(mongo("new"), mongo("old"), "OUT._id <- k, OUT.n <- n")
    )
    assert (result.code, "collision at key 1999" in result.stderr) == (1, True)
    assert shop.list_collection_names() == ["new"]


def test_a_rejection_stops_the_steps_that_depend_on_it(runner, shop):
    shop.users.insert_one({"_id": 1, "n": 1})
    shop.create_collection("backup", validator={"n": 0})
    script = step(mongo("users"), mongo("backup"), f"{ID}, OUT.n <- IN.n + 0")
    script += step(mongo("users"), mongo("users"), f"{ID}, OUT.n <- DROP()")
    assert "later steps were not run" in runner.cli("execute", "-", stdin=script).stderr
    assert shop.users.find_one() == {"_id": 1, "n": 1}
    shop.command("collMod", "backup", validator={})
    execute(runner, script)
    assert (shop.backup.find_one(), shop.users.find_one()) == ({"_id": 1, "n": 1}, {"_id": 1})


def test_independent_steps_run_at_the_same_time(runner, shop, postgres):
    shop.new.insert_one({"_id": 1})
    postgres.client().execute("CREATE TABLE t (id int PRIMARY KEY)")
    script = step(mongo("new"), table("t"), ID) + step(mongo("new"), mongo("old"), ID)
    blocker = postgres.client(autocommit=False)
    blocker.execute("LOCK t IN EXCLUSIVE MODE")
    with running(runner, script) as job:
        wait_until(shop.old.find_one, "the second step")
        blocker.commit()
        assert job.wait(30) == 0


def test_the_catalog_keeps_each_run(runner, shop):
    shop.new.insert_one({"_id": 1, "n": 1})
    script = step(mongo("new"), mongo("old"), f"{ID}, OUT.n <- IN.n * 2")
    execute(runner, script)
    execute(runner, script)
    runner.cli("execute", "-", stdin=step(mongo("absent"), mongo("old"), ID))
    listed = json.loads(runner.cli("runs", "--json").check())
    first, second, failed = listed["runs"]
    assert [counts(run["outputs"][0]) for run in (first, second)] == [
        {"created": 1},
        {"unchanged": 1},
    ]
    assert (first["job"], first["seconds"] > 0) == (second["job"], True)
    assert (failed["outcome"], listed["kept"]) == ("failed", [])
    assert "1 record to mongodb shop.old (1 created)" in runner.cli("runs").check()
