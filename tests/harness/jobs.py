"""Running `notaql execute` on a gateway's configuration."""

import json
import subprocess
from contextlib import contextmanager

from harness import binary, wait_until

COPY = "OUT.$(IN.*.name()) <- IN.@"


def mongo(name, source=None):
    named = "" if source is None else f", source <- '{source}'"
    return f"mongodb(db <- 'shop', collection <- '{name}'{named})"


def table(name):
    return f"postgres(table <- '{name}')"


def step(source, target, mappings):
    return f"IN-ENGINE: {source},\nOUT-ENGINE: {target},\n{mappings};\n"


def execute(gateway, script, *options):
    """The summary of the last output of a run that must succeed."""
    result = gateway.cli("execute", "-", "--json", *options, stdin=script)
    return json.loads(result.check())["outputs"][-1]


def counts(output):
    """Those of a summary that are not 0."""
    kinds = ("created", "changed", "unchanged", "deleted", "rejected")
    return {kind: output[kind] for kind in kinds if output[kind]}


def documents(collection):
    return sorted(collection.find(), key=lambda document: str(document["_id"]))


@contextmanager
def running(gateway, script, *options, env=None):
    """Yields the process. `errors()` gives what it has said so far."""
    (gateway.folder / "job.notaql").write_text(script)
    log = gateway.folder / "job.log"
    command = [binary(), "execute", "--config", gateway.config, "job.notaql", *options]
    with log.open("w") as errors:
        process = subprocess.Popen(command, cwd=gateway.folder, stderr=errors, env=env)
    process.errors = log.read_text
    try:
        yield process
    finally:
        process.kill()
        process.wait()
    assert "panicked" not in process.errors()


def eventually(read, expected):
    """Waits until `read()` gives what is expected, and else shows how it differs."""
    try:
        wait_until(lambda: read() == expected, "a change to arrive", seconds=20)
    except TimeoutError:
        raise AssertionError(f"{read()} is not {expected}") from None
