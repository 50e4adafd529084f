"""Real clients on listeners that have TLS."""

import os
import shutil
import ssl

import pymongo
import pytest
import redis
from pymongo.errors import ServerSelectionTimeoutError

from harness import resp, run, wait_until
from testbed import install
from testbed.process import HOST

SERVER = 'certificate = "server.crt"\nkey = "server.key"'
PRICES = """
IN-ENGINE: csv(path <- 'prices.csv'), OUT-ENGINE: redis(database <- 0),
OUT._k <- 'price:' + IN.sku, OUT._v <- IN.price
"""


@pytest.fixture
def with_tls(make_gateway, pki):
    def make(settings):
        tables = (f"[listen.{protocol}.tls]\n{settings}\n" for protocol in ("mongodb", "redis"))
        gateway = make_gateway(extra="".join(tables))
        shutil.copytree(pki.folder, gateway.folder, dirs_exist_ok=True)
        return gateway

    return make


def admitted(gateway, ca=None, identity=None, host=HOST):
    """Whether pymongo and redis-py get an answer. Without `ca` they use no TLS."""
    for_mongodb = {"tlsCAFile": str(ca)} if ca else {}
    for_redis = {"ssl": True, "ssl_ca_certs": str(ca)} if ca else {}
    if identity:
        for_mongodb["tlsCertificateKeyFile"] = str(identity.both)
        for_redis["ssl_certfile"] = str(identity.both)
    answers = []
    port, options = gateway.mongodb.port, {"serverSelectionTimeoutMS": 1500, **for_mongodb}
    with pymongo.MongoClient(host, port, **options) as client:
        try:
            answers.append(client.admin.command("ping")["ok"] == 1)
        except ServerSelectionTimeoutError:
            answers.append(False)
    with redis.Redis(host, gateway.redis.port, retry=None, **for_redis) as client:
        try:
            answers.append(client.ping())
        except (redis.ConnectionError, redis.InvalidResponse):
            answers.append(False)
    return answers


def test_clients_read_real_data_and_views(with_tls, pki, files):
    (files / "prices.csv").write_text("sku,price\ncup,9\n")
    large = os.urandom(8_000_000)
    with with_tls('certificate = "server.pem"') as gateway:
        gateway.define("prices", PRICES)
        things = gateway.mongodb.client(tlsCAFile=str(pki.ca)).shop.things
        things.insert_one({"_id": 1, "data": large})
        assert things.find_one()["data"] == large
        with redis.Redis(HOST, gateway.redis.port, ssl=True, ssl_ca_certs=str(pki.ca)) as client:
            pipeline = client.pipeline(transaction=False).set("a", large).get("a").get("price:cup")
            assert pipeline.set("b", large).get("b").execute() == [True, large, b"9", True, large]

        url = f"{gateway.mongodb.url}/shop?tls=true&tlsCAFile={pki.ca}"
        count = run(install.mongosh(), url, "--quiet", "--eval", "db.things.countDocuments()")
        assert count.check() == "1\n"
        cli = gateway.redis.cli("--tls", "--cacert", str(pki.ca), "GET", "price:cup")
        assert cli.check() == "9\n"


def test_only_a_client_that_speaks_tls_and_trusts_the_certificate_connects(with_tls, pki):
    with with_tls(SERVER) as gateway:
        # These never start their handshakes, and hold nobody up.
        gateway.mongodb.connect(), gateway.redis.connect()
        assert admitted(gateway) == [False, False]
        assert admitted(gateway, pki.other) == [False, False]
        assert admitted(gateway, pki.ca, host="localhost") == [False, False]
        assert admitted(gateway, pki.ca) == [True, True]


def test_client_ca_demands_a_certificate_that_it_signed(with_tls, pki):
    with with_tls(f'{SERVER}\nclient_ca = "ca.crt"') as gateway:
        assert admitted(gateway, pki.ca) == [False, False]
        assert admitted(gateway, pki.ca, pki.stranger) == [False, False]
        assert admitted(gateway, pki.ca, pki.client) == [True, True]


def test_the_last_commands_of_a_client_that_closes_without_farewell_are_run(
    with_tls, pki, redis_server
):
    context = ssl.create_default_context(cafile=pki.ca)
    # The tickets of TLS 1.3 would lie unread, and turn the close into a reset.
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with with_tls(SERVER) as gateway:
        for n in range(20):
            with context.wrap_socket(gateway.redis.connect(), server_hostname=HOST) as connection:
                connection.sendall(resp("SET", f"k{n}", "v"))
        wait_until(lambda: redis_server.client().dbsize() == 20, "every write", 10)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('key = "server.key"', "[listen.mongodb.tls] needs a `certificate`"),
        ('certificate = "s3cret"', "the file of `certificate` cannot be read"),
        ('certificate = "server.crt"', "`certificate` holds no unencrypted private key"),
        ('certificate = "server.crt"\nkey = "named.key"', "no pair"),
        (f'{SERVER}\nclient_ca = "ca.key"', "the file of `client_ca` holds no certificate"),
    ],
)
def test_faulty_files_stop_the_start(with_tls, settings, cause):
    refusal = with_tls(settings).cli("serve")
    assert (refusal.code, cause in refusal.stderr) == (1, True), refusal.stderr
    assert "s3cret" not in refusal.stderr


def test_the_api_speaks_tls(make_gateway, pki, cleanup):
    gateway = make_gateway(extra=f"[listen.http.tls]\n{SERVER}")
    shutil.copytree(pki.folder, gateway.folder, dirs_exist_ok=True)
    gateway.is_ready = lambda: "the console is at https://" in gateway.log
    cleanup.enter_context(gateway)
    curl = [install.curl(), "--silent", "--noproxy", HOST, "--cacert", pki.ca]
    url = f"{gateway.http.address}/api/views"
    wait_until(lambda: run(*curl, f"https://{url}").stdout == "[]", "the API")
    assert run(*curl, f"http://{url}").code != 0
