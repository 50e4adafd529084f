"""Each way in which a live view learns of changes."""

import json
from datetime import UTC, datetime

import pytest

from harness import Login, Postgres, Relay, documents_examined, frozen, redis_commands, wait_until
from harness.catalog import listing
from harness.jobs import COPY, documents, eventually, mongo, step, table

ID = "OUT._id <- IN._id"
SLOTS = "SELECT count(*) FROM pg_replication_slots"


def status(gateway, name, state="live"):
    """What `list` says of the copy, once that is in this state."""
    eventually(lambda: (listing(gateway)[name]["live"] or {}).get("state"), state)
    return listing(gateway)[name]["live"]


def from_the_copy(gateway, name, read):
    """What `read` gives, or None if the sources had to answer."""
    before = gateway.metric("live_requests_total", name) or 0
    answer = read()
    return answer if gateway.metric("live_requests_total", name) > before else None


def converges(gateway, name, expected):
    view = gateway.mongodb.client().shop[name]
    eventually(lambda: from_the_copy(gateway, name, lambda: repr(documents(view))), repr(expected))


def test_a_change_stream_needs_no_pre_images_and_reads_touch_no_source(start_gateway, replica):
    gateway, users = start_gateway(sources={"mongodb": replica}), replica.client().shop.users
    users.insert_many([{"_id": n, "team": n % 2, "n": n} for n in range(40)])
    totals = "OUT._k <- IN.team, OUT.sum <- SUM(IN.n), OUT.most <- MAX(IN.n)"
    gateway.define_live("teams", step(mongo("users"), "redis(prefix <- 't:')", totals))
    redis = gateway.redis.client()
    users.delete_one({"_id": 39})
    users.update_one({"_id": 38}, {"$set": {"team": 2}})
    users.replace_one({"_id": 0}, {"team": 1, "n": 0.5})
    expected = [["342", "36"], ["361.5", "37"], ["38", "38"]]
    eventually(lambda: [redis.hmget(f"t:{n}", "sum", "most") for n in range(3)], expected)
    with documents_examined(replica) as examined:
        assert (redis.hget("t:2", "sum"), redis.exists("t:9"), redis.dbsize()) == ("38", 0, 3)
    assert (examined.count, gateway.metric("records_read_total", "teams")) == (0, 0)
    assert status(gateway, "teams")["inputs"][0]["capture"] == "change_stream"
    assert gateway.metric("lag_seconds", "teams") < 5
    assert " ms " in gateway.cli("list").check()

    users.rename("former")
    eventually(redis.dbsize, 0)
    users.insert_one({"team": 7, "n": 7})
    eventually(lambda: from_the_copy(gateway, "teams", lambda: redis.hget("t:7", "sum")), "7")


def test_a_listener_without_an_upstream_reads_the_copy_alike(start_gateway, replica):
    gateway = start_gateway(sources={"mongodb": replica}, listeners={"redis": None})
    replica.client().shop.users.insert_many([{"_id": 1, "n": 5}, {"_id": b"\xff", "n": 6}])
    script = step(mongo("users"), "redis(prefix <- 'u:')", "OUT._k <- IN._id, OUT.n <- IN.n")
    gateway.define_live("v", script)
    redis, keys = gateway.redis.client(), ["u:1", b"u:\xff", "u:2"]
    counters = ("requests_total", "live_requests_total", "records_returned_total")
    before = [gateway.metric(it, "v") or 0 for it in counters]
    assert [redis.hget(key, "n") for key in keys] == ["5", "6", None]
    assert [gateway.metric(it, "v") - n for it, n in zip(counters, before, strict=True)] == [
        3,
        3,
        2,
    ]
    pipeline = redis.pipeline(transaction=False)
    assert [pipeline.hget(key, "n") for key in keys][-1].execute() == ["5", "6", None]
    returned = gateway.metric("records_returned_total", "v")
    assert redis.exists("u:1", "u:1", "u:2") == 2
    assert gateway.metric("records_returned_total", "v") == returned + 1
    gateway.cli("pause", "v").check()
    wait_until(lambda: "paused" in str(pipeline.hget("u:1", "n").execute(False)[0]), "the pause")


@pytest.mark.parametrize("has_upstream", [True, False])
def test_a_set_that_has_been_read_still_follows_its_source(
    start_gateway, replica, redis_server, has_upstream
):
    sources = {"mongodb": replica, "redis": redis_server}
    gateway = start_gateway(sources=sources, listeners={"redis": "redis" if has_upstream else None})
    games, real = replica.client().shop.games, redis_server.client()
    games.insert_many([{"who": "ann", "n": 3}, {"who": "bo", "n": 2}])
    mappings = "OUT._k <- 'board', OUT.$(IN.who) <- SUM(IN.n)"
    gateway.define_live("v", step(mongo("games"), "redis(type <- 'zset')", mappings))
    real.zadd("real", {"ann": 3, "bo": 2})
    redis = gateway.redis.client()

    def agrees():
        def read():
            return redis.zrange("board", 0, -1, withscores=True), redis.exists("board")

        expected = real.zrange("real", 0, -1, withscores=True), real.exists("real")
        eventually(lambda: from_the_copy(gateway, "v", read), expected)

    agrees()
    games.insert_one({"who": "bo", "n": 5})
    real.zincrby("real", 5, "bo")
    agrees()
    games.delete_many({})
    real.delete("real")
    agrees()
    assert gateway.metric("records_read_total", "v") == 0


def test_a_copy_answers_every_query_as_the_sources_do(gateway, mongod):
    keys = [1, 2.5, "a", None, {"a": 1, "b": 2}, [1, 7]]
    mongod.client().shop.users.insert_many([{"k": key, "n": n} for n, key in enumerate(keys)])
    gateway.define("plain", step(mongo("users"), mongo("plain"), "OUT._id <- k, OUT.n <- n"))
    gateway.define_live("live", step(mongo("users"), mongo("live"), "OUT._id <- k, OUT.n <- n"))
    shop = gateway.mongodb.client().shop
    filters = [{"_id": key} for key in [*keys, 1.0, 7, {"b": 2, "a": 1}, {"$in": ["a", 2.5]}]]
    for _ in ("with an array for a key", "without"):
        for query in [{}, {"n": {"$gt": 1}}, {"_id": 1, "n": 1}, *filters]:
            live, plain = (
                (
                    list(view.find(query, {"n": 1}).sort("n", -1)),
                    view.count_documents(query, skip=1),
                    len(list(view.find(query).skip(1).limit(2))),
                )
                for view in (shop.live, shop.plain)
            )
            assert live == plain, query
        mongod.client().shop.users.delete_one({"n": 5})
        eventually(shop.live.estimated_document_count, 5)


def test_logical_replication_gives_the_values_that_a_query_gives(start_gateway, logical):
    gateway, sql = start_gateway(sources={"postgres": logical}), logical.client()
    sql.execute("""
        CREATE TYPE mood AS ENUM ('ok', 'null');
        CREATE TABLE "Odd: one" (a text, "b ""]:" int, big text, j jsonb, tags text[], m mood,
            f float4, d numeric, at timestamptz, raw bytea, bits bit(2), ok bool, js json[],
            twice int GENERATED ALWAYS AS ("b ""]:" * 2) STORED, PRIMARY KEY (a, "b ""]:"));
        ALTER TABLE "Odd: one" ALTER big SET STORAGE EXTERNAL;
        CREATE TABLE other (n int)""")
    mappings = f"OUT._id <- IN.a, {COPY}"
    gateway.define("plain", step(table('"Odd: one"'), mongo("plain"), mappings))
    gateway.define_live("live", step(table('"Odd: one"'), mongo("live"), mappings))
    plain = gateway.mongodb.client().shop.plain
    for statement in [
        r"""INSERT INTO "Odd: one" VALUES ('it''s', 1, repeat('x', 9000), '"s"', '{"a b",NULL}',
            'null', 0.1, 'NaN', '2020-01-01 00:00:00.0019', '\x00', '10', true, ARRAY['[1]'::json]),
            (' new-tuple: ', 2, 'null', 'null', '{}', 'ok', '-0', 1.50,
             '1969-01-01', '', NULL, NULL,
            NULL); INSERT INTO other VALUES (1)""",
        'UPDATE "Odd: one" SET ok = false',
        """UPDATE "Odd: one" SET a = a || 'é'""",
        'ALTER TABLE "Odd: one" ADD late int DEFAULT 4',
        'ALTER TABLE "Odd: one" REPLICA IDENTITY FULL; UPDATE "Odd: one" SET late = 5',
        """DELETE FROM "Odd: one" WHERE m = 'ok'""",
        """TRUNCATE other, "Odd: one"; INSERT INTO "Odd: one" VALUES ('z', 0)""",
    ]:
        sql.execute(statement)
        converges(gateway, "live", documents(plain))
    [followed] = status(gateway, "live")["inputs"]
    assert (followed["capture"], followed["held_back_bytes"] >= 0) == ("logical_replication", True)
    assert "holds back" in gateway.cli("list").check()
    assert gateway.metric("held_back_bytes", "live") >= 0
    assert sql.execute(SLOTS).fetchone() == (1,)
    gateway.drop("live")
    eventually(lambda: sql.execute(SLOTS).fetchone(), (0,))


def test_a_transaction_shows_whole_or_not_at_all(start_gateway, logical):
    gateway, sql = start_gateway(sources={"postgres": logical}), logical.client()
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0)")
    sql.execute("INSERT INTO t SELECT generate_series(0, 9)")
    script = step(table("t"), "redis(prefix <- 's')", "OUT._k <- 'um', OUT._v <- SUM(IN.n)")
    gateway.define_live("sum", script)
    redis, sums = gateway.redis.client(), set()
    for n in range(300):
        add = "UPDATE t SET n = n + {} WHERE id = {};"
        sql.execute(add.format(n, n % 10) + add.format(-n, n % 7))
        sums.add(redis.get("sum"))
    assert sums == {"0"}
    assert gateway.metric("changes_total", "sum") > 0


def test_replication_logs_in_and_says_which_right_it_lacks(start_gateway, start_server):
    server = start_server(Postgres, login=Login("ann", "secret"), options=["--wal_level=logical"])
    server.client().execute("""
        CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
        CREATE USER bob PASSWORD 'pw'; GRANT SELECT ON t TO bob""")
    sources = {"ann": server, "bob": f"postgres://bob:pw@{server.address}/postgres"}
    gateway = start_gateway(sources=sources)
    for name in sources:
        source = f"postgres(table <- 't', source <- '{name}')"
        gateway.define_live(name, step(source, mongo(name), "OUT._id <- IN.id"))
    ann, bob = (status(gateway, name)["inputs"][0] for name in sources)
    assert (ann["capture"], bob["capture"]) == ("logical_replication", "snapshots")
    assert "REPLICATION" in bob["remedy"]


@pytest.mark.parametrize("flags", ["KA", "EA"])
def test_keyspace_notifications_are_reconciled_after_a_flush(gateway, redis_server, cleanup, flags):
    redis = redis_server.client()
    cleanup.callback(redis.config_set, "notify-keyspace-events", "")
    redis.config_set("notify-keyspace-events", flags)
    redis.set("n:a", 1)
    script = step("redis(prefix <- 'n:')", mongo("{}"), "OUT._id <- IN._k, OUT.v <- IN._v")
    gateway.define_live("patient", script.format("patient"), "--max-lag", "1h")
    with redis_commands(redis_server) as calls:
        redis.hset("n:b:c", "f", 2)
        redis.set("other", 1)
        redis.pexpire("n:a", 1)
        converges(gateway, "patient", [{"_id": "b:c", "v": {"f": 2}}])
    assert calls["scan"] == 0
    gateway.define_live("strict", script.format("strict"), "--max-lag", "1s")
    redis.flushdb()
    converges(gateway, "strict", [])


def test_a_timestamp_brings_writes_and_a_snapshot_the_deletes(gateway, mongod):
    users = mongod.client().shop.users
    users.insert_many([{"_id": n, "at": datetime(2020, 1, n, tzinfo=UTC)} for n in (1, 2)])
    script = step(mongo("users"), mongo("{}"), f"{ID}, OUT.n <- IN.n")
    gateway.define_live("patient", script.format("patient"), "--timestamp=at", "--max-lag=1h")
    users.update_one({"_id": 1}, {"$set": {"n": 1}, "$currentDate": {"at": True}})
    converges(gateway, "patient", [{"_id": 1, "n": 1}, {"_id": 2}])
    eventually(lambda: status(gateway, "patient")["inputs"][0]["capture"], "timestamp")
    assert "createIndex" in status(gateway, "patient")["inputs"][0]["remedy"]
    gateway.define_live("strict", script.format("strict"), "--timestamp=at", "--max-lag=1s")
    users.delete_one({"_id": 2})
    converges(gateway, "strict", [{"_id": 1, "n": 1}])


def test_without_a_log_it_compares_snapshots_and_says_what_to_turn_on(
    start_gateway, mongod, redis_server, postgres, files
):
    sources = {"mongodb": mongod, "redis": redis_server, "postgres": postgres, "files": files}
    gateway, sql, redis = start_gateway(sources=sources), postgres.client(), redis_server.client()
    mongod.client().shop.users.insert_one({"n": 1})
    sql.execute("CREATE TABLE t (id int PRIMARY KEY, n int)")
    (files / "a.csv").write_text("n\n2\n")
    inputs = [mongo("users"), table("t"), "redis(prefix <- 'n:')", "csv(path <- 'a.csv')"]
    script = "".join(step(it, "virtual(id <- 'all')", "OUT.n <- IN.n") for it in inputs)
    script += step("virtual(id <- 'all')", mongo("all"), "OUT._id <- 1, OUT.all <- LIST(IN.n)")
    gateway.define_live("all", script, "--max-lag", "1s")
    sql.execute("INSERT INTO t VALUES (1, 3)")
    redis.hset("n:1", "n", 4)
    (files / "a.csv").write_text("n\n5\n2\n2\n")
    converges(gateway, "all", [{"_id": 1, "all": [1, 3, 4, 5, 2, 2]}])
    status(gateway, "all")
    notes = gateway.cli("list").check()
    assert all(it in notes for it in ("--replSet", "wal_level = logical", "notify-keyspace-events"))
    assert redis.config_get("notify-keyspace-events") == {"notify-keyspace-events": ""}


def test_hbase_is_followed_and_served(start_gateway, hbase):
    connection = hbase.client()
    connection.create_table("followed", {"f": {}})
    real = connection.table("followed")
    real.put(b"b", {b"f:n": b"1"})
    gateway = start_gateway(sources={"h": hbase}, listeners={"hbase": None})
    tables = "hbase(table <- 'followed')", "hbase(table <- 'copy')"
    gateway.define_live("copy", step(*tables, "OUT._r <- _r, OUT.f.n <- n * 2"), "--max-lag=2s")
    real.put(b"a", {b"f:n": b"2"})
    copy, rows = (
        gateway.hbase.client().table("copy"),
        [(b"a", {b"f:n": b"4"}), (b"b", {b"f:n": b"2"})],
    )
    eventually(lambda: from_the_copy(gateway, "copy", lambda: list(copy.scan())), rows)
    assert copy.row(b"b") == rows[1][1]


@pytest.mark.parametrize("kind", ["replica", "logical"])
def test_after_a_lost_connection_it_answers_virtually_and_catches_up(request, start_gateway, kind):
    server = request.getfixturevalue(kind)
    if kind == "replica":
        source, options = mongo("t"), "/?directConnection=true"

        def insert(n):
            server.client().shop.t.insert_one({"id": n})
    else:
        source, options = table("t"), ""
        server.client().execute("CREATE TABLE t (id int PRIMARY KEY)")

        def insert(n):
            server.client().execute("INSERT INTO t VALUES (%s)", [n])

    insert(1)
    with Relay(server) as relay:
        gateway = start_gateway(sources={"s": relay.url + options})
        gateway.define_live("v", step(source, mongo("v"), "OUT._id <- IN.id"), "--max-lag=1h")
        relay.cut()
        insert(2)
        gateway.wait_for(lambda: "is not live: source `s`" in gateway.log, "the loss to show")
        assert documents(gateway.mongodb.client().shop.v) == [{"_id": 1}, {"_id": 2}]
        converges(gateway, "v", [{"_id": 1}, {"_id": 2}])


def test_past_max_lag_the_copy_does_not_answer(start_gateway, replica):
    gateway = start_gateway(sources={"m": replica})
    replica.client().shop.t.insert_one({"_id": 1})
    gateway.define_live("v", step(mongo("t"), mongo("v"), ID), "--max-lag", "500ms")
    with frozen(replica.pid):
        eventually(lambda: gateway.metric("live", "v"), 0)
        assert gateway.metric("lag_seconds", "v") > 0.5
    converges(gateway, "v", [{"_id": 1}])


def test_a_view_too_big_for_its_budget_says_so_and_stays_virtual(gateway, mongod):
    mongod.client().shop.t.insert_many([{"_id": n, "text": "x" * 1000} for n in range(2000)])
    gateway.define_live("v", step(mongo("t"), mongo("v"), f"{ID}, {COPY}"))
    gateway.cli("limit", "v", "--memory-mib", "1").check()
    assert status(gateway, "v", "too_large")["records"] == 0
    assert "`memory_mib` of 1, and stays virtual" in gateway.cli("list").check()
    assert gateway.mongodb.client().shop.v.count_documents({}) == 2000


def test_a_record_that_the_script_fails_on_is_not_hidden(start_gateway, replica):
    gateway, users = start_gateway(sources={"m": replica}), replica.client().shop.users
    users.insert_many([{"_id": 1, "k": 1, "n": 1}, {"_id": 2, "k": 2, "n": 2}])
    gateway.define_live("v", step(mongo("users"), mongo("v"), "OUT._id <- k, OUT.n <- n"))
    users.insert_one({"_id": 3, "k": 1, "n": 3})
    status(gateway, "v", "failing")
    view = gateway.mongodb.client().shop.v
    assert view.find_one({"_id": 2}) == {"_id": 2, "n": 2}
    with pytest.raises(Exception, match="collision at key 1"):
        list(view.find())
    users.delete_one({"_id": 1})
    converges(gateway, "v", [{"_id": 1, "n": 3}, {"_id": 2, "n": 2}])


@pytest.mark.parametrize("lag", ['"2 s"', "2", '"2000MS"', "2.0"])
def test_a_mode_can_be_set_by_hand_and_outlasts_a_new_script(make_gateway, mongod, lag):
    gateway, script = make_gateway(), step(mongo("t"), mongo("v"), ID)
    mongod.client().shop.t.insert_one({})
    gateway.define("v", script)
    (gateway.catalog / "v.toml").write_text(f'mode = "live"\nmax_lag = {lag}\n')
    gateway.define("v", script + "# new", replace=True)
    shown = json.loads(gateway.cli("show", "v", "--json").check())
    assert (shown["mode"], shown["max_lag"]) == ("live", "2s")
    assert gateway.cli("mode", "v", "virtual").check() == "v is virtual\n"
    assert gateway.cli("mode", "v", "live", "--max-lag", "1ms").code == 2
