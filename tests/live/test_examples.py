"""`examples/migration` and `examples/leaderboard`."""

from harness import run
from testbed.gateway import ROOT


def test_old_and_new_clients_agree_at_each_step_of_the_migration():
    lines = run(ROOT / "examples/migration/run").check().splitlines()
    names = ["Ada Lovelace", "Alan Turing", "Grace Hopper"]
    assert lines[1::3] == [f"  old client: {names[:count]}" for count in (1, 2, 2, 3)]
    last = [name.split()[1] for name in names]
    assert lines[2::3] == [f"  new client: {last[:count]}" for count in (1, 2, 2, 3)]


def test_the_leaderboard_follows_the_games():
    assert run(ROOT / "examples/leaderboard/run").check().splitlines() == [
        "At the start: ada 30 bo 20",
        "Bo scores 25: bo 45 ada 30",
        "Cy scores 99: cy 99 bo 45 ada 30",
        "Cy's game is annulled: bo 45 ada 30",
        "Records read from MongoDB for these: 0",
    ]
