"""Runs the manual's sessions. `tests/README.md` says how to write one."""

import os
import re
import sys

import pytest

from harness import binary, run
from harness.catalog import listing
from testbed import install
from testbed.gateway import ROOT

BLOCK = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPERATIONS = ROOT / "docs/operations.md"


def name(page):
    return str(page.relative_to(ROOT))


def lines(text):
    return [line.rstrip() for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console run" in page.read_text()], ids=name
)
def test_a_session_prints_what_the_page_shows(
    page, make_gateway, cleanup, mongod, redis_server, tmp_path
):
    sources = {"mongodb": mongod, "redis": redis_server, "files": "file:data"}
    listeners = {"mongodb": "mongodb", "redis": "redis", "hbase": None}
    gateway = make_gateway(sources=sources, listeners=listeners)
    if "$ notaql init" in page.read_text():
        gateway.config.unlink()
    else:
        cleanup.enter_context(gateway)
    ports = {27017: mongod, 6379: redis_server}
    ports |= {27117: gateway.mongodb, 6479: gateway.redis, 8417: gateway.http}
    ports |= {9190: gateway.hbase.thrift, 8180: gateway.hbase.rest}
    usual_port = re.compile(rf"\b({'|'.join(map(str, ports))})\b")

    def with_own_ports(text):
        return usual_port.sub(lambda port: str(ports[int(port[0])].port), text)

    clients = {"mongosh": install.mongosh(), "redis-cli": install.program("redis-cli")}
    clients |= {"curl": install.curl(), "python": sys.executable}
    for program, path in {"notaql": binary(), **clients}.items():
        (tmp_path / program).write_text(f'#!/bin/sh\nexec "{path}" "$@"\n')
        (tmp_path / program).chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}

    for info, body in BLOCK.findall(page.read_text()):
        if saved := re.search(r"file=(\S+)", info):
            file = gateway.folder / saved[1]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(with_own_ports(body))
        if info != "console run":
            continue
        for step in re.split(r"(?m)^\$ ", body)[1:]:
            command, _, shown = step.partition("\n")
            if re.match("mongosh|redis-cli", command):
                assert usual_port.search(command), "a client must name its port"
            if command == "notaql serve":
                gateway.config.write_text(with_own_ports(gateway.config.read_text()))
                cleanup.enter_context(gateway)
                continue
            command = with_own_ports(command)
            result = run("sh", "-c", f"exec 2>&1; {command}", cwd=gateway.folder, env=env)
            assert lines(result.stdout) == lines(shown), command
            if not gateway.http.accepts():
                continue
            stored = {name: view["sha256"] for name, view in listing(gateway).items()}
            gateway.wait_for(lambda stored=stored: gateway.views() == stored, "the gateway")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


def test_each_limit_and_fault_names_tests_that_exist():
    tables = re.findall(r"(?m)^.*\| Test \|\n.*\n((?:\|.*\n)+)", OPERATIONS.read_text())
    cells = [row.split("|")[-2] for table in tables for row in table.splitlines()]
    sources = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    known = set(re.findall(r"(?m)^def test_(\w+)", sources))
    named = [re.findall(r"`(\w+)`", cell) for cell in cells]
    assert len(tables) == 4
    assert [tests for tests in named if not tests or not known.issuperset(tests)] == []
