"""`define`, `drop`, `list` and `show`: claims, inputs and views that read views."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import free_port
from harness.catalog import collection, copy, keys, listing, refusal, script

USERS = collection("users")


@pytest.fixture(autouse=True)
def users(mongod):
    mongod.client().shop.users.insert_one({"_id": "a", "n": 1})


@pytest.fixture
def catalog(make_gateway):
    """The commands need no running gateway."""
    return make_gateway()


def test_define_stores_the_bytes_and_show_prints_them(catalog):
    text = "\ufeff# größe\r\n" + copy("users", "v").replace("\n", "\r\n")
    report = json.loads(catalog.cli("define", "v", "-", "--json", stdin=text).check())
    assert report == {
        "name": "v",
        "state": "ok",
        "claim": "mongodb shop.v",
        "mode": "virtual",
        "max_lag": "5s",
        "timestamp": None,
        "sha256": hashlib.sha256(text.encode()).hexdigest(),
        "reads": ["mongodb shop.users"],
        "limits": {},
        "problem": None,
        "warnings": [],
    }
    assert (catalog.catalog / "v.notaql").read_bytes() == text.encode()
    assert catalog.cli("show", "v").check() == text
    assert json.loads(catalog.cli("show", "v", "--json").check()) == {**report, "script": text}
    assert listing(catalog) == {"v": {**report, "live": None}}
    assert catalog.cli("list").check().splitlines() == [
        "NAME  STATE  SERVES          READS",
        "v     ok     mongodb shop.v  mongodb shop.users",
    ]


def test_a_name_is_replaced_only_on_request(catalog):
    catalog.define("v", copy("users", "v"))
    assert "--replace" in refusal(catalog, "v", copy("users", "w"))
    assert "case" in refusal(catalog, "V", copy("users", "w"))
    catalog.define("v", copy("users", "w"), replace=True)
    catalog.define("other", copy("users", "v"))
    assert listing(catalog)["v"]["claim"] == "mongodb shop.w"


@pytest.mark.parametrize("name", ["", "../v", "a/b", ".v", "a b", "a\nb", "v" * 129])
def test_a_name_must_fit_a_file(catalog, name):
    assert "cannot name a view" in refusal(catalog, name, copy("users", "v"))


@pytest.mark.parametrize("command", ["drop", "show"])
def test_an_unknown_view_gets_a_near_spelling(catalog, command):
    catalog.define("people", copy("users", "v"))
    result = catalog.cli(command, "peple")
    assert (result.code, result.stderr) == (
        1,
        "error: there is no view `peple`; did you mean `people`?\n",
    )


@pytest.mark.parametrize(
    ("reads", "cause"),
    [
        (collection("user"), "shop.user"),
        (collection("users", "mongdb"), "did you mean `mongodb`?"),
        (collection("users", "redis"), "is a Redis source"),
        ("csv(path <- 'absent.csv')", "absent.csv"),
    ],
)
def test_a_missing_input_is_named_with_file_and_line(catalog, tmp_path, reads, cause):
    file = tmp_path / "draft.notaql"
    file.write_text("# first\n" + script(reads, collection("v")))
    result = catalog.cli("define", "v", file)
    assert result.code == 1
    assert f"{file}:2:" in result.stderr
    assert cause in result.stderr
    assert list(catalog.catalog.iterdir()) == []


def test_the_source_may_be_left_out_only_if_there_is_one(make_gateway, mongod):
    catalog = make_gateway(sources={"east": mongod, "west": mongod})
    assert "`east`, `west`" in refusal(catalog, "v", copy("users", "v"))
    assert "no Redis source" in refusal(catalog, "v", script(keys("a:"), collection("v")))
    catalog.define("v", script(collection("users", "west"), collection("v")))


def test_define_names_a_source_that_is_down(make_gateway):
    catalog = make_gateway(sources={"cache": f"redis://:s3cret@127.0.0.1:{free_port()}"})
    message = refusal(catalog, "v", script(keys("a:"), collection("v")))
    assert "source `cache` cannot be reached" in message
    assert "s3cret" not in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (copy("users", "v").encode("utf-16"), "not UTF-8"),
        (copy("users", "v").encode("utf-16-le"), "not UTF-8"),
        (copy("users", "v", "'é'").encode("cp1252"), "not UTF-8 text (line 4)"),
        (b"#" * 20_000_000, "larger than the limit"),
        (copy("users", "v", "IN.n +").encode(), "<stdin>:"),
    ],
    ids=["utf-16", "utf-16 unmarked", "cp1252", "huge", "syntax"],
)
def test_a_file_that_is_no_script_is_refused(catalog, text, cause):
    assert cause in refusal(catalog, "v", text)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (collection("v"), collection("v")),
        (keys("a:"), keys("a:b:")),
        (keys("a:b:"), keys("a:")),
        (keys("a:"), keys("")),
    ],
)
def test_claims_may_not_overlap(catalog, first, second):
    catalog.define("zero", script(USERS, first))
    message = refusal(catalog, "next", script(USERS, second))
    assert "overlaps view `zero`" in message
    assert "<stdin>:2:" in message
    catalog.drop("zero")
    catalog.define("next", script(USERS, second))


def test_neighbouring_claims_do_not_overlap(catalog):
    for name, serves in enumerate([keys("a:"), keys("a;"), keys("a:", database=1), keys("b")]):
        catalog.define(str(name), script(USERS, serves))
    assert len(listing(catalog)) == 4


def test_a_claim_may_not_cover_physical_data(catalog, make_gateway, mongod, redis_server):
    mongod.client().shop.create_collection("taken")
    redis_server.client().set("taken:1", 1)
    no_upstream = make_gateway(listeners={"mongodb": None, "redis": None})
    for name, serves in {"m": collection("taken"), "r": keys("taken:")}.items():
        assert "holds physical data" in refusal(catalog, name, script(USERS, serves))
        no_upstream.define(name, script(USERS, serves))


def test_list_warns_of_data_that_appears_under_a_claim(gateway, redis_server):
    gateway.define("v", script(USERS, keys("v:")))
    redis_server.client().hset("v:a", "n", "physical")
    assert "holds physical data under redis 0 v:*" in gateway.cli("list").check()
    gateway.define("v", script(USERS, keys("v:"), "IN.n + 1"), replace=True)
    assert gateway.redis.client().hget("v:a", "n") == "2"


def test_list_warns_of_an_input_that_is_gone(catalog, mongod, files):
    (files / "rows.csv").write_text("_id,n\na,1\n")
    catalog.define("rows", script("csv(path <- 'rows.csv')", collection("rows")))
    catalog.define("v", copy("users", "v"))
    catalog.define("reader", copy("v", "w"))
    (files / "rows.csv").unlink()
    mongod.client().shop.users.rename("members")
    assert {name: view["warnings"] for name, view in listing(catalog).items()} == {
        "reader": [],
        "rows": ["source `files` has no file rows.csv"],
        "v": ["source `mongodb` has no collection shop.users"],
    }


def test_an_input_that_passes_over_a_view_gets_a_warning(catalog):
    catalog.define("base", script(USERS, keys("v:")))
    result = catalog.cli("define", "wide", "-", stdin=script(keys("v"), keys("vv:")))
    warning = "it reads physical keys alone from redis 0 v*, and none of view `base`"
    assert (result.code, result.stderr) == (0, f"warning: view `wide`: {warning}\n")
    catalog.define("wide", script(keys("v", "redis"), keys("vv:")), replace=True)
    assert listing(catalog)["wide"]["warnings"] == []


def test_a_new_view_does_not_divert_a_reader_of_physical_data(start_gateway):
    gateway = start_gateway(listeners={"mongodb": None})
    gateway.define("reader", copy("users", "v"))
    mirror = copy("users", "users", "IN.n + 1")
    message = refusal(gateway, "mirror", mirror)
    assert "view `reader` reads that data" in message
    assert "source <- 'mongodb'" in message
    gateway.define("reader", script(collection("users", "mongodb"), collection("v")), replace=True)
    gateway.define("mirror", mirror)
    shop = gateway.mongodb.client().shop
    assert (shop.v.find_one()["n"], shop.users.find_one()["n"]) == (1, 2)


def test_of_many_conflicting_defines_one_wins(catalog):
    def define(number):
        return catalog.cli("define", f"v{number}", "-", stdin=copy("users", "v"))

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(define, range(8)))
    assert sorted(result.code for result in results) == [0] + [1] * 7
    assert all("overlaps view" in result.stderr for result in results if result.code)
    assert len(list(catalog.catalog.glob("*.notaql"))) == 1


def test_define_respects_files_that_no_gateway_has_seen(catalog):
    (catalog.catalog / "zero.notaql").write_text(copy("users", "v"))
    assert "overlaps view `zero`" in refusal(catalog, "a", copy("users", "v"))
    catalog.define("a", copy("v", "w"))
    assert listing(catalog)["a"]["reads"] == ["view zero"]


@pytest.mark.parametrize(
    ("reads", "bound"),
    [
        (keys("v:"), "view base"),
        (keys("v:a"), "view base"),
        (keys("v:", "redis"), "view base"),
        (keys("v:", "spare"), "redis 0 v:*"),
        (keys("v"), "redis 0 v*"),
        (keys("v:", database=1), "redis 1 v:*"),
    ],
)
def test_which_inputs_read_a_view(make_gateway, mongod, redis_server, reads, bound):
    spare = {"spare": redis_server} if "source" in reads else {}
    catalog = make_gateway(sources={"mongodb": mongod, "redis": redis_server, **spare})
    catalog.define("base", script(USERS, keys("v:")))
    catalog.define("reader", script(reads, collection("w")))
    assert listing(catalog)["reader"]["reads"] == [bound]


def test_without_a_redis_source_an_input_reads_the_one_view_that_it_overlaps(make_gateway, mongod):
    catalog = make_gateway(sources={"mongodb": mongod})
    catalog.define("base", script(USERS, keys("v:")))
    catalog.define("reader", script(keys(""), collection("w")))
    assert listing(catalog)["reader"]["reads"] == ["view base"]
    assert "view `reader` reads" in refusal(catalog, "second", script(USERS, keys("u:")))
    catalog.drop("reader")
    catalog.define("second", script(USERS, keys("u:")))
    assert "several views" in refusal(catalog, "reader", script(keys(""), collection("w")))


def test_a_view_never_reads_itself(start_gateway):
    gateway = start_gateway(listeners={"mongodb": None})
    gateway.define("mirror", copy("users", "users", "IN.n + 1"))
    assert gateway.mongodb.client().shop.users.find_one() == {"_id": "a", "n": 2}


def test_cycles_are_refused(catalog):
    catalog.define("a", copy("users", "a"))
    catalog.define("b", copy("a", "b"))
    catalog.define("c", copy("b", "c"))
    assert "cycle" in refusal(catalog, "a", copy("c", "a"), "--replace")


def test_replacing_a_view_relinks_its_readers(gateway):
    gateway.define("a", copy("users", "a"))
    gateway.define("b", copy("a", "b"))
    gateway.define("c", copy("b", "c", "IN.n * 10"))
    gateway.define("a", copy("users", "a", "IN.n + 1"), replace=True)
    assert gateway.mongodb.client().shop.c.find_one() == {"_id": "a", "n": 20}
    assert "view `b` reads" in refusal(gateway, "a", copy("users", "moved"), "--replace")


def test_dropping_a_view_with_readers_takes_cascade(catalog):
    for name, reads in {"a": "users", "b": "a", "c": "b", "other": "users"}.items():
        catalog.define(name, copy(reads, name))
    result = catalog.cli("drop", "a")
    assert (result.code, len(listing(catalog))) == (1, 4)
    assert "read by `c`, `b`; pass --cascade" in result.stderr
    assert catalog.cli("drop", "a", "--cascade").check() == "dropped c\ndropped b\ndropped a\n"
    assert list(listing(catalog)) == ["other"]
