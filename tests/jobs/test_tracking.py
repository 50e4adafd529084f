"""`--incremental`, `--follow` and `materialize`."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import documents_examined, wait_until
from harness.catalog import listing
from harness.jobs import COPY, counts, eventually, execute, mongo, running, step, table
from testbed.clusters import ReplicaSet

ID = "OUT._id <- IN._id"
TOTALS = "OUT._id <- IN.who, OUT.total <- SUM(IN.n), OUT.by.$(IN.day) <- COUNT()"
SLOTS = "SELECT slot_name FROM pg_replication_slots"


@pytest.fixture
def tracker(make_gateway, replica, logical, redis_server):
    return make_gateway(sources={"mongodb": replica, "postgres": logical, "redis": redis_server})


def test_incremental_reads_and_writes_only_what_has_changed(tracker, replica):
    shop, script = replica.client().shop, step(mongo("orders"), mongo("totals"), TOTALS)
    shop.orders.insert_many([{"_id": n, "who": n // 2, "n": 1, "day": "mon"} for n in range(2000)])
    assert counts(execute(tracker, script, "--incremental")) == {"created": 1000}
    assert counts(execute(tracker, script, "--incremental")) == {}
    shop.totals.update_one({"_id": 2}, {"$set": {"note": "someone else's"}})
    shop.orders.update_many({"who": 0}, {"$set": {"n": 5, "day": "tue"}})
    shop.orders.delete_many({"who": {"$in": [1, 2]}})
    with documents_examined(replica) as examined:
        assert counts(execute(tracker, script, "--incremental")) == {"changed": 2, "deleted": 1}
    assert examined.count < 200
    assert list(shop.totals.find({"_id": {"$lt": 3}})) == [
        {"_id": 0, "total": 10, "by": {"tue": 2}},
        {"_id": 2, "note": "someone else's"},
    ]
    shop.totals.drop()
    assert counts(execute(tracker, script, "--incremental")) == {"created": 998}


def test_incremental_without_a_log_compares_snapshots(runner, shop, postgres):
    sql, script = postgres.client(), step(mongo("users"), table("t"), "OUT.id <- _id, OUT.n <- n")
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n < 9), at date DEFAULT now())")
    shop.users.insert_many([{"_id": n, "n": n} for n in (1, 2, 3, 9)])
    assert "rejected: key 9" in runner.cli("execute", "-", "--incremental", stdin=script).stderr
    sql.execute("ALTER TABLE t DROP CONSTRAINT t_n_check")
    shop.users.delete_one({"_id": 1})
    shop.users.update_one({"_id": 2}, {"$unset": {"n": 1}})
    output = execute(runner, script, "--incremental")
    assert counts(output) == {"created": 1, "changed": 1, "deleted": 1}
    assert dict(sql.execute("SELECT id, n FROM t")) == {2: None, 3: 3, 9: 9}


def test_a_row_goes_only_if_nothing_but_defaults_is_left_of_it(runner, shop, postgres):
    sql, script = postgres.client(), step(mongo("users"), table("t"), "OUT.id <- _id, OUT.n <- n")
    sql.execute("""
        CREATE DOMAIN five AS int DEFAULT 5;
        CREATE TABLE t (id int PRIMARY KEY, n int, tier varchar(9) DEFAULT 'it''s', no serial,
            pay numeric(6, 2) DEFAULT -1, tags text[] DEFAULT '{}', doc jsonb DEFAULT '{}',
            is_new bool DEFAULT true, u uuid DEFAULT gen_random_uuid(), own five,
            hour bigint DEFAULT 60 * 60, list text[] DEFAULT ARRAY['a'], at time DEFAULT now())""")
    shop.users.insert_many([{"_id": n, "n": n} for n in (1, 2, 3)])
    execute(runner, script, "--incremental")
    sql.execute("UPDATE t SET tier = 'gold' WHERE id = 2; UPDATE t SET pay = 5 WHERE id = 3")
    shop.users.delete_many({})
    execute(runner, script, "--incremental")
    assert dict(sql.execute("SELECT id, n FROM t")) == {2: None, 3: None}


def test_a_tracked_table_takes_over_unique_values_and_is_filled_again(runner, shop, postgres):
    sql, script = postgres.client(), step(mongo("users"), table("t"), "OUT.id <- id, OUT.u <- u")
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, u text UNIQUE)")
    shop.users.insert_one({"id": 1, "u": "ada"})
    execute(runner, script, "--incremental")
    shop.users.update_one({}, {"$set": {"id": 2}})
    assert counts(execute(runner, script, "--incremental")) == {"created": 1, "deleted": 1}
    sql.execute("TRUNCATE t")
    assert counts(execute(runner, script, "--incremental")) == {"created": 1}
    assert "pass --incremental or --restart" in runner.cli("execute", "-", stdin=script).stderr


@pytest.mark.parametrize(("leaves", "stays"), [(1, 2), (2, 1)])
def test_of_two_records_with_one_primary_key_the_one_left_is_written(
    tracker, replica, logical, leaves, stays
):
    sql, users = logical.client(), replica.client().shop.users
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, n int)")
    script = step(mongo("users"), table("t"), "OUT.id <- 7, OUT.n <- IN._id")
    users.insert_one({"_id": 1})
    execute(tracker, script, "--incremental")
    users.insert_one({"_id": 2})
    assert "several records" in tracker.cli("execute", "-", "--incremental", stdin=script).stderr
    users.delete_one({"_id": leaves})
    execute(tracker, script, "--incremental")
    assert sql.execute("TABLE t").fetchall() == [(7, stays)]


def test_tracked_steps_share_a_target_but_no_attribute(runner, shop):
    shop.a.insert_one({"_id": 1, "n": 1})
    first = step(mongo("a"), mongo("both"), f"{ID}, OUT.o.a <- IN.n")
    clash = first + step(mongo("a"), mongo("both"), f"{ID}, OUT.o <- IN.n")
    assert "`union`" in runner.cli("execute", "-", "--incremental", stdin=clash).stderr
    apart = first + step(mongo("a"), mongo("both"), f"{ID}, OUT.o.b <- 2")
    for _ in range(2):
        execute(runner, apart, "--incremental")
        assert shop.both.find_one() == {"_id": 1, "o": {"a": 1, "b": 2}}
        shop.both.drop()


def test_what_an_earlier_text_keeps_is_pointed_out(runner, shop):
    shop.a.insert_one({"_id": 1})
    for number, into, is_noted in ((1, "b", False), (1, "c", False), (2, "b", True)):
        text = step(mongo("a"), mongo("b"), f"{ID}, OUT.n <- {number}")
        (runner.folder / "job.notaql").write_text(text)
        result = runner.cli("execute", "job.notaql", "--incremental", "--into", mongo(into))
        assert (result.code, "an earlier text" in result.stderr) == (0, is_noted)


def test_what_postgres_changes_without_logging_rows_is_noticed(tracker, logical, redis_server):
    sql = logical.client()
    sql.execute("""
        CREATE TYPE mood AS ENUM ('sad');
        CREATE TABLE t (id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'sad')""")
    script = step(table("t"), "redis(prefix <- 'n:')", "OUT._k <- IN.id, OUT._v <- IN.m")
    execute(tracker, script, "--incremental")
    sql.execute("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
    assert counts(execute(tracker, script, "--incremental")) == {"changed": 1}
    sql.execute("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE")
    sql.execute("UPDATE t SET id = 2")
    result = tracker.cli("execute", "-", "--incremental", stdin=script)
    assert "deferrable primary key" in result.stderr
    assert redis_server.client().mget("n:1", "n:2") == [None, "blue"]
    execute(tracker, script, "--restart")


def test_incremental_keeps_a_slot_until_it_is_forgotten(tracker, logical, redis_server):
    sql, redis = logical.client(), redis_server.client()
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
    script = step(table("t"), "redis(prefix <- 'n:')", "OUT._k <- IN.id, OUT._v <- IN.n")
    first = tracker.cli("execute", "-", "--incremental", stdin=script)
    [(slot,)] = sql.execute(SLOTS)
    assert slot in first.stderr
    sql.execute("UPDATE t SET id = 3 WHERE id = 2")
    [(end,)] = sql.execute("SELECT pg_current_wal_lsn()")
    assert counts(execute(tracker, script, "--incremental")) == {"created": 1, "deleted": 1}
    released = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots"
    assert sql.execute(released, [end]).fetchall() == [(True,)]
    sql.execute("ALTER TABLE t ALTER n TYPE int USING n * 10")
    assert counts(execute(tracker, script, "--incremental")) == {"changed": 2}
    assert redis.mget("n:1", "n:2", "n:3") == ["10", None, "20"]
    [kept] = json.loads(tracker.cli("runs", "--json").check())["kept"]
    tracker.cli("runs", "--forget", kept["job"]).check()
    assert sql.execute(SLOTS).fetchall() == []


def test_a_lost_position_makes_it_compare_everything(tracker, replica, logical, start_server):
    sql, restored = logical.client(), start_server(ReplicaSet, size=1).members[0]
    sql.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    replica.client().shop.t.insert_many([{"id": 3}, {"id": 4}])
    both = f"union(left <- {table('t')}, right <- {mongo('t')})"
    script = step(both, "redis(prefix <- 'n:')", "OUT._k <- IN.id, OUT._v <- 1")
    execute(tracker, script, "--incremental")
    sql.execute("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    sql.execute("DELETE FROM t WHERE id = 1")
    restored.client().shop.t.insert_one({"id": 4})
    tracker.config.write_text(tracker.config.read_text().replace(replica.url, restored.url))
    assert counts(execute(tracker, script, "--incremental"))["deleted"] == 2
    execute(tracker, script, "--restart")
    assert sql.execute(SLOTS).fetchall() == []


def test_follow_keeps_the_target_current_across_a_kill(tracker, replica, redis_server):
    orders, redis = replica.client().shop.orders, redis_server.client()
    script = step(mongo("orders"), "redis(prefix <- 't:')", "OUT._k <- who, OUT._v <- SUM(n)")
    orders.insert_one({"_id": 1, "who": "a", "n": 1})

    def totals():
        return redis.mget("t:a", "t:b", "t:c")

    with running(tracker, script, "--follow"):
        eventually(totals, ["1", None, None])
        assert "running already" in tracker.cli("execute", "-", stdin=script).stderr
        orders.insert_one({"_id": 2, "who": "b", "n": 2})
        eventually(totals, ["1", "2", None])
    orders.update_one({"_id": 2}, {"$set": {"who": "c"}})
    with running(tracker, script, "--follow") as job:
        eventually(totals, ["1", None, "2"])
        orders.delete_one({"_id": 1})
        eventually(totals, [None, None, "2"])
        job.send_signal(signal.SIGTERM)
        assert job.wait(30) == 0, job.errors()


def test_follow_outlasts_a_collision(tracker, replica):
    shop = replica.client().shop
    shop.users.insert_one({"_id": 1, "k": 1, "n": 1})
    script = step(mongo("users"), mongo("by_k"), "OUT._id <- k, OUT.n <- n")
    with running(tracker, script, "--follow") as job:
        eventually(shop.by_k.find_one, {"_id": 1, "n": 1})
        shop.users.insert_one({"_id": 2, "k": 1, "n": 2})
        wait_until(lambda: "collision" in job.errors(), "a note")
        assert shop.by_k.find_one() == {"_id": 1, "n": 1}
        shop.users.delete_one({"_id": 1})
        eventually(shop.by_k.find_one, {"_id": 1, "n": 2})


def test_what_is_kept_for_the_next_run_does_not_grow_for_ever(runner, shop):
    script = step(mongo("users"), mongo("sizes"), f"{ID}, OUT.size <- length(IN.text)")
    shop.users.insert_many([{"_id": 1, "text": "x"}, {"_id": 2, "text": "y"}])
    for round in range(6):
        shop.users.update_one({"_id": 1}, {"$set": {"text": "x" * (4_000_000 + round)}})
        execute(runner, script, "--incremental")
    shop.users.update_one({"_id": 1}, {"$set": {"text": "x" * 5_000_000}})
    execute(runner, script, "--incremental")
    [kept] = runner.catalog.rglob("*.tracked")
    assert kept.stat().st_size < 12_000_000
    shop.users.delete_one({"_id": 2})
    assert counts(execute(runner, script, "--incremental")) == {"deleted": 1}


@pytest.mark.parametrize(
    ("target", "mappings", "cause"),
    [
        (mongo("users"), ID, "would follow its own writes"),
        (mongo("other"), "OUT.n <- 1", "map `OUT._id`"),
        ("json(path <- 'out')", ID, "cannot be kept current"),
    ],
)
def test_what_cannot_be_followed_is_refused(runner, shop, target, mappings, cause):
    shop.users.insert_one({})
    result = runner.cli("execute", "-", "--follow", stdin=step(mongo("users"), target, mappings))
    assert (result.code, cause in result.stderr) == (1, True)


def test_an_application_notices_nothing_of_materialize(start_gateway, replica):
    gateway, shop = start_gateway(sources={"mongodb": replica}), replica.client().shop
    shop.users.insert_many([{"_id": n, "n": n} for n in range(3000)])
    gateway.define("doubled", step(mongo("users"), mongo("doubled"), f"{ID}, OUT.n <- IN.n * 2"))
    gateway.define("reader", step(mongo("doubled"), mongo("reader"), f"{ID}, {COPY}"))
    app = gateway.mongodb.client().shop
    with ThreadPoolExecutor() as pool:
        result = pool.submit(gateway.cli, "materialize", "doubled")
        while "doubled" in gateway.views():
            for name in ("doubled", "reader"):
                assert app[name].find_one({"_id": 2999}) == {"_id": 2999, "n": 5998}
            assert not result.done() or result.result().check()
    assert result.result().check() == "materialized doubled: mongodb shop.doubled\n"
    assert shop.doubled.count_documents({}) == 3000
    app.doubled.insert_one({"_id": "now writable"})
    assert app.reader.count_documents({}) == 3001
    assert listing(gateway)["reader"]["reads"] == ["mongodb shop.doubled"]


@pytest.mark.parametrize("kind", ["replica", "mongod"])
def test_materialized_data_has_all_that_clients_have_seen(request, start_gateway, kind):
    server = request.getfixturevalue(kind)
    gateway, shop = start_gateway(sources={"mongodb": server}), server.client().shop
    shop.clock.insert_one({"_id": 1, "n": 0})
    gateway.define("v", step(mongo("clock"), mongo("v"), f"{ID}, OUT.n <- IN.n + 0"))
    app, seen = gateway.mongodb.client().shop, 0
    with ThreadPoolExecutor() as pool:
        result = pool.submit(gateway.cli, "materialize", "v")
        while "v" in gateway.views() and not result.done():
            shop.clock.update_one({}, {"$inc": {"n": 1}})
            seen = app.v.find_one()["n"]
    result.result().check()
    assert shop.v.find_one()["n"] >= seen > 0


def test_materialize_undoes_no_write_to_the_new_data(runner, shop):
    shop.a.insert_many([{"_id": n, "n": 0, "other": 0} for n in (1, 2)])
    runner.define("v", step(mongo("a"), mongo("v"), f"{ID}, OUT.n <- n + 0, OUT.other <- other"))
    with ThreadPoolExecutor() as pool:
        result = pool.submit(runner.cli, "materialize", "v")
        wait_until(lambda: not (runner.catalog / "v.notaql").exists(), "the view to go")
        shop.v.update_one({"_id": 1}, {"$set": {"n": 100}})
        shop.v.delete_one({"_id": 2})
        shop.a.update_many({}, {"$set": {"other": 1}})
    result.result().check()
    assert list(shop.v.find()) == [{"_id": 1, "n": 100, "other": 0}]


def test_materialize_into_redis_in_bounded_memory(gateway, shop, redis_server):
    shop.users.insert_many([{"_id": n, "text": "x" * 1000} for n in range(2000)])
    gateway.define("v", step(mongo("users"), "redis(prefix <- 'u:')", f"OUT._k <- _id, {COPY}"))
    redis_server.client().set("u:hidden", 1)
    assert "holds physical data" in gateway.cli("materialize", "v").stderr
    redis_server.client().delete("u:hidden")
    result = gateway.cli("materialize", "v", "--memory-mib", "1")
    assert (result.code, "may be missing" in result.stderr) == (0, True), result.stderr
    assert (redis_server.client().dbsize(), listing(gateway)) == (2000, {})
