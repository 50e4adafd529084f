"""Random writes to real sources, and kills: every way of running a script gives the same."""

import json
import os
import random
from contextlib import ExitStack

import pytest

from harness.jobs import eventually, mongo, running, step, table

SEED = int(os.environ.get("NOTAQL_SEED", 1))
ROUNDS = int(os.environ.get("NOTAQL_ROUNDS", 4))
WRITES = 150

SALES = f"join(left <- {mongo('orders')}, right <- {table('users')}, kind <- 'left', "
SALES += "joinPredicate <- 'left.user = right.id')"
RATED = f"join(left <- {table('users')}, right <- redis(prefix <- 'rate:'), "
RATED += "joinPredicate <- 'left.town = right._k')"
OUT = "mongodb(db <- 'out', collection <- 'NAME')"
SCRIPTS = {
    "totals": step(
        mongo("orders"),
        OUT,
        """IN-FILTER: IN.n != 3, OUT._id <- IN.user % 3, OUT.sum <- SUM(IN.n),
        OUT.mean <- AVG(IN.n),
        OUT.most <- MAX(IN.n), OUT.count <- COUNT(), OUT.by.$(IN.tags[*]) <- COUNT()""",
    ),
    "tags": step(mongo("orders"), OUT, "OUT._id <- tags[*], OUT.users <- COUNT_DISTINCT(user)"),
    "sales": step(SALES, OUT, "OUT._id <- left._id, OUT.town <- right.town, OUT.n <- left.n"),
    "chain": step(RATED, "virtual(id <- 'v')", "OUT._id <- left.id, OUT.tax <- left.pay * right._v")
    + step(
        "virtual(id <- 'v')",
        OUT,
        "OUT-FILTER: OUT.count > 1, OUT._id <- _id % 4, OUT.least <- MIN(tax), "
        "OUT.count <- COUNT()",
    ),
}


def write_at_random(rng, orders, sql, redis):
    key, town = rng.randrange(60), rng.choice("abcd")
    order = {"user": rng.randrange(15), "tags": rng.sample("wxyz", rng.randrange(3))}
    order["n"] = rng.choice([rng.randrange(9), rng.random() * 1e9, None, "text"])
    user = [key % 15, town, rng.randrange(100)]
    upsert = (
        "INSERT INTO users VALUES (%s, %s, %s) ON CONFLICT (id) DO UPDATE SET pay = excluded.pay"
    )
    rng.choices(
        [
            lambda: orders.replace_one({"_id": key}, order, upsert=True),
            lambda: orders.update_many({"user": user[0]}, {"$set": {"user": order["user"]}}),
            lambda: orders.delete_one({"_id": key}),
            lambda: sql.execute(upsert, user),
            lambda: sql.execute("UPDATE users SET town = %s WHERE pay > %s", user[1:]),
            lambda: sql.execute("DELETE FROM users WHERE id = %s", user[:1]),
            lambda: redis.set(f"rate:{town}", rng.randrange(5)),
            lambda: redis.delete(f"rate:{town}"),
        ],
        weights=[8, 1, 2, 4, 1, 1, 2, 0.3],
    )[0]()


@pytest.mark.timeout(60 + 30 * ROUNDS)
def test_live_virtual_followed_and_executed_agree(
    start_gateway, replica, logical, redis_server, cleanup
):
    orders, sql, redis = replica.client().shop.orders, logical.client(), redis_server.client()
    cleanup.callback(redis.config_set, "notify-keyspace-events", "")
    redis.config_set("notify-keyspace-events", "KA")
    orders.insert_one({"_id": 0})
    sql.execute("CREATE TABLE users (id int PRIMARY KEY, town text, pay int)")
    sources = {"mongodb": replica, "postgres": logical, "redis": redis_server}
    gateway, rng = start_gateway(sources=sources), random.Random(SEED)

    def named(way):
        return {name: script.replace("NAME", f"{way}_{name}") for name, script in SCRIPTS.items()}

    def of_all(way):
        return "".join(named(way).values())

    def records(way, name):
        found = gateway.mongodb.client().out[f"{way}_{name}"].find()
        return sorted(json.dumps(record, sort_keys=True) for record in found)

    for name in SCRIPTS:
        gateway.define(f"virtual_{name}", named("virtual")[name])
        gateway.define_live(f"live_{name}", named("live")[name])
    follower = cleanup.enter_context(ExitStack())
    for round in range(ROUNDS):
        kills = rng.sample(range(WRITES), 2)
        for count in range(WRITES):
            write_at_random(rng, orders, sql, redis)
            if count == kills[0] and round % 2:
                gateway.restart()
            if count == kills[1]:
                follower.close()
                follower.enter_context(running(gateway, of_all("followed"), "--follow"))
        gateway.cli("execute", "-", stdin=of_all(f"fresh{round}")).check()
        for name in SCRIPTS:
            expected = records("virtual", name)
            assert expected, name
            assert records(f"fresh{round}", name) == expected
            eventually(lambda name=name: records("followed", name), expected)
            gateway.wait_until_live(f"live_{name}")
            before = gateway.metric("live_requests_total", f"live_{name}") or 0
            eventually(lambda name=name: records("live", name), expected)
            assert gateway.metric("live_requests_total", f"live_{name}") > before
