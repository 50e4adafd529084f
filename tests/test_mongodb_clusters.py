"""Replica sets and sharded clusters as sources."""

import shutil
from contextlib import suppress

import pytest
from pymongo import WriteConcern
from pymongo.errors import OperationFailure
from pymongo.read_concern import ReadConcern

from harness import frozen, wait_until
from harness.catalog import listing
from harness.jobs import eventually
from testbed.clusters import ReplicaSet, ShardedCluster

pytestmark = pytest.mark.timeout(300)

PATIENT = "serverSelectionTimeoutMS=20000"


def script(collection, value="IN.n"):
    return f"""
    IN-ENGINE: mongodb(db <- 'shop', collection <- '{collection}'),
    OUT-ENGINE: mongodb(db <- 'views', collection <- '{collection}'),
    OUT._id <- IN._id,
    OUT.n <- {value}
    """


@pytest.fixture
def serve(start_gateway):
    def start(url, **scripts):
        gateway = start_gateway(sources={"stock": url}, listeners={"mongodb": None})
        for name, text in scripts.items():
            gateway.define(name, text)
        return gateway.mongodb.client(retryReads=False).views

    return start


def by_id(documents):
    return sorted(documents, key=lambda document: document["_id"])


def groupings(cluster):
    status = cluster.router.client().admin.command("serverStatus")
    return status["metrics"]["aggStageCounters"]["$group"]


def test_a_replica_set_is_read_where_the_url_prefers_across_a_failover(serve, start_server):
    replicas = start_server(ReplicaSet)
    first, second = (member.direct() for member in replicas.members)
    things = [{"_id": n, "n": n} for n in range(9000)]
    first.shop.get_collection("things", write_concern=WriteConcern(w=2)).insert_many(things)
    url = f"{replicas.url}&{PATIENT}"
    on_primary = serve(url, things=script("things"))
    on_secondary = serve(f"{url}&readPreference=secondary", things=script("things"))
    for member in (first, second):
        member.shop.command("profile", 2)

    def scan(views):
        assert by_id(views.things.find()) == things

    def readers(views, read=scan):
        reads = {"ns": "shop.things", "op": {"$in": ["query", "getmore"]}}
        before = [it.shop.system.profile.count_documents(reads) for it in (first, second)]
        read(views)
        after = [it.shop.system.profile.count_documents(reads) for it in (first, second)]
        return [new > old for new, old in zip(after, before, strict=True)]

    def look_up(views):
        assert views.things.find_one({"_id": 7}) == things[7]

    assert (readers(on_primary), readers(on_secondary)) == ([True, False], [False, True])
    assert readers(on_primary, look_up) == [True, False]
    assert readers(on_secondary, look_up) == [False, True]
    under_way = on_primary.things.find(batch_size=10)
    start = next(under_way)
    replicas.members[1].take_over()
    assert by_id([start, *under_way]) == things
    wait_until(lambda: readers(on_primary) == [False, True], "reads on the new primary")
    assert readers(on_primary, look_up) == [False, True]

    # The primary answers the probes, while the cursor is on the frozen secondary.
    preferring = serve(f"{replicas.url}&readPreference=secondaryPreferred", things=script("things"))
    wait_until(lambda: readers(preferring) == [True, False], "reads on the new secondary")
    under_way = preferring.things.find(batch_size=10)
    assert next(under_way)
    with (
        frozen(replicas.members[0].pid),
        pytest.raises(OperationFailure, match="`stock` cannot be"),
    ):
        list(under_way)
    wait_until(lambda: readers(on_secondary) == [True, False], "reads on the new secondary")

    under_way = on_primary.things.find(batch_size=10)
    next(under_way)
    replicas.members[1].kill()
    with pytest.raises(OperationFailure, match="`stock` cannot be reached"):
        list(under_way)
    assert by_id(on_secondary.things.find()) == things


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """`by_region` holds each `_id` on both shards. `by_id` is spread too, and `whole` is not."""
    with ShardedCluster(tmp_path_factory.mktemp("sharded")) as cluster:
        client = cluster.router.client()
        admin, shop = client.admin, client.shop
        admin.command("enableSharding", "shop", primaryShard="config")
        admin.command("shardCollection", "shop.by_id", key={"_id": "hashed"})
        admin.command("shardCollection", "shop.by_region", key={"region": 1})
        admin.command("moveRange", "shop.by_region", min={"region": 1}, toShard="other")
        shop.by_region.insert_many(
            {"_id": n, "region": region, "n": 1} for n in range(300) for region in (0, 1)
        )
        for name in ("by_id", "whole"):
            shop[name].insert_many({"_id": n, "region": n % 2, "n": 2} for n in range(300))
        privilege = {"resource": {"db": "shop", "collection": ""}, "actions": ["find"]}
        shop.command("createRole", "finder", privileges=[privilege], roles=[])
        shop.command("createUser", "ann", pwd="pw", roles=["finder"])
        yield cluster
    shutil.rmtree(cluster.folder)


@pytest.mark.parametrize(
    ("login", "keyed"),
    [("root:pw@{}/admin", {"by_id", "whole"}), ("ann:pw@{}/shop", set())],
    ids=["root", "find alone"],
)
def test_id_counts_as_unique_only_where_the_shards_keep_it_so(serve, sharded, login, keyed):
    names = ("by_region", "by_id", "whole")
    scripts = {name: script(name, "SUM(IN.n)") for name in names}
    views = serve(f"mongodb://{login.format(sharded.router.address)}?{PATIENT}", **scripts)
    for name in names:
        before = groupings(sharded)
        assert by_id(views[name].find()) == [{"_id": n, "n": 2} for n in range(300)]
        # Only records that may share a key are summarized.
        assert (groupings(sharded) == before) == (name in keyed)
        assert list(views[name].find({"_id": 7})) == [{"_id": 7, "n": 2}]
        assert views[name].count_documents({"n": 2}) == 300


def test_shards_summarize_together(serve, sharded):
    by_n = script("by_region", "SUM(IN.region)").replace("<- IN._id", "<- IN.n")
    views, before = serve(sharded.router.url, totals=by_n), groupings(sharded)
    assert list(views.by_region.find()) == [{"_id": 1, "n": 300}]
    assert groupings(sharded) > before


def test_the_copies_that_a_moved_range_leaves_behind_are_not_read(serve, sharded):
    client = sharded.router.client()
    things = [{"_id": n, "n": 1} for n in range(300)]
    client.admin.command("shardCollection", "shop.moved", key={"_id": 1})
    client.shop.moved.insert_many(things)
    client.admin.command("moveRange", "shop.moved", min={"_id": 100}, toShard="other")
    with_orphans = client.shop.get_collection("moved", read_concern=ReadConcern("available"))
    assert [it.count_documents({}) for it in (client.shop.moved, with_orphans)] == [300, 500]
    for options in ("", "&readConcernLevel=available"):
        url = f"{sharded.router.url}/?{PATIENT}{options}"
        views = serve(url, moved=script("moved", "SUM(IN.n)"))
        assert by_id(views.moved.find()) == things
        assert views.moved.count_documents({}) == 300


def test_a_live_view_follows_all_shards_through_a_moved_range(start_gateway, sharded):
    client = sharded.router.client()
    things = client.shop.followed
    client.admin.command("shardCollection", "shop.followed", key={"_id": 1})
    things.insert_many({"_id": n, "n": 1} for n in range(200))
    sources = {"stock": f"{sharded.router.url}/?{PATIENT}"}
    gateway = start_gateway(sources=sources, listeners={"mongodb": None})
    gateway.define_live("followed", script("followed"), "--max-lag=1h")
    view = gateway.mongodb.client().views.followed
    things.update_one({"_id": 150}, {"$inc": {"n": 1}})
    move = {"min": {"_id": 100}, "toShard": "other", "waitForDelete": True}
    client.admin.command("moveRange", "shop.followed", **move)
    things.update_many({"_id": {"$in": [1, 150]}}, {"$inc": {"n": 1}})
    things.delete_many({"_id": {"$in": [2, 151]}})
    things.insert_many([{"_id": -1, "n": 7}, {"_id": 500, "n": 8}])
    eventually(lambda: by_id(view.find()), by_id(things.find()))
    assert gateway.metric("records_read_total", "followed") == 0
    assert listing(gateway)["followed"]["live"]["inputs"][0]["capture"] == "change_stream"


def test_shards_that_may_repeat_an_id_are_compared_by_snapshots(start_gateway, sharded):
    sources = {"stock": f"{sharded.router.url}/?{PATIENT}"}
    gateway = start_gateway(sources=sources, listeners={"mongodb": None})
    gateway.define_live("sums", script("by_region", "SUM(IN.n)"))
    assert gateway.mongodb.client().views.by_region.find_one({"_id": 7}) == {"_id": 7, "n": 2}
    assert gateway.metric("records_read_total", "sums") == 0
    eventually(lambda: "not sharded by `_id`" in gateway.cli("list").check(), True)


def test_a_shard_that_is_down_fails_the_reads_that_need_it(serve, sharded):
    by_region = script("by_region", "IN.region").replace("<- IN._id", "<- IN._id * 2 + IN.region")
    views = serve(sharded.router.url, by_region=by_region, whole=script("whole"))
    (shard,) = sharded.other.members
    shard.kill()
    try:
        with pytest.raises(OperationFailure, match=r"`stock` cannot be reached: .*\bother\b"):
            list(views.by_region.find())
        assert views.whole.count_documents({}) == 300
    finally:
        shard.start()
        sharded.router.wait_for(lambda: answers(sharded.router), "the shard to be back")
    assert views.by_region.count_documents({}) == 600


def answers(router):
    with suppress(OperationFailure), router.client() as client:
        return client.shop.by_region.count_documents({})
