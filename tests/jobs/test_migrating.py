"""Migrations in place: conflicts, interruptions and `REPEAT`."""

import json
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest

from harness import Relay, wait_until
from harness.jobs import counts, documents, execute, mongo, running, step, table

SIZE = 4000


class Documents:
    engine, key = mongo("c"), "OUT._id <- IN._id"

    def __init__(self, server):
        self.c = server.client().shop.c
        self.c.insert_many([{"_id": n, "n": 0} for n in range(SIZE)])

    def add(self, key):
        self.c.update_one({"_id": key}, {"$inc": {"n": 100}})

    def values(self):
        return {it["_id"]: it["n"] for it in self.c.find()}


class Hashes:
    engine, key = "redis(prefix <- 'c:')", "OUT._k <- IN._k"

    def __init__(self, server):
        self.redis = server.client()
        self.redis.eval(f"for n = 0, {SIZE - 1} do redis.call('HSET', 'c:' .. n, 'n', 0) end", 0)

    def add(self, key):
        self.redis.hincrby(f"c:{key}", "n", 100)

    def values(self):
        pipeline = self.redis.pipeline(transaction=False)
        for key in range(SIZE):
            pipeline.hget(f"c:{key}", "n")
        return dict(enumerate(map(int, pipeline.execute())))


class Rows:
    engine, key = table("c"), "OUT.id <- IN.id"

    def __init__(self, server):
        self.sql = server.client()
        self.sql.execute("CREATE TABLE c (id int PRIMARY KEY, n int DEFAULT 0)")
        self.sql.execute(f"INSERT INTO c SELECT generate_series(0, {SIZE - 1})")

    def add(self, key):
        self.sql.execute("UPDATE c SET n = n + 100 WHERE id = %s", [key])

    def values(self):
        return dict(self.sql.execute("TABLE c"))


STORES = {"mongod": Documents, "redis_server": Hashes, "postgres": Rows}


@pytest.fixture(params=STORES)
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def store(request, server):
    return STORES[request.node.callspec.params["server"]](server)


def increment(store):
    return step(store.engine, store.engine, f"{store.key}, OUT.n <- IN.n + 1")


def test_nothing_that_an_application_writes_meanwhile_is_lost(runner, store):
    added = Counter()
    with running(runner, increment(store)) as job:
        for key in cycle(range(0, SIZE, 200)):
            if job.poll() is not None:
                break
            store.add(key)
            added[key] += 100
    if job.returncode != 0:
        # On a busy machine, the application can win each attempt.
        assert "conflict: someone else" in job.errors()
        execute(runner, increment(store))
    assert store.values() == {key: added[key] + 1 for key in range(SIZE)}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_resumes_and_applies_nothing_twice(runner, store, ending):
    script = increment(store).replace("OUT.", "REPEAT: 3, OUT.", 1)
    for so_far in (0, SIZE):
        with running(runner, script) as job:
            wait_until(lambda so_far=so_far: sum(store.values().values()) > so_far, "a write")
            job.send_signal(ending)
            assert job.wait(30) != 0
    assert "is unfinished" in runner.cli("runs").check()
    edited = runner.folder / "job.notaql"
    edited.write_text(script + "# edited")
    for spelling in ("job.notaql", "./job.notaql", edited):
        assert "has been edited" in runner.cli("execute", spelling).stderr
    result = runner.cli("execute", "-", stdin=script)
    assert (result.code, "resuming" in result.stderr) == (0, True), result.stderr
    assert Counter(store.values().values()) == {3: SIZE}


def test_a_write_whose_reply_is_lost_is_not_repeated(make_gateway, server, store):
    with Relay(server) as relay:
        runner = make_gateway(sources={"s": relay.url}, listeners={})
        with running(runner, increment(store)) as job:
            wait_until(lambda: any(store.values().values()), "a write")
            relay.cut()
            relay.heal()
            code = job.wait(60)
        if code != 0:
            execute(runner, increment(store))
    assert Counter(store.values().values()) == {1: SIZE}


def test_a_record_made_from_others_is_not_written_over_a_change(runner, postgres):
    sql, application = postgres.client(), postgres.client(autocommit=False)
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, boss int, n int)")
    sql.execute("INSERT INTO t VALUES (1, 2, 0), (2, 1, 0), (3, 1, 0)")
    application.execute("UPDATE t SET n = 99 WHERE id = 2")
    script = step(table("t"), table("t"), "OUT._id <- IN.boss, OUT.n <- COUNT()")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(runner.cli, "execute", "-", stdin=script)
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        wait_until(lambda: sql.execute(waiting).fetchone(), "the write")
        application.commit()
    assert re.search(r"rejected: key 2 .*: conflict", result.result().stderr)
    assert dict(sql.execute("SELECT id, n FROM t")) == {1: 2, 2: 99, 3: 0}


def test_an_hbase_row_that_changes_meanwhile_is_migrated_as_it_then_is(make_gateway, hbase):
    connection, rows = hbase.client(), "hbase(table <- 'contended', types <- 'n:i64be')"
    connection.create_table("contended", {"f": {}})
    real, added = connection.table("contended"), Counter()
    with real.batch() as batch:
        for key in range(600):
            batch.put(b"%d" % key, {b"f:n": bytes(8)})
    script = step(rows, rows, "REPEAT: 3, OUT._r <- IN._r, OUT.f.n <- IN.f.n + 1")
    with running(make_gateway(sources={"h": hbase}), script) as job:
        for key in cycle(range(0, 600, 30)):
            if job.poll() is not None:
                break
            real.counter_inc(b"%d" % key, b"f:n", 100)
            added[key] += 100
        assert job.returncode == 0, job.errors()
    values = {int(key): int.from_bytes(row[b"f:n"]) for key, row in real.scan()}
    assert values == {key: added[key] + 3 for key in range(600)}


def test_a_pass_never_reads_its_own_writes(runner, shop):
    shop.c.insert_many([{"_id": n, "n": n} for n in range(1500)])
    script = step(mongo("c"), mongo("c"), "OUT._id <- IN._id + 1000, OUT.n <- IN.n")
    assert counts(execute(runner, script)) == {"changed": 500, "created": 1000}
    assert [it["n"] for it in shop.c.find().sort("_id")] == [*range(1000), *range(1500)]


def test_in_place_without_a_key_is_refused(runner, shop):
    shop.c.insert_one({"n": 1})
    result = runner.cli("execute", "-", stdin=step(mongo("c"), mongo("c"), "OUT.n <- IN.n + 1"))
    assert ("OUT._id <- IN._id" in result.stderr, shop.c.count_documents({})) == (True, 1)


@pytest.mark.parametrize(
    "columns",
    ["n int", "n int, id serial PRIMARY KEY", "n int, at timestamp PRIMARY KEY DEFAULT now()"],
)
def test_rows_are_not_added_beside_those_they_are_made_from(runner, postgres, columns):
    sql = postgres.client()
    sql.execute(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES (1); CREATE VIEW v AS TABLE t")
    for source in ("t", "v"):
        result = runner.cli("execute", "-", stdin=step(table(source), table("t"), "OUT.n <- n + 1"))
        assert "no primary key to merge by" in result.stderr
    assert sql.execute("SELECT n FROM t").fetchall() == [(1,)]


def is_in_place(runner, source, target, key):
    script = step(source, target, f"{key}, OUT.n <- IN.n + 1")
    result = runner.cli("execute", "-", "--incremental", stdin=script)
    assert result.code == 0 or "it is in place" in result.stderr, result.stderr
    return result.code != 0


def test_a_second_name_for_the_source_is_still_in_place(make_gateway, start_server, server, store):
    sources = {"a": server, "b": server.url, "other": start_server(type(server))}
    runner, _ = make_gateway(sources=sources, listeners={}), type(store)(sources["other"])
    a, b, other = (store.engine.replace(")", f", source <- '{it}')") for it in sources)
    assert [is_in_place(runner, a, it, store.key) for it in (b, other)] == [True, False]


def test_a_server_that_does_not_say_who_it_is_gets_a_copy(make_gateway, start_server, redis_server):
    servers = {"a": redis_server, "b": start_server(type(redis_server))}
    servers["a"].client().hset("c:1", "n", 1)
    servers["b"].client().hset("c:1", "n", 50)
    servers["b"].client().execute_command("ACL", "SETUSER", "default", "-info")
    a, b = (f"redis(prefix <- 'c:', source <- '{it}')" for it in servers)
    execute(make_gateway(sources=servers, listeners={}), step(a, b, "OUT._k <- _k, OUT.n <- n + 1"))
    assert servers["b"].client().hget("c:1", "n") == "2"


def test_a_servers_own_view_or_partition_is_in_place(runner, shop, postgres):
    postgres.client().execute("""
        CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (9);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (9) TO (99);
        CREATE VIEW v AS TABLE low; CREATE VIEW w AS TABLE v""")
    pairs = {("t", "low"): True, ("low", "t"): True, ("w", "t"): True, ("w", "high"): False}
    assert {it: is_in_place(runner, *map(table, it), Rows.key) for it in pairs} == pairs
    shop.create_collection("v", viewOn="a", pipeline=[{"$unionWith": "b"}])
    shop.create_collection("w", viewOn="v", pipeline=[])
    found = [is_in_place(runner, mongo("w"), mongo(it), Documents.key) for it in "abc"]
    assert found == [True, True, False]


def test_only_the_rejected_records_are_migrated_again(runner, shop, postgres):
    sql = postgres.client()
    sql.execute("CREATE TABLE c (id int PRIMARY KEY, n int CHECK (n < 3))")
    sql.execute("INSERT INTO c VALUES (1, 0), (2, 2)")
    shop.c.insert_one({"_id": 1, "n": 0})
    script = increment(Rows) + increment(Documents)
    for _ in range(2):
        result = runner.cli("execute", "-", stdin=script)
        assert (result.code, "tries the rejected records again" in result.stderr) == (1, True)
    sql.execute("ALTER TABLE c DROP CONSTRAINT c_n_check")
    [rows, _] = json.loads(runner.cli("execute", "-", "--json", stdin=script).check())["outputs"]
    assert (rows["records"], counts(rows)) == (2, {"changed": 2})
    assert (dict(sql.execute("TABLE c")), shop.c.find_one()["n"]) == ({1: 1, 2: 3}, 1)
    assert json.loads(runner.cli("runs", "--json").check())["kept"] == []


def test_the_rest_of_a_json_value_keeps_its_text(runner, postgres, redis_server):
    sql, redis = postgres.client(), redis_server.client()
    rest = '"big": 12345678901234567890123, "fine": 0.10000000000000000001, "price": 1.50'
    before, after = (f'{{"n": {n}, {rest}}}' for n in (1, 2))
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, doc jsonb)")
    sql.execute("INSERT INTO t VALUES (1, %s)", [before])
    redis.set("j:1", before)
    values = "redis(prefix <- 'j:', type <- 'json')"
    script = step(table("t"), table("t"), "OUT.id <- IN.id, OUT.doc.n <- IN.doc.n + 1")
    execute(runner, script + step(values, values, "OUT._k <- IN._k, OUT.n <- IN.n + 1"))
    assert sql.execute("SELECT doc::text FROM t").fetchall() == [(after,)]
    assert redis.get("j:1") == after.replace(" ", "")


def test_fields_replace_a_redis_string_only_if_it_moves_into_one(runner, redis_server):
    redis, keys = redis_server.client(), "redis(prefix <- 'k:')"
    redis.set("k:1", "text")
    result = runner.cli("execute", "-", stdin=step(keys, keys, "OUT._k <- _k, OUT.flag <- 1"))
    assert ("without fields" in result.stderr, redis.get("k:1")) == (True, "text")
    execute(runner, step(keys, keys, "OUT._k <- _k, OUT.body <- IN._v"))
    assert redis.hgetall("k:1") == {"body": "text"}


def test_redis_changes_type_in_place_and_untouched_keys_keep_theirs(runner, redis_server):
    redis = redis_server.client()
    redis.hset("a:1", mapping={"n": 1})
    redis.sadd("b:1", "x", "y")
    keep, old = "OUT._k <- IN._k, OUT._v <- IN._v", "redis(prefix <- 'a:')"
    execute(runner, step(old, "redis(prefix <- 'a:', type <- 'json')", keep))
    execute(runner, step("redis(prefix <- 'b:')", "redis(prefix <- 'b:')", keep))
    assert (json.loads(redis.get("a:1")), redis.smembers("b:1")) == ({"n": 1}, {"x", "y"})


def test_repeat_until_nothing_changes(runner, shop):
    shop.c.insert_many([{"_id": n, "next": n + 1} for n in range(1, 5)])
    shop.c.insert_one({"_id": 0, "next": 1, "hops": 0})
    clauses = "REPEAT: -1, IN-FILTER: IN.hops, OUT._id <- IN.next, OUT.hops <- MIN(IN.hops) + 1"
    assert execute(runner, step(mongo("c"), mongo("c"), clauses))["passes"] == 6
    assert [it["hops"] for it in documents(shop.c)] == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["mongodb", "json"])
def test_repeat_until_a_rank_settles(runner, shop, files, kind):
    links = {"a": ["b", "c"], "b": ["c"], "c": ["a"]}
    pages = [{"_id": page, "links": to, "rank": 1 / 3} for page, to in links.items()]
    shop.c.insert_many(pages)
    (files / "c.jsonl").write_text("".join(json.dumps(page) + "\n" for page in pages))
    engine = mongo("c") if kind == "mongodb" else "json(path <- 'c.jsonl')"
    shares = "OUT._id <- IN.links[*], OUT.rank <- SUM(IN.rank / LIST_COUNT(IN.links))"
    script = step(engine, "virtual(id <- 'ranks')", shares)
    both = f"join(left <- {engine}, right <- virtual(id <- 'ranks'), "
    both += "joinPredicate <- 'left._id = right._id')"
    mappings = "OUT._id <- left._id, OUT.links <- left.links, OUT.rank <- right.rank"
    output = execute(runner, script + step(both, engine, f"REPEAT: rank(0.5%), {mappings}"))

    ranks, passes, moved = dict.fromkeys(links, 1 / 3), 0, True
    while moved:
        new = {it: sum(ranks[by] / len(to) for by, to in links.items() if it in to) for it in links}
        moved = any(abs(new[it] - ranks[it]) > ranks[it] * 0.005 for it in links)
        ranks, passes = new, passes + 1
    lines = (files / "c.jsonl").read_text().splitlines()
    written = shop.c.find() if kind == "mongodb" else map(json.loads, lines)
    assert {it["_id"]: it["rank"] for it in written} == pytest.approx(ranks)
    assert output["passes"] == passes
