"""A client of the gateway's API. It checks every answer against the OpenAPI description."""

import json
import re
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

from jsonschema import Draft202012Validator

from testbed.gateway import ROOT
from testbed.process import HOST, PATIENCE_SECONDS, wait_until

DESCRIPTION = json.loads((ROOT / "src/http/api/openapi.json").read_text())


class Refused(Exception):
    def __init__(self, status, cause):
        super().__init__(f"{status} {cause}")
        self.status, self.cause = status, cause


class Api:
    def __init__(self, gateway, login=None, headers=None):
        self.gateway, self.headers = gateway, dict(headers or {})
        if login:
            secret = b64encode(f"{login.user}:{login.password}".encode()).decode()
            self.headers["Authorization"] = f"Basic {secret}"

    def send(self, method, path, body=None):
        """The response and its body, unchecked."""
        headers = {"Content-Type": "application/json", **self.headers}
        with closing(HTTPConnection(HOST, self.gateway.http.port, PATIENCE_SECONDS)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response, response.read().decode()

    def call(self, method, path, body=None, **query):
        """Gives the answer, or raises `Refused`."""
        query = {name: json.dumps(it) if it is True else it for name, it in query.items()}
        response, text = self.send(method, f"/api{path}?{urlencode(query)}", body)
        if response.status >= 400:
            raise Refused(response.status, json.loads(text)["error"])
        routes = DESCRIPTION["paths"].items()
        [route] = [it for name, it in routes if re.fullmatch(re.sub("{.*?}", "[^/]+", name), path)]
        operation = route[method.lower()]
        if body is not None:
            _validate(body, operation["requestBody"])
        if not text:
            assert "content" not in operation["responses"][str(response.status)]
            return None
        _validate(json.loads(text), operation["responses"][str(response.status)])
        return json.loads(text)

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def post(self, path, **body):
        return self.call("POST", path, body or None)

    def status(self, method, path, body=None):
        return self.send(method, f"/api{path}", body)[0].status

    def finished(self, job):
        path = f"/jobs/{job['id']}"
        wait_until(lambda: not self.get(path)["running"], "the job to end")
        return self.get(path)


def _validate(value, described):
    schema = described["content"]["application/json"]["schema"]
    Draft202012Validator({**schema, "components": DESCRIPTION["components"]}).validate(value)
