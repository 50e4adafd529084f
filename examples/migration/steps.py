"""Takes the users from one shape to another, and prints what both kinds of client read."""

from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.gateway import Gateway
from testbed.servers import Mongod

HERE = Path(__file__).parent


def migrate(gateway: Gateway) -> None:
    app = gateway.mongodb.client().app

    def show(step: str) -> None:
        print(f"{step}\n  old client: {[user['name'] for user in app.users.find()]}")
        print(f"  new client: {[user['last'] for user in app.users_v2.find()]}")

    app.users.insert_one({"_id": 1, "name": "Ada Lovelace"})
    gateway.define("users_v2", (HERE / "users_v2.notaql").read_text())
    show("The new shape is a view.")

    app.users.insert_one({"_id": 2, "name": "Alan Turing"})
    show("An old client writes.")

    gateway.cli("materialize", "users_v2").check()
    gateway.wait_for_view("users_v2", None)
    show("The new shape is physical.")

    app.users.drop()
    gateway.define("users", (HERE / "users.notaql").read_text())
    app.users_v2.insert_one({"_id": 3, "first": "Grace", "last": "Hopper"})
    show("The old shape is a view, and a new client writes.")


if __name__ == "__main__":
    with (
        TemporaryDirectory(prefix="notaql-migration-") as folder,
        Mongod(Path(folder, "mongodb")) as mongod,
        Gateway(Path(folder), sources={"app": mongod}, listeners={"mongodb": "app"}) as gateway,
    ):
        migrate(gateway)
