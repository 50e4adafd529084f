"""`init`, `query`, completions, and the first mistakes."""

import json
import re
from pathlib import Path

import pytest
from bson import ObjectId

from harness import Login, Mongod, Postgres, RedisServer, binary, free_port, run
from harness.api import Api
from testbed.gateway import ROOT, Gateway
from testbed.process import HOST


def notaql(folder, *arguments, env=None):
    return run(binary(), *arguments, cwd=folder, env=env)


def served(folder):
    """A gateway with the configuration that `init` wrote there, on free ports."""
    written = (folder / "notaql.toml").read_text()
    gateway = Gateway(folder, sources={}, listeners={})
    for port, endpoint in {27117: gateway.mongodb, 6479: gateway.redis, 8417: gateway.http}.items():
        written = written.replace(f'"{HOST}:{port}"', f'"{endpoint.address}"')
    gateway.config.write_text(written)
    return gateway


def test_init_leads_to_a_view_that_a_client_reads(tmp_path, mongod, redis_server, postgres, files):
    mongod.client().other.things.insert_one({"a": 1})
    mongod.client().shop.orders.insert_one({"_id": 1, "total": 45, "to": {"town": "Cork"}})
    redis_server.client().set("physical", "yes")
    urls = [f"{mongod.url}/shop", redis_server.url, postgres.url, "files"]
    printed = notaql(tmp_path, "init", *urls).check()
    assert "source `mongodb` has 2 collections" in printed
    assert "password" not in printed
    record = {"_id": 1, "total": 45, "town": "Cork"}
    assert json.loads(notaql(tmp_path, "query", "orders_view").check()) == record
    with served(tmp_path) as gateway:
        assert gateway.mongodb.client().shop.orders_view.find_one() == record
        assert gateway.redis.client().get("physical") == "yes"
        sources = {it["name"]: it["problem"] for it in Api(gateway).get("/sources")}
        assert sources == dict.fromkeys(["files", "mongodb", "postgres", "redis"])
        assert "WARN" not in gateway.log
    again = notaql(tmp_path, "init", mongod.url)
    assert (again.code, "notaql.toml exists already" in again.stderr) == (1, True)


def test_init_finds_a_name_that_is_free(tmp_path, mongod):
    for name in ("a", "a_view"):
        mongod.client().shop[name].insert_one({"_id": 1, "n": 1})
    assert "defined a_view_2" in notaql(tmp_path, "init", mongod.url).check()
    (tmp_path / "notaql.toml").unlink()
    assert "defined a_view_3" in notaql(tmp_path, "init", mongod.url).check()


def test_init_takes_a_file_and_a_configuration_elsewhere(tmp_path, files):
    (files / "Another.csv").write_text("a\n1\n")
    (files / "Price List.csv").write_text("sku;price\ncup;9,5\n")
    config = ["--config", "elsewhere/my.toml"]
    assert (
        "notaql serve --config elsewhere/my.toml"
        in notaql(tmp_path, "init", "files/Price List.csv", *config).check()
    )
    assert (
        notaql(tmp_path, "query", "price_list_view", *config).check()
        == '{"_id":"cup","price":9.5}\n'
    )


def test_init_drafts_from_the_database_that_a_url_names(tmp_path, mongod, redis_server):
    for db in ("first", "named"):
        mongod.client()[db].things.insert_one({"a": 1})
    for db in (0, 3):
        redis_server.client(db=db).set("things:1", "a")
    for at, (url, claim) in enumerate(
        [
            (f"mongodb://{mongod.address}/named", "mongodb named.things_view"),
            (f"redis://{redis_server.address}/3", "redis 3 things_view:*"),
        ]
    ):
        printed = notaql(tmp_path, "init", url, "--config", f"{at}/notaql.toml").check()
        assert f"defined things_view: {claim}" in printed


def test_init_tries_every_table_and_tells_why_reads_failed(tmp_path, files):
    for number in range(12):
        (files / f"bad{number}.json").write_text("{")
    result = notaql(tmp_path, "init", "files", "--config", "first/notaql.toml")
    assert re.search(r"no view was drafted: .*bad0\.json.*11 other reads failed", result.stderr)
    (files / "good.json").write_text('{"a": 1}')
    assert "defined good_view" in notaql(tmp_path, "init", "files").check()


def test_init_of_an_empty_server_drafts_nothing(tmp_path, redis_server):
    result = notaql(tmp_path, "init", redis_server.url)
    assert (result.code, "no view was drafted: no records" in result.stderr) == (0, True)
    assert notaql(tmp_path, "list", "--json").check() == "[]\n"


@pytest.mark.parametrize("kind", [Mongod, RedisServer, Postgres])
def test_a_password_that_is_wrong_and_then_right(kind, tmp_path, start_server):
    server = start_server(kind, login=Login("ann", "hunter2"))
    if kind is Postgres:
        server.client().execute("CREATE TABLE things AS SELECT 1 AS id, 'marmalade' AS word")
    elif kind is Mongod:
        server.client().shop.things.insert_one({"word": "marmalade"})
    else:
        server.client().hset("things:1", "word", "marmalade")
    remedy = "check the user and password in the source's URL"
    for url in [
        server.url.replace("hunter2", "hunter3"),
        server.url.replace("ann:hunter2@", "ann@" * (kind is Postgres)),
    ]:
        wrong = notaql(tmp_path, "init", url)
        assert (wrong.code, wrong.stderr.count("\n"), remedy in wrong.stderr) == (1, 1, True), (
            wrong.stderr
        )
        assert "hunter" not in wrong.stderr
    assert list(tmp_path.iterdir()) == []

    printed = notaql(tmp_path, "init", server.url).check()
    assert ("hunter2" in printed, "USER:PASSWORD@" in printed) == (False, True)
    assert (tmp_path / "notaql.toml").stat().st_mode & 0o777 == 0o600
    whose = "the gateway's [users]" if kind is Postgres else "the database itself"
    assert (
        f"Replace USER:PASSWORD with a login {'from' if kind is Postgres else 'of'} {whose}"
        in printed
    )
    admin = Login("admin", re.search(r"with the password (\w+)", printed)[1])
    with served(tmp_path) as gateway:
        assert Api(gateway).status("GET", "/views") == 401
        assert "marmalade" in str(Api(gateway, admin).get("/views/things_view/records"))
        assert "hunter2" not in str(Api(gateway, admin).get("/views/things_view/commands"))
        assert "WARN" not in gateway.log
        gateway.reload(gateway.config.read_text().replace("hunter2", "hunter3"))
        gateway.wait_for(lambda: remedy in gateway.log, "the warning")
        assert remedy in gateway.cli("query", "things_view").stderr
        assert "hunter" not in gateway.log


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://127.0.0.1:{}", "cannot be reached"),
        ("ann:hunter2@localhost", "must start with"),
        ("file:absent", "there is no file or folder `absent`"),
        ("./exports", "there is no file or folder `./exports`"),
    ],
)
def test_init_names_a_faulty_url_in_one_line(tmp_path, url, cause):
    result = notaql(tmp_path, "init", url.format(free_port()))
    assert (result.code, result.stderr.count("\n"), cause in result.stderr) == (1, 1, True), (
        result.stderr
    )
    assert "hunter2" not in result.stderr


def test_query_prints_what_a_client_reads(make_gateway, mongod):
    things = [{"_id": n, "n": n % 7} for n in range(3000)]
    mongod.client().shop.things.insert_many(things)
    gateway = make_gateway()
    script = "IN-ENGINE: mongodb(db <- 'shop', collection <- 'things'), "
    script += (
        "OUT-ENGINE: mongodb(db <- 'shop', collection <- 'v'), OUT._id <- IN._id, OUT.n <- IN.n"
    )
    gateway.define("v", script)

    def query(*options):
        return gateway.cli("query", "v", *options).check()

    assert (
        [json.loads(line) for line in query().splitlines()] == things == json.loads(query("--json"))
    )
    assert query("--key", "8") == '{"_id":8,"n":1}\n'
    assert json.loads(query("--filter", '{"n": 3}', "--limit", "2", "--json")) == [
        things[3],
        things[10],
    ]
    assert (query("--key", "none"), query("--limit", "0", "--json")) == ("", "[]\n")
    for key in (ObjectId("a" * 24), ObjectId("1" * 24), "b" * 24):
        mongod.client().shop.things.insert_one({"_id": key})
        assert str(key) in query("--key", str(key))
    piped = run(
        "bash", "-o", "pipefail", "-c", '"$0" query v | head -1', binary(), cwd=gateway.folder
    )
    assert (piped.check(), piped.stderr) == ('{"_id":0,"n":0}\n', "")
    gateway.cli("limit", "v", "--max-records", "2000").check()
    cut = gateway.cli("query", "v", "--json")
    assert (cut.code, "max_records" in cut.stderr, cut.stdout.endswith("]\n")) == (1, True, False)
    assert "did you mean `v`?" in gateway.cli("query", "V").stderr


def test_bash_completes_commands_and_options(tmp_path):
    script = """eval "$("$0" completions bash)"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
    _notaql notaql "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    for words, completed in [
        ("que", "query"),
        ("define --rep", "--replace"),
        ("define --mode l", "live"),
    ]:
        assert (
            run("bash", "-c", script, binary(), "notaql", *words.split()).check()
            == f"{completed}\n"
        )
    assert "Examples:\n  notaql query customers" in notaql(tmp_path, "query", "--help").check()


def test_the_archive_serves_a_database_outside_the_checkout(tmp_path, mongod):
    env = {"NOTAQL_BIN": str(binary()), "CARGO_TARGET_DIR": str(tmp_path)}
    archive = Path(run(ROOT / "scripts/release", env=env).check().strip())
    run("tar", "-xzf", archive, cwd=tmp_path).check()
    folder = tmp_path / archive.name.removesuffix(".tar.gz")
    assert {"LICENSE-MIT", "completions", "docs", "notaql.service"} < {
        it.name for it in folder.iterdir()
    }
    mongod.client().shop.orders.insert_one({"_id": 1, "total": 45})
    run(folder / "notaql", "init", mongod.url, cwd=folder).check()
    gateway = served(folder)
    gateway.command = lambda: [folder / "notaql", "serve"]
    with gateway:
        assert gateway.mongodb.client().shop.orders_view.find_one() == {"_id": 1, "total": 45}
        assert gateway.get("/console.js") == (200, (ROOT / "console/built/console.js").read_text())
