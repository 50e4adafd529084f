import pytest


@pytest.fixture
def runner(make_gateway, mongod, redis_server, postgres, files):
    """A configuration with each kind of source, and no gateway running."""
    sources = {"mongodb": mongod, "redis": redis_server, "postgres": postgres, "files": files}
    return make_gateway(sources=sources)


@pytest.fixture
def shop(mongod):
    return mongod.client().shop
