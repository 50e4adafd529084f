"""Fixtures: real servers on loopback, and gateways in front of them."""

import shutil
from contextlib import ExitStack

import pytest

from examples.flights.serve import serve
from harness import Gateway, HBase, Mongod, Postgres, RedisServer
from testbed.clusters import ReplicaSet

LOG_LINES_SHOWN = 60


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Where tests run side by side, those that share a costly fixture go to one process."""
    for item in items:
        costly = [name for name in ("shared_hbase", "example") if name in item.fixturenames]
        item.add_marker(pytest.mark.xdist_group(costly[0] if costly else item.path.stem))


@pytest.fixture(scope="session")
def shared_mongod(tmp_path_factory):
    with Mongod(tmp_path_factory.mktemp("mongod")) as server:
        yield server
    shutil.rmtree(server.folder)


@pytest.fixture(scope="session")
def shared_redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_replica_set(tmp_path_factory):
    with ReplicaSet(tmp_path_factory.mktemp("replica-set"), size=1) as servers:
        yield servers.members[0]
    shutil.rmtree(servers.folder)


@pytest.fixture(scope="session")
def shared_logical_postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("logical"), options=["--wal_level=logical"]) as server:
        yield server


@pytest.fixture(scope="session")
def shared_hbase(tmp_path_factory):
    with HBase(tmp_path_factory.mktemp("hbase")) as server:
        yield server
    shutil.rmtree(server.folder)


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """`examples/flights` at full size, loaded once. A test undoes what it changes there."""
    with serve(tmp_path_factory.mktemp("flights")) as flights:
        yield flights


@pytest.fixture
def postgres(shared_postgres):
    """An empty PostgreSQL. A test that kills or reconfigures one uses `start_server`."""
    shared_postgres.clear()
    yield shared_postgres
    shared_postgres.close_clients()


@pytest.fixture
def mongod(shared_mongod):
    """An empty MongoDB. A test that kills or reconfigures one uses `start_server`."""
    shared_mongod.clear()
    yield shared_mongod
    shared_mongod.close_clients()


@pytest.fixture
def replica(shared_replica_set):
    """An empty MongoDB that is a replica set of its own, and so has change streams."""
    shared_replica_set.clear()
    yield shared_replica_set
    shared_replica_set.close_clients()


@pytest.fixture
def logical(shared_logical_postgres):
    """An empty PostgreSQL with `wal_level = logical`."""
    shared_logical_postgres.clear()
    yield shared_logical_postgres
    shared_logical_postgres.close_clients()


@pytest.fixture
def redis_server(shared_redis_server):
    """An empty Redis. A test that kills or reconfigures one uses `start_server`."""
    shared_redis_server.clear()
    yield shared_redis_server
    shared_redis_server.close_clients()


@pytest.fixture
def hbase(shared_hbase):
    """The one HBase. Dropping tables is slow, so each test names its own and leaves them there."""
    yield shared_hbase
    shared_hbase.close_clients()


@pytest.fixture
def files(tmp_path):
    """An empty folder for a file source."""
    folder = tmp_path / "files"
    folder.mkdir()
    return folder


@pytest.fixture
def cleanup():
    """One stack for all that a test starts, so that gateways stop before their servers."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_server(tmp_path_factory, cleanup):
    """Starts a server for this test alone: `start_server(Mongod, login=Login("ann", "pw"))`."""

    def start(kind, **settings):
        folder = tmp_path_factory.mktemp(kind.program)
        cleanup.callback(shutil.rmtree, folder)
        return cleanup.enter_context(kind(folder, **settings))

    return start


@pytest.fixture
def make_gateway(tmp_path_factory, mongod, redis_server, files):
    """Configures a gateway without starting it. Takes the keyword arguments of `Gateway`.

    By default the sources are `mongodb`, `redis` and `files`, and each listener has the source of
    its own name as upstream, if there is one.
    """

    def make(*, sources=None, listeners=None, **settings):
        if sources is None:
            sources = {"mongodb": mongod, "redis": redis_server, "files": files}
        if listeners is None:
            listeners = {name: name if name in sources else None for name in ("mongodb", "redis")}
        folder = tmp_path_factory.mktemp("gateway")
        return Gateway(folder, sources=sources, listeners=listeners, **settings)

    return make


@pytest.fixture
def start_gateway(make_gateway, cleanup):
    """Like `make_gateway`, but starts it. The test fails if the gateway dies or panics."""

    def start(**settings):
        gateway = make_gateway(**settings)
        cleanup.callback(show_log, gateway)
        return cleanup.enter_context(gateway)

    return start


@pytest.fixture
def gateway(start_gateway):
    """A running gateway in front of `mongod`, `redis_server` and `files`."""
    return start_gateway()


def show_log(gateway):
    """pytest shows this output beside a failure."""
    print(*gateway.log.splitlines()[-LOG_LINES_SHOWN:], sep="\n")
