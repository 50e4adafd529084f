"""Loads the sources, and writes the load generator's cases from what they hold."""

import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

import bson
from psycopg.rows import dict_row

from benches.speed import views
from benches.speed.cases import Case, array, bulk, write_cases
from examples.flights.data import load_flights, load_planes
from testbed.endpoints import Document, MongoEndpoint, PostgresEndpoint, RedisEndpoint

KEYS = 20_000
GROUP_SIZES = range(80, 121)


def prepare(
    mongod: MongoEndpoint, postgres: PostgresEndpoint, redis_server: RedisEndpoint, folder: Path
) -> None:
    """Writes a file for each kind of request into `folder`, named `PROTOCOL-WHAT`."""
    with mongod.client() as client:
        # The tests' small cache would not hold the flights.
        client.admin.command({"setParameter": 1, "wiredTigerEngineRuntimeConfig": "cache_size=2G"})
        load_flights(mongod)
        flights = list(client.nyc.flights.find())
        tenth = flights[: len(flights) // 10]
        client.nyc.flights_tenth.insert_many(tenth)
        for name, pipeline in views.PIPELINES.items():
            client.nyc.create_collection(name, viewOn="flights", pipeline=pipeline)
        # Otherwise the load's checkpoint would fall into some race.
        client.admin.command("fsync")
    load_planes(postgres)
    with postgres.client(row_factory=dict_row) as connection:
        planes = {row["tailnum"]: row for row in connection.execute("SELECT * FROM planes")}
    sample = _sample(flights)
    routes = {f"route:{it['_id']}": " ".join(map(str, views.renamed(it).values())) for it in sample}
    redis_server.client().mset(routes)

    groups = views.aircraft(flights)
    trips = [views.trip(it, planes[it["tailnum"]]) for it in sample if it.get("tailnum") in planes]
    cases: dict[str, Iterable[Case]] = {
        "redis-get": ((array("GET", key), bulk(value)) for key, value in routes.items()),
        "redis-hgetall": map(_hgetall, sample),
        "mongodb-find": _lookups("flights", sample),
        "mongodb-rename-tenth": _lookups("departures_tenth", map(views.departure, _sample(tenth))),
        "mongodb-scan-tenth": [_scan("departures_tenth", _encode(map(views.departure, tenth)))],
        "mongodb-join": _lookups("trips", trips),
        "trino-join": map(_query, trips),
    }
    departures = _encode(map(views.departure, flights))
    hundreds = [group for group in groups if group["flights"] in GROUP_SIZES]
    # In NotaQL a record with no key is left out.
    keyed = [group for group in groups if group["_id"] is not None]
    for prefix, suffix, aircraft in (("", "", keyed), ("native_", "-native", groups)):
        cases |= {
            f"mongodb-rename{suffix}": _lookups(
                f"{prefix}departures", map(views.departure, sample)
            ),
            f"mongodb-concat{suffix}": _lookups(f"{prefix}labelled", map(views.labelled, sample)),
            f"mongodb-group{suffix}": _lookups(f"{prefix}aircraft", hundreds),
            f"mongodb-scan{suffix}": [_scan(f"{prefix}departures", departures)],
            f"mongodb-grouping{suffix}": [_scan(f"{prefix}aircraft", _encode(aircraft))],
        }
    folder.mkdir(parents=True, exist_ok=True)
    for name, pairs in cases.items():
        write_cases(folder / name, pairs)


def _sample(flights: list[Document]) -> list[Document]:
    return random.Random(0).sample(flights, KEYS)


def _lookups(collection: str, documents: Iterable[Document]) -> Iterator[Case]:
    """What a driver sends for `findOne`."""
    for document in documents:
        options = {"filter": {"_id": document["_id"]}, "limit": 1, "singleBatch": True}
        yield bson.encode({"find": collection, **options, "$db": "nyc"}), bson.encode(document)


def _scan(collection: str, documents: bytes) -> Case:
    return bson.encode({"find": collection, "filter": {}, "$db": "nyc"}), documents


def _encode(documents: Iterable[Document]) -> bytes:
    return b"".join(map(bson.encode, documents))


def _hgetall(flight: Document) -> Case:
    fields = (str(word) for field in views.renamed(flight).items() for word in field)
    return array("HGETALL", f"departure:{flight['_id']}"), array(*fields)


def _query(trip: Document) -> Case:
    return views.TRIP_SQL.format(trip["_id"]).encode(), json.dumps([[*trip.values()]]).encode()
