"""`--spark`, on real PySpark with two executor processes."""

import os
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.jobs import documents, execute, mongo, running, step, table
from testbed import install

CLUSTER = ["--master", "local-cluster[2,1,1024]", "--conf", "spark.ui.enabled=false"]
ON_LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}

SALES = f"join(left <- {mongo('orders')}, right <- {table('shops')}, "
SALES += "joinPredicate <- 'left.shop = right.id')"
SCRIPT = step(
    SALES,
    "virtual(id <- 'customers')",
    """OUT._id <- left.who, OUT.spent <- SUM(left.price), OUT.towns <- COUNT_DISTINCT(right.town),
    OUT.last <- MAX(left._id)""",
) + step(
    "virtual(id <- 'customers')",
    mongo("TARGET"),
    "OUT._id <- _id % 50, OUT.spent <- AVG(spent), OUT.towns <- SUM(towns), OUT.last <- MAX(last)",
)


@pytest.fixture
def spark(tmp_path):
    folders = {"SPARK_WORKER_DIR": str(tmp_path), "SPARK_LOCAL_DIRS": str(tmp_path)}
    return {**os.environ, **install.spark_environment(), **ON_LOOPBACK, **folders}


def descendants(pid):
    """The command of each, and the line of processes that leads to it."""
    for task in Path(f"/proc/{pid}/task").glob("*"):
        try:
            for child in map(int, (task / "children").read_text().split()):
                yield Path(f"/proc/{child}/cmdline").read_text(), [child]
                yield from ((command, [child, *line]) for command, line in descendants(child))
        except OSError:
            continue


@pytest.mark.timeout(600)
def test_spark_gives_the_local_result_though_an_executor_dies(runner, shop, postgres, spark):
    sql = postgres.client()
    sql.execute("CREATE TABLE shops AS SELECT id, id % 7 AS town FROM generate_series(0, 29) id")
    orders = [{"_id": n, "who": n % 997, "shop": n % 30, "price": n / 7} for n in range(10_000)]
    shop.orders.insert_many([*orders, {"_id": "odd", "who": 1, "shop": 1, "price": 1}])
    execute(runner, SCRIPT.replace("TARGET", "local"))

    script = SCRIPT.replace("TARGET", "spark")
    with running(runner, script, "--spark", "--partitions", "3", "--", *CLUSTER, env=spark) as job:

        def busy_executors():
            processes = list(descendants(job.pid))
            executors = {line[-1] for command, line in processes if "ExecutorBackend" in command}
            workers = (line for command, line in processes if "spark-worker" in command)
            busy = {pid for line in workers for pid in line} & executors
            return (
                job.poll() is not None or (len(executors) >= 2 and victims.extend(busy)) or victims
            )

        victims = []
        wait_until(busy_executors, "a worker", seconds=300)
        assert victims, job.errors()
        os.kill(victims[0], signal.SIGKILL)
        assert job.wait(300) == 0, job.errors()
    assert repr(documents(shop.spark)) == repr(documents(shop.local))
    assert len(documents(shop.local)) == 50


def test_without_spark_the_remedy_is_named(runner, shop, tmp_path):
    shop.orders.insert_one({})
    runner.env = {"SPARK_HOME": str(tmp_path)}
    script = step(mongo("orders"), mongo("out"), "OUT._id <- 1")
    assert "install Spark" in runner.cli("execute", "-", "--spark", stdin=script).stderr
