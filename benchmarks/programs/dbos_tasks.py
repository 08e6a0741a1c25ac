"""DBOS, submitting and running in one process: MODE COUNT. Prints what it measured as JSON."""

import json
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy
from dbos import DBOS, DBOSClient

mode, count = sys.argv[1], int(sys.argv[2])
url = os.environ["DATABASE_URL"].replace("postgres://", "postgresql://")
DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR", "sys_db_pool_size": 40})


@DBOS.workflow()
def echo(value):
    return [value, time.time()]


DBOS.launch()
DBOS.register_queue("bench", polling_interval_sec=0.01 if mode == "idle" else 0.05, on_conflict="always_update")
DBOS.enqueue_workflow("bench", echo, 0).get_result()
engine = sqlalchemy.create_engine(url.replace("postgresql://", "postgresql+psycopg://"))


def succeeded():
    with engine.connect() as connection:
        return connection.scalar(sqlalchemy.text("SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'"))


if mode == "idle":
    waits = []
    for _ in range(count):
        time.sleep(0.053)
        sent, began = DBOS.enqueue_workflow("bench", echo, time.time()).get_result(polling_interval_sec=0.05)
        waits.append(began - sent)
    found = {"ms": statistics.median(waits) * 1000}
else:
    client = DBOSClient(system_database_url=url)
    goal, started = succeeded() + count, time.monotonic()
    if mode == "batch":
        for first in range(0, count, 500):
            with engine.begin() as connection:
                for number in range(first, first + 500):
                    client.enqueue_in_transaction(connection, {"queue_name": "bench", "workflow_name": "echo"}, number)
    else:
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda number: DBOS.enqueue_workflow("bench", echo, number), range(count)))
    while succeeded() < goal:
        time.sleep(0.05)
    found = {"rate": count / (time.monotonic() - started)}
print(json.dumps(found), flush=True)
os._exit(0)
