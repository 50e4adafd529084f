"""Sources and upstreams over TLS. Relative paths in the URLs start at the configuration."""

import os
import shutil
from types import SimpleNamespace

import pytest
import redis
from pymongo.errors import PyMongoError

from harness import Login, RedisServer, wait_until
from harness.jobs import documents, eventually, mongo, step, table
from harness.mongodb import copying_view, until_lean
from testbed.clusters import RedisCluster, Sentinel
from testbed.process import HOST
from testbed.tls import TlsMongod, TlsPostgres, open_tls_port

MONGODB_CLIENT = "tlsCertificateKeyFile=by_certificate.pem"
REDIS_CLIENT = "ssl_certfile=by_certificate.crt&ssl_keyfile=by_certificate.key"
POSTGRES_CLIENT = "sslcert=by_certificate.crt&sslkey=by_certificate.key"
MONGODB = f"tlsCAFile=ca.crt&{MONGODB_CLIENT}"
REDIS = f"ssl_ca_certs=ca.crt&{REDIS_CLIENT}"
PATIENT = "serverSelectionTimeoutMS=20000"
UNVERIFIED = "source `stock` accepts anyone's certificate"
WRONG_NAME = 'not valid for name "localhost"'


@pytest.fixture(scope="module")
def servers(pki, tmp_path_factory):
    """Each holds one thing, `tea`. `hosts` fills the gaps in the URLs below."""
    folder = tmp_path_factory.mktemp("servers")
    with (
        TlsMongod(folder / "mongod", identity=pki.server) as mongod,
        RedisServer(folder / "redis") as cache,
        TlsPostgres(folder / "pg", identity=pki.server, login=Login("ann", "s3cret")) as postgres,
    ):
        mongod.client().shop.things.insert_one({"_id": 1, "v": "tea"})
        cache.client().set("thing:1", "tea")
        postgres.psql(
            "CREATE USER by_certificate SUPERUSER; CREATE VIEW things AS SELECT"
            " CASE WHEN ssl THEN 'tea' ELSE 'clear' END AS v"
            " FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        ).check()
        tls_port = open_tls_port(cache, pki.server)
        ports = {"mongodb": mongod.port, "redis": tls_port, "pg": postgres.port}
        hosts = {kind: f"{HOST}:{port}" for kind, port in ports.items()}
        hosts |= {f"{kind}_by_name": f"localhost:{port}" for kind, port in ports.items()}
        hosts["plain_redis"] = cache.address
        yield SimpleNamespace(mongod=mongod, cache=cache, postgres=postgres, hosts=hosts)
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    "url",
    [
        f"mongodb://{{mongodb}}/?tls=true&{MONGODB}&retryWrites=true&w=majority&{PATIENT}",
        f"mongodb://{{mongodb}}?ssl=true&ssl_ca_certs=ca.crt&{MONGODB_CLIENT}&appname=@a@&{PATIENT}",
        f"rediss://{{redis}}/0?{REDIS}&ssl_cert_reqs=required",
        "redis://{redis}?ssl=true&ssl_ca_certs=ca.crt&ssl_certfile=by_certificate.pem",
        f"rediss://{{redis_by_name}}?{REDIS}&ssl_check_hostname=false",
        "postgresql://ann:s3cret@{pg}/postgres?sslmode=verify-full&sslrootcert=ca.crt",
        "postgresql://ann:s3cret@{pg}/postgres?sslrootcert=ca.crt&channel_binding=require",
        "postgresql://ann:s3cret@{pg}/postgres?sslrootcert=ca.crt&sslnegotiation=direct",
        "postgresql://ann:s3cret@{pg}/postgres?sslrootcert=ca.crt&sslmode=prefer",
        "postgresql://ann:s3cret@{pg_by_name}/postgres?sslmode=verify-ca&sslrootcert=ca.crt",
        f"postgres://by_certificate@{{pg}}/postgres?sslrootcert=ca.crt&{POSTGRES_CLIENT}",
    ],
)
def test_a_source_is_read(read, servers, url):
    result = read(url.format(**servers.hosts))
    assert result.values == ["tea"], result.stderr
    assert UNVERIFIED not in result.stderr


def test_a_mongodb_lookup_has_tls_too(start_gateway, servers, pki):
    files = f"tlsCAFile={pki.ca}&tlsCertificateKeyFile={pki.folder / 'by_certificate.pem'}"
    url = f"mongodb://{servers.hosts['mongodb']}/?{files}&{PATIENT}"
    gateway = start_gateway(sources={"stock": url}, listeners={"mongodb": None})
    gateway.define("view", copying_view("things", "view", db="shop"))
    view = gateway.mongodb.client().shop.view
    until_lean(view, servers.mongod)
    assert view.find_one({"_id": 1}) == {"_id": 1, "v": "tea"}


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"mongodb://{{mongodb}}?tlsCAFile=other.crt&{MONGODB_CLIENT}", "with `tlsCAFile`"),
        (f"mongodb://{{mongodb_by_name}}?{MONGODB}", WRONG_NAME),
        ("mongodb://{mongodb}?tlsCAFile=ca.crt", "cannot be reached"),
        ("mongodb://{mongodb}?tlsInsecure=false", "UnknownIssuer"),
        ("mongodb://{mongodb}?tlsCAFile=s3cret", "the file of `tlsCAFile` cannot be read"),
        ("mongodb://{mongodb}?tlsCertificateKeyFile=ca.crt", "holds no unencrypted private key"),
        (f"rediss://{{redis}}?ssl_ca_certs=other.crt&{REDIS_CLIENT}", "with `ssl_ca_certs`"),
        (f"rediss://{{redis}}?{REDIS_CLIENT}&ssl_check_hostname=false", "UnknownIssuer"),
        (f"rediss://{{redis_by_name}}?{REDIS}", WRONG_NAME),
        ("rediss://{redis}?ssl_ca_certs=ca.crt", "cannot be reached"),
        ("rediss://{redis}?ssl_ca_certs=ca.key", "`ssl_ca_certs` holds no certificate"),
        ("rediss://{redis}?ssl_certfile=server.crt&ssl_keyfile=named.key", "no pair"),
        (f"rediss://{{plain_redis}}?{REDIS}", "cannot be reached"),
        ("redis://{redis}", "cannot be reached"),
        *(
            (f"postgres://ann:s3cret@{{pg}}/postgres?sslmode={mode}", "with `sslrootcert`")
            for mode in ("allow", "prefer", "require", "verify-ca&sslrootcert=other.crt")
        ),
        *(
            (f"postgres://ann@{{pg_by_name}}?sslmode={mode}&sslrootcert=ca.crt", WRONG_NAME)
            for mode in ("require", "verify-full")
        ),
        ("postgres://by_certificate@{pg}/postgres?sslrootcert=ca.crt", "valid client certificate"),
        ("postgres://ann:s3cret@{pg}?sslmode=disable&channel_binding=require", "channel binding"),
    ],
)
def test_a_source_that_cannot_be_trusted_or_reached_is_not_read(read, servers, url, cause):
    result = read(url.format(**servers.hosts))
    assert result.values is None
    assert "`stock`" in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(
    "url",
    [
        f"mongodb://{{mongodb_by_name}}?tlsInsecure=true&{MONGODB_CLIENT}&{PATIENT}",
        f"rediss://{{redis_by_name}}?ssl_cert_reqs=none&{REDIS_CLIENT}",
        "postgres://ann:s3cret@{pg_by_name}/postgres?sslmode=no-verify",
    ],
)
def test_verification_is_never_off_without_a_warning(read, servers, url):
    result = read(url.format(**servers.hosts))
    assert (result.values, result.stderr.count(UNVERIFIED)) == (["tea"], 1), result.stderr


def test_any_host_name_under_the_systems_authorities_gets_the_warning_too(read, servers):
    url = f"rediss://{servers.hosts['redis']}?{REDIS_CLIENT}&ssl_check_hostname=false"
    assert UNVERIFIED in read(url).stderr


@pytest.mark.parametrize(
    "url",
    [
        f"mongodb://{{mongodb}}?{MONGODB_CLIENT}",
        f"rediss://{{redis}}?{REDIS_CLIENT}",
        "postgres://ann:s3cret@{pg}/postgres?sslrootcert=system",
    ],
)
def test_without_a_file_the_authorities_are_the_systems(read, servers, pki, url):
    url = url.format(**servers.hosts)
    assert read(url, SSL_CERT_FILE=str(pki.ca)).values == ["tea"]
    assert "UnknownIssuer" in read(url).stderr


def test_postgres_is_in_the_clear_only_where_its_url_allows(read, servers, postgres):
    assert read(servers.postgres.url).values == ["clear"]
    postgres.psql("CREATE VIEW things AS SELECT 'clear' AS v").check()
    assert read(f"{postgres.url}?sslmode=prefer").values == ["clear"]
    for option in ("sslmode=require", "sslrootcert=ca.crt", "ssl=true"):
        assert "server does not support TLS" in read(f"{postgres.url}?{option}").stderr


@pytest.mark.parametrize(
    ("login", "options"),
    [
        ("ann:s3cret", ""),
        ("ann:s3cret", "&sslnegotiation=direct"),
        ("by_certificate", "&sslcert={0}/by_certificate.crt&sslkey={0}/by_certificate.key"),
    ],
    ids=["password", "direct", "certificate"],
)
def test_postgres_is_followed_over_tls(start_gateway, servers, pki, login, options):
    database = servers.postgres.client()
    database.execute("DROP TABLE IF EXISTS followed; CREATE TABLE followed (id int PRIMARY KEY)")
    url = f"postgres://{login}@{servers.postgres.address}/postgres?sslmode=verify-full"
    url += f"&sslrootcert={pki.ca}{options.format(pki.folder)}"
    gateway = start_gateway(sources={"stock": url}, listeners={"mongodb": None})
    script = step(table("followed"), mongo("v"), "OUT._id <- IN.id")
    gateway.define_live("v", script, "--max-lag=1h")
    database.execute("INSERT INTO followed VALUES (1)")
    eventually(lambda: documents(gateway.mongodb.client().shop.v), [{"_id": 1}])
    assert gateway.metric("records_read_total", "v") == 0
    senders = "SELECT ssl FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)"
    eventually(lambda: database.execute(senders).fetchall(), [(True,)])


def test_an_abandoned_query_is_cancelled_over_tls(start_gateway, servers, pki):
    database = servers.postgres.client()
    database.execute("CREATE VIEW slow AS SELECT pg_sleep(60)::text AS v")
    url = f"{servers.postgres.url}?sslrootcert={pki.ca}"
    gateway = start_gateway(sources={"stock": url}, listeners={"mongodb": None})
    engines = (
        "IN-ENGINE: postgres(table <- 'slow'), OUT-ENGINE: mongodb(db <- 'a', collection <- 'b')"
    )
    gateway.define("slow", f"{engines}, OUT._id <- IN.v")

    def sleepers():
        query = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        return database.execute(query).fetchone()[0]

    with pytest.raises(PyMongoError):
        gateway.mongodb.client().a.b.find_one(max_time_ms=1500)
    wait_until(lambda: "canceling statement" in servers.postgres.log, "the cancellation")
    assert sleepers() == 0


def test_nodes_may_announce_addresses_that_their_certificates_lack(read, start_server, pki):
    cluster = start_server(RedisCluster)
    with redis.RedisCluster(HOST, cluster.nodes[0].port) as client:
        for n in range(10):
            client.set(f"thing:{n}", n)
    ports = [open_tls_port(node, pki.named) for node in cluster.nodes]
    for port in ports:
        cluster.wait_until_all_say("SHARDS", f"'tls-port', {port}")
    assert read(f"rediss://localhost:{ports[0]}?{REDIS}").values == list("0123456789")

    stray = cluster.primaries[1]
    open_tls_port(stray, pki.client)
    assert read(f"rediss://localhost:{ports[0]}?{REDIS}").values is None


def test_sentinels_and_their_primary_are_asked_over_tls(read, servers, pki, tmp_path, cleanup):
    primary = SimpleNamespace(port=servers.hosts["redis"].split(":")[1])
    sentinel = Sentinel(tmp_path / "sentinel", primary, "s3cret")
    settings = {"cert-file": pki.server.certificate, "key-file": pki.server.key}
    settings |= {"ca-cert-file": pki.ca, "port": sentinel.port, "replication": "yes"}
    with (sentinel.folder / "sentinel.conf").open("a") as file:
        file.writelines(["\nport 0\n", *(f"tls-{name} {it}\n" for name, it in settings.items())])
    cleanup.enter_context(sentinel)
    url = f"rediss+sentinel://{sentinel.address}/main?{REDIS}&sentinel_password=s3cret"
    assert read(url).values == ["tea"]


@pytest.fixture
def in_front_of(make_gateway, servers, pki):
    def make(protocol, url):
        sources = {"stock": url.format(**servers.hosts)}
        gateway = make_gateway(sources=sources, listeners={protocol: "stock"})
        shutil.copytree(pki.folder, gateway.folder, dirs_exist_ok=True)
        return gateway

    return make


def test_upstreams_pass_large_values_both_ways(in_front_of, servers):
    large = os.urandom(8_000_000)
    with in_front_of("mongodb", f"mongodb://{{mongodb}}/?{MONGODB}") as gateway:
        files = gateway.mongodb.client().shop.files
        files.insert_one({"_id": 1, "data": large})
        assert files.find_one() == servers.mongod.client().shop.files.find_one()
        assert files.find_one()["data"] == large
    with in_front_of("redis", f"rediss://{{redis}}?{REDIS}") as gateway:
        pipeline = gateway.redis.client(decode_responses=False).pipeline(transaction=False)
        replies = pipeline.set("a", large).get("a").set("b", large).get("b").execute()
        assert replies == [True, large, True, large]
        assert servers.cache.client().delete("a", "b") == 2


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"mongodb://{{mongodb}}?tlsCAFile=other.crt&{MONGODB_CLIENT}", "with `tlsCAFile`"),
        (f"mongodb://{{mongodb_by_name}}?{MONGODB}", WRONG_NAME),
        (f"rediss://{{redis}}?ssl_ca_certs=other.crt&{REDIS_CLIENT}", "with `ssl_ca_certs`"),
        (f"rediss://{{redis_by_name}}?{REDIS}", WRONG_NAME),
        ("rediss://{redis}?ssl_ca_certs=ca.crt&ssl_certfile=stranger.pem", "cannot be reached"),
    ],
)
def test_a_client_is_told_why_its_upstream_is_not_used(in_front_of, url, cause):
    protocol = "mongodb" if url.startswith("mongodb") else "redis"
    with in_front_of(protocol, url) as gateway:
        if protocol == "mongodb":
            request = gateway.mongodb.client(serverSelectionTimeoutMS=1500).list_database_names
        else:
            request = gateway.redis.client(retry=None).dbsize
        with pytest.raises((PyMongoError, redis.RedisError), match=f"`stock`.*{cause}"):
            request()


def test_an_upstream_turns_away_a_gateway_that_has_no_certificate(in_front_of, servers):
    refusals = servers.mongod.log.count("No SSL certificate provided")
    gateway = in_front_of("mongodb", "mongodb://{mongodb}?tlsCAFile=ca.crt")
    with gateway, pytest.raises(PyMongoError, match="connection closed"):
        gateway.mongodb.client(serverSelectionTimeoutMS=1000).list_database_names()
    assert servers.mongod.log.count("No SSL certificate provided") > refusals


def test_a_source_logs_in_by_its_certificate_and_no_client_does(
    read, in_front_of, start_server, pki
):
    server = start_server(RedisServer, login=Login("default", "s3cret"))
    server.client().set("thing:1", "tea")
    server.cli("-e", "ACL", "SETUSER", "by_certificate", "on", "~*", "+@all").check()
    server.cli("-e", "CONFIG", "SET", "tls-auth-clients-user", "CN").check()
    url = f"rediss://{HOST}:{open_tls_port(server, pki.server)}?{REDIS}"
    assert read(url).values == ["tea"]
    with in_front_of("redis", url) as gateway:
        assert gateway.redis.cli("GET", "thing:1").stdout.startswith("NOAUTH")
        assert gateway.redis.client(password="s3cret").get("thing:1") == "tea"


def test_a_mongodb_source_logs_in_by_its_certificate(read, servers):
    url = f"mongodb://{{mongodb}}?{MONGODB}&authMechanism=MONGODB-X509".format(**servers.hosts)
    assert "`stock` refused" in read(url).stderr
    servers.mongod.client()["$external"].command("createUser", "CN=by_certificate", roles=[])
    assert read(url).values == ["tea"]


def test_an_upstream_whose_files_are_missing_stops_the_start(in_front_of):
    refusal = in_front_of("redis", "rediss://{redis}?ssl_ca_certs=absent").cli("serve")
    assert refusal.code == 1
    assert "upstream: the file of `ssl_ca_certs` cannot be read" in refusal.stderr
