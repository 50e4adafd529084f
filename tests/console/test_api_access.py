"""Who may use the API, and from where."""

import os
import re
import signal

import pytest
from pymongo.errors import OperationFailure

from harness import Login, RedisServer, wait_until
from harness.api import DESCRIPTION, Api, Refused

OPERATIONS = [
    (method.upper(), re.sub("{.*?}", "spending", path), "admin" in operation["tags"])
    for path, route in DESCRIPTION["paths"].items()
    for method, operation in route.items()
    if method != "parameters"
]


def assert_closed(api):
    assert {api.status(method, path) for method, path, _ in OPERATIONS} == {401}
    assert {api.send("GET", path)[0].status for path in ("/", "/health/ready", "/metrics")} == {200}


def test_a_source_with_a_login_closes_it(start_gateway, start_server):
    server = start_server(RedisServer, login=Login("ann", "hunter2"))
    api = Api(start_gateway(sources={"cache": server}, listeners={}))
    assert_closed(api)
    with pytest.raises(Refused, match="the configuration has no users; add"):
        api.get("/views")


def test_an_upstream_that_gets_a_login_closes_it(start_gateway, start_server):
    server = start_server(RedisServer)
    api = Api(start_gateway(sources={"redis": server}))
    assert api.get("/gateway")["admin"]
    server.client().config_set("requirepass", "hunter2")
    wait_until(lambda: api.status("GET", "/views") == 401, "the API to close")
    os.kill(server.pid, signal.SIGKILL)
    assert_closed(api)
    api.gateway.restart()
    with pytest.raises(Refused, match=r"503 .* unknown whether it has a login"):
        api.get("/views")


@pytest.mark.parametrize("header", [{"Host": "192.0.2.1:8417"}, {"X-Forwarded-For": "192.0.2.1"}])
def test_a_request_that_came_from_elsewhere_needs_a_login(gateway, header):
    assert_closed(Api(gateway, headers=header))


def test_a_name_in_hosts_is_accepted_and_needs_a_login(start_gateway, users):
    gateway = start_gateway(extra='hosts = ["Console.example"]')
    named = {"Host": "console.example", "Origin": "https://console.example"}
    assert_closed(Api(gateway, headers=named))
    assert_closed(Api(gateway))
    gateway.reload(f"{gateway.config.read_text()}\n{users[0]}")
    assert Api(gateway, users[1], named).get("/gateway")["user"] == "ann"


def test_other_sites_are_refused(gateway, orders, spending):
    port = gateway.http.port
    for headers in [
        {"Host": f"rebound.example:{port}"},
        {"Host": f"localhost.example:{port}", "Origin": f"http://localhost.example:{port}"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        api = Api(gateway, headers=headers)
        assert {
            api.status(method, path, {"script": spending}) for method, path, _ in OPERATIONS
        } == {403}
        assert api.send("GET", "/health/ready")[0].status == 200
    as_a_form = Api(gateway, headers={"Content-Type": "text/plain"})
    assert as_a_form.status("POST", "/jobs", {"script": spending}) == 415
    own = Api(gateway, headers={"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"})
    assert (own.get("/views"), own.get("/jobs")) == ([], [])
    assert "frame-ancestors 'none'" in own.send("GET", "/")[0].headers["Content-Security-Policy"]


def test_roles(start_gateway, users, orders, spending):
    tables, admin, reader = users
    gateway = start_gateway(extra=tables)
    gateway.define("spending", spending)
    gateway.define("secret", spending.replace("customer:", "secret:"))
    assert_closed(Api(gateway))
    assert_closed(Api(gateway, Login("ann", "wrong")))
    admin, reader = Api(gateway, admin), Api(gateway, reader)
    assert [view["name"] for view in admin.get("/views")] == ["secret", "spending"]
    assert [view["name"] for view in reader.get("/views")] == ["spending"]
    assert len(reader.get("/views/spending/records")["records"]) == 3
    assert "shop" not in str(reader.get("/views/spending"))
    assert {
        reader.status("GET", f"/views/secret{part}") for part in ("", "/records", "/commands")
    } == {404}
    assert reader.status("GET", "/views?check=true") == 403
    for method, path, needs_admin in OPERATIONS:
        assert (reader.status(method, path) == 403) == needs_admin, (method, path)


def test_errors_tell_a_reader_nothing_of_the_views_beneath(start_gateway, users, orders):
    tables, admin, reader = users
    gateway = start_gateway(extra=tables)
    script = "IN-ENGINE: mongodb(db <- 'shop', collection <- '{}'), "
    script += "OUT-ENGINE: mongodb(db <- 'shop', collection <- '{}'), OUT._id <- {}, OUT.n <- {}"
    gateway.define("secret", script.format("orders", "secret", "IN.customer", "IN.total"))
    gateway.define("spending", script.format("secret", "spending", "1", "SUM(IN.n)"))
    admin, reader = Api(gateway, admin), Api(gateway, reader)

    def told(api):
        with pytest.raises(Refused) as refusal:
            api.get("/views/spending/records")
        assert api.get("/views/spending")["failure"] == refusal.value.cause
        return refusal.value.cause

    cause, withheld = 'view `secret`: collision at key "ada"', "view `spending` cannot be read now"
    assert told(admin).startswith(cause)
    assert told(reader) == f"{withheld}; an admin can see why"
    assert cause in gateway.cli("query", "spending").stderr
    with pytest.raises(OperationFailure, match="view `spending`: a view that it reads fails"):
        gateway.mongodb.client().shop.spending.find_one()
    for change in [{"limits": {"max_records": 1}}, {"paused": True}]:
        admin.call("PATCH", "/views/secret", change)
        assert ("`secret`" in told(admin), told(reader).startswith(withheld)) == (True, True)
    admin.call("PATCH", "/views/spending", {"paused": True})
    assert told(reader) == "view `spending` is paused"


def test_a_session_ends_with_a_logout_or_its_user(start_gateway, users):
    tables, admin, _ = users
    gateway = start_gateway(extra=tables)
    tokens = [Api(gateway, admin).post("/session")["token"] for _ in range(2)]
    first, second = (Api(gateway, headers={"Authorization": f"Bearer {it}"}) for it in tokens)
    assert first.status("POST", "/session") == 400
    first.call("DELETE", "/session")
    assert (first.status("GET", "/jobs"), second.status("GET", "/jobs")) == (401, 200)
    gateway.reload(gateway.config.read_text().replace("admin = true", "views = []"))
    assert second.status("GET", "/jobs") == 403
    gateway.reload(gateway.config.read_text().replace("users.ann", "users.anna"))
    assert second.status("GET", "/views") == 401
    assert not any(secret in gateway.log for secret in [*tokens, admin.password])
