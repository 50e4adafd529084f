"""The `notaql` binary, run as its users run it."""

import hashlib
import json
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from testbed.endpoints import Endpoint, MongoEndpoint, RedisEndpoint
from testbed.hbase import HBaseEndpoint
from testbed.process import HOST, PATIENCE_SECONDS, Result, Service, run

ROOT = Path(__file__).resolve().parent.parent

Source = Endpoint | Path | str
"""A server, a folder of files, or a URL."""


@cache
def binary() -> Path:
    """`$NOTAQL_BIN` if that is set, else a fresh build."""
    return Path(subprocess.check_output([ROOT / "scripts/build"], text=True).removesuffix("\n"))


class Gateway(Service):
    """`notaql serve`, with its configuration, catalog and log in `folder`.

    `listeners` maps each protocol to the name of its upstream source, or to None for a listener
    that serves views alone. HTTP is always on. `extra` is TOML for the end of the configuration.
    Leaving a `with` block raises if the gateway died or panicked.
    """

    def __init__(
        self,
        folder: Path,
        *,
        sources: Mapping[str, Source],
        listeners: Mapping[str, str | None],
        pushdown: bool = True,
        extra: str = "",
        env: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__("notaql", folder, env)
        self.options: Sequence[str] = ()
        self.mongodb = MongoEndpoint()
        self.redis = RedisEndpoint()
        self.hbase = HBaseEndpoint()
        self.http = Endpoint()
        self._endpoints = {
            "mongodb": self.mongodb,
            "redis": self.redis,
            "hbase": self.hbase,
            "http": self.http,
        }
        self.catalog = folder / "views"
        self.catalog.mkdir(exist_ok=True)

        lines = [f"pushdown = {json.dumps(pushdown)}", "[catalog]", 'path = "views"']
        for name, source in sources.items():
            lines += [f"[sources.{_quoted(name)}]", f"url = {_quoted(_url(source))}"]
        for protocol, upstream in {**listeners, "http": None}.items():
            lines += [f"[listen.{protocol}]", f'address = "{self._endpoints[protocol].address}"']
            if protocol == "hbase":
                others = ("zookeeper", "thrift", "rest")
                lines += [f'{name} = "{getattr(self.hbase, name).address}"' for name in others]
            if upstream is not None:
                lines.append(f"upstream = {_quoted(upstream)}")
        self.config = folder / "notaql.toml"
        self.config.write_text("\n".join([*lines, extra]), encoding="utf-8")

    def command(self) -> list[str | Path]:
        return [binary(), "serve", "--config", self.config, *self.options]

    def is_ready(self) -> bool:
        try:
            return self.get("/health/ready")[0] == 200
        except (OSError, HTTPException):
            return False

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of an HTTP GET."""
        with closing(HTTPConnection(HOST, self.http.port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def cli(self, *arguments: str | Path, stdin: str | bytes = b"") -> Result:
        """Runs `notaql ARGUMENTS` on this configuration, whether or not the gateway is up."""
        command = [binary(), *arguments, "--config", self.config]
        result = run(*command, stdin=stdin, cwd=self.folder, env=self.env)
        _check_no_panic(result.stderr)
        return result

    def views(self) -> dict[str, str]:
        """The views in service, each with the SHA-256 of its script."""
        return dict(json.loads(self.get("/health/ready")[1])["views"])

    def metrics(self) -> dict[str, float]:
        """Each sample of `/metrics`, by its name and labels."""
        lines = (line for line in self.get("/metrics")[1].splitlines() if line[0] != "#")
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def reload(self, config: str) -> str:
        """Saves a configuration, and gives the line that the log then has about it."""
        before = len(self.log)
        self.config.write_text(config, encoding="utf-8")

        def verdict() -> str:
            lines = self.log[before:].splitlines()
            return next((line for line in lines if "the configuration is" in line), "")

        self.wait_for(verdict, "a reload")
        return verdict()

    def define(self, name: str, script: str | bytes, replace: bool = False) -> None:
        """Defines a view and waits until it is served. To see a refusal, use `cli`."""
        self.cli("define", name, "-", *(["--replace"] if replace else []), stdin=script).check()
        self.wait_for_view(name, script)

    def define_live(self, name: str, script: str, *options: str) -> None:
        """Defines a live view, and waits until its copy answers."""
        self.cli("define", name, "-", "--mode", "live", *options, stdin=script).check()
        self.wait_until_live(name)

    def metric(self, name: str, view: str) -> float | None:
        """A view's `notaql_view_NAME`."""
        return self.metrics().get(f'notaql_view_{name}{{view="{view}"}}')

    def wait_until_live(self, name: str) -> None:
        self.wait_for(lambda: self.metric("live", name) == 1, f"view {name} to be live")

    def drop(self, name: str) -> None:
        self.cli("drop", name).check()
        self.wait_for_view(name, None)

    def wait_for_view(self, name: str, script: str | bytes | None) -> None:
        """Waits until a running gateway serves this script or, given None, lacks the view."""
        if isinstance(script, str):
            script = script.encode()
        version = None if script is None else hashlib.sha256(script).hexdigest()
        if self._process is not None:
            self.wait_for(lambda: self.views().get(name) == version, f"view {name} to change")

    def __exit__(self, failure: object = None, *details: object) -> None:
        try:
            # Ctrl-C reaches the gateway too, and that is no death to report.
            if failure is not KeyboardInterrupt:
                self.check_alive()
                for endpoint in self._endpoints.values():
                    endpoint.close_clients()
                self.check_alive()
        finally:
            super().__exit__(failure, *details)
        _check_no_panic(self.log)


def _check_no_panic(output: str) -> None:
    if "panicked at" in output:
        raise RuntimeError(f"notaql panicked:\n{output}")


def _url(source: Source) -> str:
    if isinstance(source, Endpoint):
        return source.url
    return f"file:{source}" if isinstance(source, Path) else source


def _quoted(text: str) -> str:
    # A JSON string is also a TOML string.
    return json.dumps(text, ensure_ascii=False)
