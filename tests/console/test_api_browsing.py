"""Samples, drafts, previews and estimates."""

import json
import random
from statistics import mean, stdev

import pytest

from harness import documents_examined
from harness.api import Api, Refused
from harness.jobs import eventually, mongo, step

ORDERS = "mongodb(db <- 'shop', collection <- 'orders')"
ROWS = 12_000
TOTALS = """IN-ENGINE: {}, OUT-ENGINE: mongodb(db <- 'a', collection <- 'b'), OUT._id <- IN.team,
OUT.count <- COUNT(), OUT.sum <- SUM(IN.n), OUT.mean <- AVG(IN.n),
OUT.ratio <- round(SUM(IN.n) / COUNT(), 3), OUT.most <- MAX(IN.n)"""
TO_DOCUMENTS = "IN-ENGINE: {}, OUT-ENGINE: mongodb(db <- 'a', collection <- 'b'), "


def preview(api, script):
    checked = api.post("/preview", script=script)
    assert checked["errors"] == [], script
    return checked["outputs"][0]


def drafted(api, engine, listener="mongodb"):
    return preview(api, api.post("/draft", engine=engine, listener=listener)["script"])


def test_attributes_have_their_types_and_counts(api, orders):
    sample = api.post("/sample", engine=ORDERS)
    assert (sample["extent"], sample["records"]) == ({"kind": "whole"}, list(orders.find()))
    assert [(it["expression"], it["records"], it["types"]) for it in sample["attributes"]] == [
        ("IN._id", 4, {"integer": 4}),
        ("IN.customer", 4, {"string": 4}),
        ("IN.total", 4, {"double": 1, "integer": 3}),
        ("IN.items", 4, {"array": 4}),
        ("IN.items[*]", 2, {"object": 3}),
        ("IN.items[*].sku", 2, {"string": 3}),
        ("IN.gift", 2, {"boolean": 1, "null": 1}),
    ]


@pytest.mark.timeout(600)
def test_each_kind_of_table_is_found_and_drafted_for_each_listener(
    start_gateway, mongod, redis_server, postgres, hbase, files
):
    record = {"it's `a`\\": "one", "a.b": "two", "line\nbreak": "three", "_v": "four"}
    mongod.client()["it's"]["a \\ 'b'"].insert_one({"_id": 1, **record})
    redis_server.client(db=3).hset("it's*:1", mapping=record)
    columns = ", ".join(f"'{value}' AS \"{name}\"" for name, value in record.items())
    postgres.client().execute(f'CREATE TABLE "It\'s.""a""" AS SELECT {columns}')
    hbase.client().create_table("browsed", {"f": {}})
    hbase.client().table("browsed").put("1", {f"f:{name}": it for name, it in record.items()})
    (files / "below").mkdir()
    (files / "below/It's.JSONL").write_text(json.dumps(record))
    sources = {"m": mongod, "r": redis_server, "p": postgres, "h": hbase, "f": files}
    api = Api(start_gateway(sources=sources, listeners={}))
    expected = ["mongodb it's.a \\ 'b'", "redis 3 it's*:*", 'postgres public."It\'s.""a"""']
    expected += ["hbase browsed", "json below/It's.JSONL"]
    for source, location in zip(sources, expected, strict=True):
        [engine] = [
            it["engine"]
            for it in api.get(f"/sources/{source}/tables")
            if it["location"] == location
        ]
        for listener in ("mongodb", "redis", "hbase"):
            draft = api.post("/draft", engine=engine, listener=listener)
            api.call("PUT", "/views/draft", {"script": draft["script"], "replace": True})
            [served] = api.get("/views/draft/records")["records"]
            assert all(value in json.dumps(served) for value in record.values()), draft["script"]
            api.call("DELETE", "/views/draft")


def test_a_draft_has_the_picked_attributes(api, orders):
    picked = [["total"], ["items", None, "sku"]]
    script = api.post("/draft", engine=ORDERS, listener="mongodb", attributes=picked)["script"]
    [output] = api.post("/preview", script=script)["outputs"]
    assert {"_id": 2, "total": 8.5, "sku": ["cup", "tea"]} in output["records"]
    assert (output["output"], output["note"]) == ("mongodb shop.orders_view", None)


def test_a_preview_of_a_small_source_is_the_view(api, gateway, mongod, orders, spending):
    with documents_examined(mongod) as examined:
        [error] = api.post("/check", script=spending.replace("SUM(", "SUMM("))["errors"]
        assert api.post("/check", script=spending)["errors"] == []
    assert (examined.count, error["line"], error["end_column"] - error["column"]) == (0, 3, 4)
    [warning] = api.post("/preview", script=spending.replace("total", "totl"))["warnings"]
    assert warning["hint"] == "did you mean `total`?"
    [output] = api.post("/preview", script=spending, view="spending", key="customer:bo")["outputs"]
    gateway.define("spending", spending)
    served = api.get("/views/spending/records")["records"]
    assert sorted(output["records"], key=str) == sorted(served, key=str)
    assert output["margins"] is None
    assert output["plan"] == api.get("/views/spending/plan", key="customer:bo")["plan"]


def test_a_view_that_is_edited_does_not_read_itself(start_gateway, mongod, orders):
    api = Api(start_gateway(sources={"shop": mongod}, listeners={"mongodb": None}))
    script = (
        f"IN-ENGINE: {ORDERS}, OUT-ENGINE: {ORDERS}, OUT._id <- IN._id, OUT.total <- IN.total * 2"
    )
    api.gateway.define("doubled", script)
    assert {"_id": 1, "total": 90} in api.post("/preview", script=script, view="doubled")[
        "outputs"
    ][0]["records"]


@pytest.fixture(scope="module")
def rows():
    """They are sorted, so that the first ones say nothing of the rest."""
    rng = random.Random(0)
    return sorted(("abc"[rng.randrange(5) // 2], rng.randrange(100)) for _ in range(ROWS))


@pytest.fixture
def large(rows, files):
    lines = (f"{id},{team},{n}\n" for id, (team, n) in enumerate(rows))
    (files / "large.csv").write_text("id,team,n\n" + "".join(lines))
    return "csv(path <- 'large.csv')"


def test_estimates_hold_the_truth_within_their_margins(
    start_gateway, mongod, postgres, files, rows, large
):
    mongod.client().shop.large.insert_many({"team": team, "n": n} for team, n in rows)
    sql = postgres.client()
    sql.execute("CREATE TABLE large (team text, n int)")
    sql.cursor().executemany("INSERT INTO large VALUES (%s, %s)", rows)
    api = Api(start_gateway(sources={"m": mongod, "p": postgres, "f": files}, listeners={}))
    for engine in [
        large,
        "mongodb(db <- 'shop', collection <- 'large')",
        "postgres(table <- 'large')",
    ]:
        [output] = api.post("/preview", script=TOTALS.format(engine))["outputs"]
        assert "random records of the 12,000" in output["note"]
        assert len(output["records"]) == 3
        for record, margins in zip(output["records"], output["margins"], strict=True):
            own = [n for team, n in rows if team == record["_id"]]
            truth = {"count": len(own), "sum": sum(own), "mean": mean(own), "ratio": mean(own)}
            assert margins.keys() == {f"/{name}" for name in truth}
            # The stores draw without a seed, so these bounds leave room for one run in a million.
            for name, value in truth.items():
                assert abs(record[name] - value) < 5 * margins[f"/{name}"] < value * 0.7, name
            textbook = 1.96 * stdev(own) * ((ROWS / 5000 - 1) / len(own)) ** 0.5
            assert 0.25 < margins["/mean"] / textbook < 2.5


def test_what_cannot_be_estimated_is_not(api, large):
    twice = f"IN-ENGINE: {large}, OUT-ENGINE: virtual(id <- 'v'), "
    twice += "OUT._id <- IN.n, OUT.team <- 'a', OUT.n <- COUNT();\n"
    paired = f'join(left <- {large}, right <- {large}, joinPredicate <- "IN.left.id = IN.right.id")'
    for script in [
        twice + TOTALS.format("virtual(id <- 'v')"),
        TOTALS.replace("IN.", "IN.left.").format(paired),
    ]:
        [output] = api.post("/preview", script=script)["outputs"]
        assert (output["margins"], output["note"].endswith("are incomplete.")) == (None, True)
        assert all({"/count", "/sum", "/most"} < set(own) for own in output["of_sample"])
    passed_on = (
        twice + TO_DOCUMENTS.format("virtual(id <- 'v')") + "OUT.n <- IN.n, OUT.of <- IN._id"
    )
    assert preview(api, passed_on)["of_sample"][0] == ["/n"]


def test_aggregates_within_one_record_are_not_scaled(api, gateway, mongod, large):
    mongod.client().shop.orders.insert_many({"_id": n, "tags": ["a", "b"]} for n in range(6000))
    count, documents = "OUT.n <- COUNT(IN.tags[*])", TO_DOCUMENTS.format(ORDERS)
    renamed = f"IN-ENGINE: {ORDERS}, OUT-ENGINE: virtual(id <- 'v'), OUT._id <- IN._id, {count};"
    for script in [
        f"{documents} OUT._id <- IN._id, {count}",
        f"{documents} OUT-FILTER: OUT.n = 2, OUT._id.of <- _id, OUT._id.tag <- tags[*], {count}",
        f"{documents} OUT.of <- IN._id, {count}",
        f"IN-ENGINE: {ORDERS}, OUT-ENGINE: redis(), OUT._k <- 'o:' + IN._id, {count}",
        renamed
        + TO_DOCUMENTS.format("virtual(id <- 'v')")
        + "OUT._id <- IN._id, OUT.n <- SUM(IN.n)",
    ]:
        output = preview(api, script)
        assert {it.get("_v", it)["n"] for it in output["records"]} == {2}, script
        assert (output["margins"], output["of_sample"]) == (None, None), script
        assert output["note"].endswith("in mongodb shop.orders."), script
    checked = gateway.cli("check", "-", stdin=f"{documents} OUT._id <- IN._id, {count}").check()
    assert "records of each input):" in checked

    [total] = preview(api, renamed + TO_DOCUMENTS.format("virtual(id <- 'v')") + "OUT.n <- SUM(n)")[
        "records"
    ]
    assert total == {"n": 12_000}
    pivot = f"{documents} OUT._id <- 1, OUT.all <- COUNT(), OUT.of.$(_id) <- COUNT(tags[*])"
    output = preview(api, pivot)
    assert set(output["records"][0]["of"].values()) == {2}
    assert output["margins"] == [{"/all": pytest.approx(0, abs=1e-6)}]
    # A file does not say that `id` is unique.
    output = preview(api, TOTALS.format(large).replace("IN.team", "IN.id"))
    assert ({it["count"] for it in output["records"]}, output["margins"]) == ({1}, None)
    assert "/count" in output["of_sample"][0]


def test_each_value_that_rests_on_the_sample_is_marked(api, large):
    mappings = """OUT.team <- IN.team, OUT.both <- OBJECT(sum <- SUM(n), most <- MAX(n), one <- 1),
    OUT.mixed <- SUM(n) / MAX(n), OUT.text <- 'sum ' + SUM(n), OUT.teams <- SET(team)"""
    output = preview(api, TO_DOCUMENTS.format(large) + mappings)
    assert output["of_sample"] == [["/both/most", "/teams"]] * 3
    for record, margins in zip(output["records"], output["margins"], strict=True):
        assert 0 < margins.pop("/both/sum") < record["both"]["sum"] / 5
        assert margins == {"/mixed": None, "/text": None}
    assert len({record["both"]["sum"] for record in output["records"]}) == 3
    for kind, values in [
        ("json", "OUT.a <- 1, OUT.$(team) <- SUM(n)"),
        ("zset", "OUT.a <- SUM(n)"),
    ]:
        script = f"IN-ENGINE: {large}, OUT-ENGINE: redis(type <- '{kind}'), OUT._k <- 't:' + team, "
        assert preview(api, script + values)["margins"] == [{"/_v": None}] * 3


def test_a_concatenated_key_does_not_tell_its_record(start_gateway, postgres):
    postgres.client().execute("""
        CREATE TABLE t AS SELECT a, b FROM generate_series(1, 90) a, generate_series(1, 90) b;
        ALTER TABLE t ADD PRIMARY KEY (a, b)""")
    api = Api(start_gateway(sources={"p": postgres}, listeners={}))
    script = (
        TO_DOCUMENTS.format("postgres(table <- 't')") + "OUT._id <- '' + a + b, OUT.n <- COUNT()"
    )
    output = preview(api, script)
    marks = [it[0] for it in (output["margins"], output["of_sample"]) if it]
    assert any("/n" in it for it in marks)


def test_a_computed_name_is_marked_by_the_mapping_that_can_give_it(api, large):
    pivot = "OUT._id <- 1, OUT.$('n' + team) <- COUNT(), OUT.$('z' + team) <- MIN(n)"
    output = preview(api, TO_DOCUMENTS.format(large) + pivot)
    [margins], [of_sample] = output["margins"], output["of_sample"]
    assert ([it[:2] for it in margins], [it[:2] for it in of_sample]) == (["/n"] * 3, ["/z"] * 3)
    assert all(margins.values())


def test_a_drafts_key_merges_no_records(start_gateway, postgres, files, large):
    sql = postgres.client()
    sql.execute("CREATE TABLE pairs (a text, b text, PRIMARY KEY (a, b))")
    sql.execute("INSERT INTO pairs VALUES ('x:y', 'z'), ('x', 'y:z')")
    (files / "small.csv").write_text("name,id\nada,1\nbo,2\n")
    api = Api(start_gateway(sources={"p": postgres, "f": files}, listeners={}))
    pairs = "postgres(table <- 'pairs')"
    assert {"a": "x", "b": "y:z"} in [it["_id"] for it in drafted(api, pairs)["records"]]
    assert [len(drafted(api, pairs, it)["records"]) for it in ("redis", "hbase")] == [2, 2]
    assert drafted(api, "csv(path <- 'small.csv')")["records"][0] == {"_id": 1, "name": "ada"}
    output = drafted(api, large)
    assert list(output["records"][0]) == ["id", "team", "n"]
    assert "incomplete" not in output["note"]


def test_a_draft_says_what_it_leaves_out_and_has_a_free_name(api, gateway, files):
    (files / "empty.json").write_text('{"a": {}}')
    assert drafted(api, "json(path <- 'empty.json')")["records"] == [{"a": {}}]
    records = [{"to": "Cork", "a": {"b": 1}}, {"to": {"town": "Delft"}, "a": None}]
    (files / "Größen.json").write_text(json.dumps(records))
    engine = "json(path <- 'Größen.json')"
    assert drafted(api, engine)["records"] == [{"to": "Cork", "b": 1}, {"to": {"town": "Delft"}}]
    first = api.post("/draft", engine=engine, listener="mongodb")
    gateway.define("other", first["script"])
    second = api.post("/draft", engine=engine, listener="mongodb")
    assert (first["name"], second["name"]) == ("größen_view", "größen_view_2")
    api.call("PUT", "/views/second", {"script": second["script"]})
    (files / "wide.json").write_text(json.dumps({f"a{n}": n for n in range(25)}))
    wide = api.post("/draft", engine="json(path <- 'wide.json')", listener="mongodb")
    assert "# These are the first 20 of 25 attributes." in wide["script"]


def test_a_view_to_be_has_the_faults_of_its_claim(api, gateway, orders, spending):
    def errors(route, script, **options):
        found = api.post(route, script=script, as_view=True, **options)["errors"]
        return " ".join(it["message"] for it in found)

    gateway.define("spending", spending)
    for route in ("/check", "/preview"):
        assert "overlaps view `spending`" in errors(route, spending)
        assert errors(route, spending, view="spending") == ""
    to_file = f"IN-ENGINE: {ORDERS}, OUT-ENGINE: json(path <- 'a.json'), OUT.a <- 1"
    assert "no client can read" in errors("/check", to_file)
    assert api.post("/check", script=to_file)["errors"] == []
    in_place = f"IN-ENGINE: {ORDERS}, OUT-ENGINE: {ORDERS}, OUT.a <- 1"
    assert "holds physical data under mongodb shop.orders" in errors("/preview", in_place)


def test_a_cycle_shows_before_the_view_is_saved(api, gateway, orders):
    def copy(source, target):
        return step(mongo(source), mongo(target), "OUT._id <- IN._id")

    for source, name in [("orders", "a"), ("a", "b"), ("b", "c")]:
        gateway.define(name, copy(source, name))
    gateway.cli("pause", "b").check()
    eventually(lambda: api.get("/views/b")["state"], "paused")
    [error] = api.post("/check", script=copy("c", "a"), view="a", as_view=True)["errors"]
    assert error["message"] == "views may not form a cycle: `c` depends on `a`"
    refused = gateway.cli("define", "a", "-", "--replace", stdin=copy("c", "a"))
    assert error["message"] in refused.stderr
    assert api.post("/check", script=copy("a", "c"), view="c", as_view=True)["errors"] == []


def test_previews_obey_the_limits_of_views(start_gateway, mongod, large):
    mongod.client().shop.orders.insert_many({"team": "a", "n": n} for n in range(500))
    api = Api(start_gateway(extra="[limits]\nmax_records = 100"))
    with documents_examined(mongod) as examined:
        [output] = api.post("/preview", script=TOTALS.format(ORDERS))["outputs"]
    assert examined.count <= 100
    assert (output["margins"], "the first 99 records" in output["note"]) == (None, True)
    api.gateway.reload(
        api.gateway.config.read_text().replace("max_records = 100", "deadline_ms = 1")
    )
    with pytest.raises(Refused, match=r"504 .*`deadline_ms`"):
        api.post("/preview", script=TOTALS.format(large))
