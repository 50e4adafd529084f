"""The API's views, catalog and jobs."""

import json
import os
import re

import pytest
from openapi_spec_validator import validate
from pymongo.errors import OperationFailure

from harness import Mongod, run, wait_until
from harness.api import DESCRIPTION, Api, Refused
from harness.jobs import mongo, step
from testbed import install
from testbed.gateway import binary
from testbed.hbase.jvm import launcher
from testbed.process import HOST

COPY = """IN-ENGINE: mongodb(db <- 'shop', collection <- 'orders'), OUT-ENGINE: {},
OUT._id <- IN._id, OUT.total <- IN.total"""


def test_the_description_is_valid_and_each_operation_exists(api):
    assert json.loads(api.send("GET", "/api/openapi.json")[1]) == DESCRIPTION
    validate(DESCRIPTION)
    for path, route in DESCRIPTION["paths"].items():
        for method in {"get", "put", "post", "patch", "delete"}:
            response, text = api.send(method.upper(), "/api" + re.sub("{.*?}", "1", path))
            assert "no such route" not in text
            assert (response.status != 405) == (method in route), (method, path)
    with pytest.raises(Refused, match="404 there is no such route"):
        api.get("/elsewhere")


def test_a_change_is_served_when_it_is_answered(api, gateway, orders, spending):
    redis = gateway.redis.client()
    assert api.call("PUT", "/views/spending", {"script": spending})["claim"] == "redis 0 customer:*"
    assert redis.hgetall("customer:ada") == {"orders": "2", "spent": "83"}
    assert (
        gateway.cli("show", "spending").check() == spending == api.get("/views/spending")["script"]
    )
    with pytest.raises(Refused, match="409 view `spending` exists already"):
        api.call("PUT", "/views/spending", {"script": spending})
    api.call("PUT", "/views/spending", {"script": spending.replace("SUM", "MAX"), "replace": True})
    assert redis.hget("customer:ada", "spent") == "45"

    view = api.call("PATCH", "/views/spending", {"paused": True, "limits": {"max_records": 1}})
    assert (view["state"], view["limits"]) == ("paused", {"max_records": 1})
    with pytest.raises(Refused, match="503 view `spending` is paused"):
        api.get("/views/spending/records")
    api.call("PATCH", "/views/spending", {"paused": False})
    with pytest.raises(Refused, match="max_records"):
        api.get("/views/spending/records")
    api.call("PATCH", "/views/spending", {"mode": "live", "max_lag": "2s", "limits": {}})
    gateway.wait_until_live("spending")
    assert api.get("/views/spending")["live"]["records"] == 3

    reader = "IN-ENGINE: redis(prefix <- 'customer:'), OUT-ENGINE: redis(prefix <- 'n:'), "
    api.call("PUT", "/views/n", {"script": reader + "OUT._k <- IN._k, OUT._v <- IN._v.orders"})
    inputs = [(it["name"], it["sources"], it["views"]) for it in api.get("/views")]
    assert inputs == [("n", [], ["spending"]), ("spending", ["mongodb"], [])]
    with pytest.raises(Refused, match="409 view `spending` is read by `n`"):
        api.call("DELETE", "/views/spending")
    assert api.call("DELETE", "/views/spending", cascade=True) == {"dropped": ["n", "spending"]}
    assert (redis.exists("customer:ada"), api.get("/views")) == (0, [])


def test_a_change_since_a_view_was_opened_is_not_overwritten(api, gateway, orders, spending):
    def opened():
        view = api.get("/views/spending")
        return {"script": spending, "opened": {"sha256": view["sha256"], "mode": view["mode"]}}

    gateway.define("spending", spending)
    api.call("PUT", "/views/spending", opened())
    for method, change in [
        ("PUT", {"script": spending.replace("SUM", "MAX"), "replace": True}),
        ("PATCH", {"mode": "auto"}),
        ("DELETE", None),
    ]:
        stale = opened()
        api.call(method, "/views/spending", change)
        with pytest.raises(Refused, match="409 view `spending` has been changed or dropped"):
            api.call("PUT", "/views/spending", stale)


def test_a_view_is_not_blamed_for_another_in_its_pipeline(api, gateway, orders):
    for name, key in (("good", "IN._id"), ("bad", "1")):
        gateway.define(
            name, step(mongo("orders"), mongo(name), f"OUT._id <- {key}, OUT.n <- total")
        )
    with pytest.raises(OperationFailure, match="collision"):
        list(gateway.mongodb.client().shop.good.aggregate([{"$unionWith": "bad"}]))
    assert api.get("/views/good")["failure"] is None
    assert "collision" in api.get("/views/bad")["failure"]


def test_records_plans_and_traffic(api, gateway, orders, spending):
    gateway.define("spending", spending)
    page = api.get("/views/spending/records", key="customer:ada")
    assert ([it["_k"] for it in page["records"]], page["more"]) == (["customer:ada"], False)
    traffic = api.get("/views/spending")["traffic"]
    assert (traffic["requests"], traffic["records_returned"]) == (1, 1)
    assert traffic["records_read"] == gateway.metric("records_read_total", "spending") > 0
    assert [api.get("/views/spending/records", limit=n)["more"] for n in (2, 3)] == [True, False]
    explained = gateway.cli("explain", "spending", "--key", "customer:bo", "--json").check()
    assert api.get("/views/spending/plan", key="customer:bo") == json.loads(explained)
    assert api.get("/views/spending/plan", analyze=True)["analysis"]["returned"] == 3

    orders.drop()
    assert api.get("/views")[0]["warnings"] == []
    assert "has no collection shop.orders" in api.get("/views", check=True)[0]["warnings"][0]


def test_faulty_requests_get_their_cause(api, gateway, orders, spending):
    gateway.define("spending", spending)
    for cause, method, path, body, query in [
        ("400 `limit` must be", "GET", "/views/spending/records", None, {"limit": 10_001}),
        ("400 the filter, at byte", "GET", "/views/spending/records", None, {"filter": "{a:1}"}),
        ("400 .*unknown field `kye`", "GET", "/views/spending/records", None, {"kye": "a"}),
        ("404 there is no view `other`", "GET", "/views/other", None, {}),
        ("400 .*cannot name a view", "PUT", "/views/..%2Fx", {"script": spending}, {}),
        ("400 error: ", "PUT", "/views/x", {"script": "IN-ENGINE: mongo()"}, {}),
        ("422 .*unknown field `scirpt`", "PUT", "/views/x", {"scirpt": ""}, {}),
        ("400 `memory_mib`", "PATCH", "/views/spending", {"limits": {"memory_mib": 0}}, {}),
        ("400 .*`script_bytes`", "POST", "/check", {"script": " " * (2**20 + 1)}, {}),
    ]:
        with pytest.raises(Refused, match=cause):
            api.call(method, path, body, **query)
    assert list(gateway.views()) == ["spending"]


def test_a_broken_file_is_listed_and_a_failed_source_named(start_gateway, start_server, spending):
    server = start_server(Mongod)
    server.client().shop.orders.insert_one({"customer": "ada"})
    api = Api(start_gateway(sources={"shop": server}, listeners={"redis": None}))
    api.gateway.define("spending", spending)
    (api.gateway.catalog / "bad.notaql").write_text("IN-ENGINE")
    wait_until(lambda: len(api.get("/views")) == 2, "the broken file")
    assert (api.get("/views/bad")["state"], api.get("/views/bad")["script"]) == (
        "broken",
        "IN-ENGINE",
    )
    assert api.get("/sources") == [{"name": "shop", "kind": "MongoDB", "problem": None}]
    server.close_clients()
    server.kill()
    assert "source `shop` cannot be reached" in api.get("/sources")[0]["problem"]
    with pytest.raises(Refused, match="502 source `shop` cannot be reached"):
        api.get("/views/spending/records")


@pytest.mark.timeout(600)
def test_each_command_to_paste_reads_the_view(start_gateway, files, tmp_path):
    awkward = 'it\'s "$(touch x)" `é` *'
    (files / "things.jsonl").write_text(json.dumps({"key": awkward, "word": "marmalade"}))
    gateway = start_gateway(
        sources={"files": files}, listeners=dict.fromkeys(["mongodb", "redis", "hbase"])
    )
    outputs = {
        "documents": ("mongodb(db <- 'a', collection <- 'it\\'s \"x\"; `y`')", "_id"),
        "hashes": ("redis(database <- 2)", "_k"),
        "rows": ("hbase(table <- 'rows')", "_r"),
    }
    programs = [launcher(tmp_path), install.python(), install.curl(), install.mongosh()]
    programs += [install.program("redis-cli"), tmp_path / "notaql"]
    (tmp_path / "notaql").symlink_to(binary())
    path = os.pathsep.join([*(str(it.parent) for it in programs), os.environ["PATH"]])
    env = {"PATH": path, "no_proxy": HOST, "NODE_PATH": str(install.node_modules("drivers"))}
    for name, (engine, key) in outputs.items():
        script = f"IN-ENGINE: json(path <- 'things.jsonl'), OUT-ENGINE: {engine}, "
        gateway.define(name, script + f"OUT.{key} <- IN.key, OUT.word <- IN.word")
        commands = Api(gateway).get(f"/views/{name}/commands")
        assert len(commands) == 4
        for paste in commands:
            printed = run("sh", "-c", paste["command"], env=env, cwd=gateway.folder).check()
            assert ("bWFybWFsYWRl" if paste["client"] == "curl" else "marmalade") in printed, paste
    assert not (gateway.folder / "x").exists()


def test_a_job_writes_what_execute_would(api, gateway, mongod, orders, files):
    script, copy = (
        COPY.format("mongodb(db <- 'shop', collection <- 'copy')"),
        mongod.client().shop["copy"],
    )
    dry = api.finished(api.post("/jobs", script=script, dry_run=True))
    assert (dry["summary"]["outputs"][0]["created"], copy.count_documents({})) == (4, 0)
    assert api.finished(api.post("/jobs", script=script))["outcome"] == "done"
    assert list(copy.find()) == list(orders.find({}, ["total"]))
    api.finished(api.post("/jobs", script=script, into="csv(path <- 'out.csv')"))
    assert (files / "out.csv").read_text().splitlines()[:2] == ["_id,total", "1,45"]
    assert [job["id"] for job in api.get("/jobs")] == [1, 2, 3]
    assert api.get("/runs") == json.loads(gateway.cli("runs", "--json").check())
    assert len(api.get("/runs")["runs"]) == 2


def test_a_job_follows_until_it_is_stopped(api, redis_server, orders, spending):
    job, redis = (
        api.post("/jobs", script=spending, follow=True, max_lag="1s"),
        redis_server.client(),
    )
    wait_until(lambda: redis.hget("customer:bo", "orders") == "1", "the first pass")
    orders.insert_one({"customer": "bo", "total": 1})
    wait_until(lambda: redis.hget("customer:bo", "orders") == "2", "the change")
    assert "redis 0 customer:*" in api.get(f"/jobs/{job['id']}")["progress"][0]
    with pytest.raises(Refused, match="409 this script is running already"):
        api.post("/jobs", script=spending)
    api.call("DELETE", f"/jobs/{job['id']}")
    assert api.finished(job)["progress"] == []


def test_a_rejected_record_is_reported_to_the_caller_and_not_in_the_log(
    api, gateway, mongod, orders
):
    mongod.client().shop.create_collection("copy", validator={"total": {"$gt": 10}})
    job = api.finished(
        api.post("/jobs", script=COPY.format("mongodb(db <- 'shop', collection <- 'copy')"))
    )
    assert job["outcome"] == "rejections"
    assert job["messages"][0].startswith("rejected: key 2 of mongodb shop.copy")
    assert "rejected" not in gateway.log


def test_scripts_reach_only_the_configured_sources(api, gateway, orders, files, tmp_path):
    (tmp_path / "private.csv").write_text("word\nmarmalade\n")
    for path in [tmp_path / "private.csv", "../private.csv", "./../private.csv", "-", "/dev/stdin"]:
        engine = f"csv(path <- '{path}')"
        script = f"IN-ENGINE: {engine}, OUT-ENGINE: json(path <- 'out.json'), OUT.word <- IN.word"
        with pytest.raises(Refused):
            api.post("/sample", engine=engine)
        assert api.post("/preview", script=script)["outputs"] == []
        assert api.finished(api.post("/jobs", script=script))["outcome"] == "failed"
        assert api.finished(api.post("/jobs", script=COPY.format(engine)))["outcome"] == "failed"
    assert (list(files.iterdir()), (tmp_path / "private.csv").read_text()) == (
        [],
        "word\nmarmalade\n",
    )
