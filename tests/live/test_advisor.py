"""`notaql advise` and `--mode auto`."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness.jobs import mongo, step

TOTALS = "OUT._id <- IN.who, OUT.total <- SUM(IN.n)"


def orders_of(server):
    orders = server.client().shop.orders
    orders.insert_many([{"who": n % 10, "n": n} for n in range(5000)])
    return orders


def test_advice_weighs_reads_against_changes_and_names_indexes(start_gateway, replica):
    gateway, orders = start_gateway(sources={"mongodb": replica}), orders_of(replica)
    for name in ("busy", "idle"):
        gateway.define(name, step(mongo("orders"), mongo(name), TOTALS))
    busy = gateway.mongodb.client().shop.busy
    with ThreadPoolExecutor() as pool:
        result = pool.submit(gateway.cli, "advise", "--json")
        while not result.done():
            orders.insert_one({"who": 0, "n": 0})
            busy.find_one({"_id": 3})
            list(busy.find())
    much_read, unread = json.loads(result.result().check())
    assert (much_read["recommended"], unread["recommended"]) == ("live", "virtual")
    assert much_read["virtual_cost"] > much_read["live_cost"] > 0
    [source] = much_read["inputs"]
    assert (source["capture"], source["records"] >= 5000) == ("change_stream", True)
    assert source["changes_per_second"] > 0
    text = gateway.cli("advise", "busy").check()
    assert all(it in text for it in ("createIndex", "who", "notaql mode busy live", "a second"))


def test_auto_makes_a_copy_of_what_is_read_much_and_of_nothing_else(start_gateway, replica):
    gateway, orders = start_gateway(sources={"mongodb": replica}), orders_of(replica)
    for name in ("busy", "idle"):
        script = step(mongo("orders"), mongo(name), TOTALS)
        gateway.cli("define", name, "-", "--mode", "auto", stdin=script).check()
        gateway.wait_for_view(name, script)
    expected = list(orders.aggregate([{"$group": {"_id": "$who", "total": {"$sum": "$n"}}}]))
    busy = gateway.mongodb.client().shop.busy

    def has_turned():
        assert list(busy.find().sort("_id")) == sorted(expected, key=lambda it: it["_id"])
        return gateway.metric("live_requests_total", "busy")

    gateway.wait_for(has_turned, "a copy")
    assert (gateway.metric("live", "idle"), gateway.log.count("turns live")) == (0, 1)
