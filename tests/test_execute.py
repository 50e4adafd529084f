"""`notaql execute`: what it reads, what it writes, and what it leaves behind."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from harness import binary, documents_examined, run, wait_until
from harness.scripts import COPY, names_in, notaql, records, step
from testbed.gateway import ROOT

CSV = "csv(path <- 'in.csv')"
OUT = "json(path <- 'out.jsonl')"
PEOPLE = [{"name": "Ann", "age": 31}, {"name": "Bo", "age": 45}]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in.csv").write_text("name,age\nAnn,31\nBo,45\n")
    return tmp_path


def execute(folder, script, *arguments, stdin=b""):
    return notaql("execute", folder, script, *arguments, stdin=stdin)


def start(folder, script, **streams):
    (folder / "script.notaql").write_text(script)
    return subprocess.Popen([binary(), "execute", "script.notaql"], cwd=folder, **streams)


@pytest.mark.parametrize(
    "name", [script.parent.name for script in ROOT.glob("examples/scripts/*/script.notaql")]
)
def test_an_example_prints_what_it_should_and_earns_no_warning(name):
    example = ROOT / "examples/scripts" / name
    printed = run(binary(), "execute", "script.notaql", cwd=example).check()
    assert printed == (example / "expected.txt").read_text()
    checked = run(binary(), "check", "script.notaql", cwd=example)
    assert (checked.code, checked.stderr) == (0, "")


def test_files_need_no_configuration(folder):
    result = execute(folder, step(CSV, target=OUT))
    assert result.check() == ""
    assert records((folder / "out.jsonl").read_text()) == PEOPLE
    assert result.stderr.startswith("wrote 2 records to out.jsonl in ")
    assert len(result.stderr.splitlines()) == 1
    assert names_in(folder) == ["in.csv", "out.jsonl"]


def test_a_named_configuration_must_exist(folder):
    result = execute(folder, step(CSV), "--config", "other.toml")
    assert result.code == 1
    assert "there is no configuration other.toml" in result.stderr


def test_the_json_summary_stays_out_of_the_data(folder):
    summary = json.loads(execute(folder, step(CSV, target=OUT), "--json").check())
    written = {"path": "out.jsonl", "source": None, "records": 2, "complete": True}
    assert summary["outputs"] == [written]
    piped = execute(folder, step(CSV), "--json")
    assert records(piped.check()) == PEOPLE
    assert json.loads(piped.stderr)["outputs"] == [written | {"path": "-"}]


def test_every_step_reads_all_of_standard_input(folder):
    source = "csv(path <- '-')"
    script = step(source, "OUT.n <- SUM(IN.n)") + step(source, "OUT.n <- MAX(IN.n)")
    assert records(execute(folder, script, stdin="n\n1\n2\n").check()) == [{"n": 3}, {"n": 2}]


@pytest.mark.parametrize("command", ["execute", "check"])
def test_standard_input_holds_the_script_or_the_data(folder, command):
    assert "Ann" in run(binary(), command, "-", stdin=step(CSV), cwd=folder).check()
    both = run(binary(), command, "-", stdin=step("csv(path <- '-')"), cwd=folder)
    assert both.code == 1
    assert "cannot both come from standard input" in both.stderr


@pytest.mark.parametrize("pushdown", ["true", "false"])
def test_a_later_step_reads_an_earlier_steps_file(folder, pushdown):
    (folder / "notaql.toml").write_text(f"pushdown = {pushdown}")
    script = step(CSV, target=OUT) + step(OUT, "OUT.years <- SUM(IN.age)")
    assert records(execute(folder, script).check()) == [{"years": 76}]


def test_a_file_may_be_rewritten_in_place_twice(folder):
    execute(folder, 2 * step(CSV, f"{COPY}, OUT.age <- IN.age + 1", CSV)).check()
    assert (folder / "in.csv").read_text() == "name,age\nAnn,33\nBo,47\n"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (
            step(CSV, target=OUT) + step(CSV, target="json(path <- './out.jsonl')"),
            "replaces the file that an earlier step writes",
        ),
        (
            step(CSV, target="virtual(id <- 'old')")
            + step(CSV, "OUT.name <- IN.name", CSV)
            + step("virtual(id <- 'old')", target=OUT),
            "is replaced before the `virtual` output is read",
        ),
        (
            step(CSV, target=OUT) + step(CSV, target="mongodb(db <- 'a', collection <- 'b')"),
            "no MongoDB source is configured",
        ),
        (
            step(CSV, target=OUT) + step(CSV, "OUT._k <- IN.name, OUT._v <- 1", "redis(db <- 0)"),
            "no Redis source is configured",
        ),
        (step(CSV, target="json(path <- 'x', source <- 'nope')"), "unknown source `nope`"),
        (step("csv(path <- 'nope.csv')", target=OUT), "error: there is no file nope.csv"),
        (step(CSV, "OUT._id <- 1, OUT.name <- IN.name", OUT), "error: collision at key 1"),
    ],
    ids=["twice", "stale", "mongodb", "redis", "source", "file", "collision"],
)
def test_a_script_that_cannot_run_writes_nothing(folder, script, cause):
    result = execute(folder, script)
    assert result.code == 1
    assert cause in result.stderr
    assert names_in(folder) == ["in.csv"]


def test_a_late_fault_keeps_the_old_output(folder):
    (folder / "in.jsonl").write_text('{"a": 1}\n' * 5000 + '{"a": }\n')
    (folder / "out.jsonl").write_text("old")
    result = execute(folder, step("json(path <- 'in.jsonl')", target=OUT))
    assert result.code == 1
    assert "error: in.jsonl, line 5001" in result.stderr
    assert (folder / "out.jsonl").read_text() == "old"
    assert names_in(folder) == ["in.csv", "in.jsonl", "out.jsonl"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_the_old_output(folder, stop):
    (folder / "out.jsonl").write_text("old")
    script = step("csv(path <- '-')", target=OUT)
    with start(folder, script, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        # More than a pipe holds, so that the run is under way.
        process.stdin.write(b"name\n" * 100_000)
        assert len(names_in(folder)) == 3
        process.send_signal(stop)
        assert process.wait(30) == 1
        assert b"interrupted" in process.stderr.read()
    assert (folder / "out.jsonl").read_text() == "old"
    assert names_in(folder) == ["in.csv", "out.jsonl"]


def test_a_run_stops_when_its_reader_leaves(folder):
    (folder / "in.jsonl").write_text('{"a": 1}\n' * 200_000 + "never reached")
    script = step("json(path <- 'in.jsonl')")
    with start(folder, script, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b'{"a":1}\n'
        process.stdout.close()
        assert process.wait(30) == 0
        assert b"before its reader left" in process.stderr.read()


def test_a_terminal_shows_progress(folder, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 4096))
        return text in shown

    script = step("csv(path <- '-')", target=OUT)
    with start(folder, script, stdin=subprocess.PIPE, stderr=terminal) as process:
        wait_until(lambda: shows(b"0 records: json out.jsonl"), "progress")
        process.communicate(b"name\nAnn\n", timeout=30)
        wait_until(lambda: shows(b"wrote 1 record to out.jsonl"), "the summary")
    os.close(screen)
    os.close(terminal)


def test_beside_a_file_source_only_explicit_paths_are_your_own(folder):
    (folder / "notaql.toml").write_text('[sources.exports]\nurl = "file:data"')
    (folder / "data").mkdir()
    (folder / "data/in.csv").write_text("name\nCy\n")
    for path in ["./in.csv", folder / "in.csv"]:
        assert records(execute(folder, step(f"csv(path <- '{path}')")).check()) == PEOPLE
    result = execute(folder, step(CSV, target=OUT))
    assert "out.jsonl of source `exports`" in result.stderr
    assert records((folder / "data/out.jsonl").read_text()) == [{"name": "Cy"}]
    escape = execute(folder, step("csv(path <- '../in.csv', source <- 'exports')"))
    assert escape.code == 1
    assert "stay in the source's folder" in escape.stderr


@pytest.mark.parametrize(("pushdown", "read"), [(True, 1), (False, 50)])
def test_pushdown_is_as_configured(make_gateway, mongod, pushdown, read):
    mongod.client().shop.users.insert_many([{"_id": n, "age": n + 1} for n in range(50)])
    users = "mongodb(db <- 'shop', collection <- 'users')"
    script = step(users, "IN-FILTER: IN._id = 7, OUT.age <- IN.age")
    with documents_examined(mongod) as examined:
        result = make_gateway(pushdown=pushdown).cli("execute", "-", stdin=script)
    assert records(result.check()) == [{"age": 8}]
    assert examined.count == read


def test_redis_and_views_are_read_and_a_missing_collection_is_named(make_gateway, redis_server):
    redis_server.client().hset("user:1", "name", "Ann")
    gateway = make_gateway()
    users = "redis(database <- 0, prefix <- 'user:')"
    names = "mongodb(db <- 'shop', collection <- 'names')"
    missing = gateway.cli("execute", "-", stdin=step(names))
    assert missing.code == 1
    assert "has no collection shop.names" in missing.stderr
    gateway.define("names", step(users, "OUT._id <- IN._k, OUT.name <- IN.name", names))
    for source in [users, names]:
        result = gateway.cli("execute", "-", stdin=step(source, "OUT.name <- IN.name"))
        assert records(result.check()) == [{"name": "Ann"}]
