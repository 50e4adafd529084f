"""`watch()` on a live view."""

import pytest
from pymongo.errors import OperationFailure

from harness.jobs import mongo, step

SCRIPT = step(mongo("orders"), mongo("totals"), "OUT._id <- IN.who, OUT.total <- SUM(IN.n)")


@pytest.fixture
def orders(replica):
    orders = replica.client().shop.orders
    orders.insert_one({"_id": 0, "who": "ada", "n": 1})
    return orders


@pytest.fixture
def gateway(start_gateway, replica, orders):
    gateway = start_gateway(sources={"mongodb": replica})
    gateway.define_live("totals", SCRIPT)
    return gateway


def brief(event):
    return event["operationType"], event["documentKey"]["_id"], event.get("fullDocument")


def test_a_watcher_sees_the_views_records_change_and_can_resume(gateway, orders):
    totals = gateway.mongodb.client().shop.totals
    with totals.watch(full_document="updateLookup", max_await_time_ms=50) as stream:
        assert stream.try_next() is None
        orders.update_one({"_id": 0}, {"$set": {"unread": 1}})
        orders.insert_one({"_id": 1, "who": "bo", "n": 2})
        first = next(stream)
        assert brief(first) == ("insert", "bo", {"_id": "bo", "total": 2})
        assert first["ns"] == {"db": "shop", "coll": "totals"}
        orders.insert_one({"_id": 2, "who": "bo", "n": 3})
        assert brief(next(stream)) == ("replace", "bo", {"_id": "bo", "total": 5})
        orders.delete_one({"_id": 0})
        assert brief(next(stream)) == ("delete", "ada", None)
    only_deletes = [{"$match": {"operationType": "delete"}}]
    with totals.watch(only_deletes, resume_after=first["_id"]) as stream:
        assert brief(next(stream)) == ("delete", "ada", None)
        gateway.drop("totals")
        assert (next(stream)["operationType"], stream.alive) == ("invalidate", False)


def test_mongosh_watches(gateway, replica):
    script = """
        const stream = db.totals.watch();
        stream.tryNext();
        db.orders.insertOne({who: 'bo', n: 2});
        while (!(event = stream.tryNext()));
        event.fullDocument.total"""
    assert gateway.mongodb.mongosh(f"let event; {script}", "shop").check().strip() == "2"


def test_a_history_that_is_lost_is_an_error(gateway):
    with gateway.mongodb.client().shop.totals.watch() as stream:
        token = stream.resume_token
    gateway.restart()
    with pytest.raises(OperationFailure) as failure:
        gateway.mongodb.client().shop.totals.watch(resume_after=token)
    assert failure.value.code == 286


def test_what_cannot_be_watched_is_refused(gateway):
    shop = gateway.mongodb.client().shop
    gateway.define("plain", SCRIPT.replace("'totals'", "'plain'"))
    for watch, cause in [
        (shop.plain.watch, "in the mode `live`"),
        (lambda: shop.totals.watch([{"$limit": 1}]), "not permitted"),
        (lambda: shop.totals.watch(full_document_before_change="required"), "not supported"),
    ]:
        with pytest.raises(OperationFailure, match=cause):
            watch()
