"""Writes games to MongoDB, and prints the ranking that a Redis client reads after each."""

from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.clusters import ReplicaSet
from testbed.endpoints import MongoEndpoint
from testbed.gateway import Gateway


def play(mongod: MongoEndpoint, gateway: Gateway) -> None:
    games = mongod.client().arcade.games
    games.insert_many([{"player": "ada", "points": 30}, {"player": "bo", "points": 20}])
    gateway.define_live("leaderboard", Path(__file__).with_name("leaderboard.notaql").read_text())

    def show(event: str, changes: int) -> None:
        gateway.wait_for(lambda: gateway.metric("changes_total", "leaderboard") == changes, event)
        ranking = gateway.redis.cli("ZREVRANGE", "leaderboard", "0", "2", "WITHSCORES").check()
        print(f"{event}: {' '.join(ranking.split())}")

    show("At the start", 0)
    games.insert_one({"player": "bo", "points": 25})
    show("Bo scores 25", 1)
    games.insert_one({"player": "cy", "points": 99})
    show("Cy scores 99", 2)
    games.delete_one({"player": "cy"})
    show("Cy's game is annulled", 3)
    read = gateway.metric("records_read_total", "leaderboard")
    print(f"Records read from MongoDB for these: {read:.0f}")


if __name__ == "__main__":
    with (
        TemporaryDirectory(prefix="notaql-leaderboard-") as folder,
        ReplicaSet(Path(folder), size=1) as servers,
        Gateway(
            Path(folder), sources={"arcade": servers.url}, listeners={"redis": None}
        ) as gateway,
    ):
        play(servers.members[0], gateway)
