"""Procrastinate, submitting and running in one process: MODE COUNT. Prints what it measured as JSON."""

import asyncio
import json
import logging
import os
import statistics
import sys
import time

import procrastinate
import uvloop

logging.getLogger("procrastinate").setLevel(logging.ERROR)
mode, count = sys.argv[1], int(sys.argv[2])
connector = procrastinate.PsycopgConnector(conninfo=os.environ["DATABASE_URL"], min_size=8, max_size=32)
app = procrastinate.App(connector=connector)
waits = []


@app.task(name="echo")
async def echo(value):
    waits.append(time.time() - value)


async def ask(query):
    return (await connector.execute_query_one_async(query))["answer"]


async def succeeded():
    return await ask("SELECT count(*) AS answer FROM procrastinate_jobs WHERE status = 'succeeded'")


async def submit_each(numbers):
    for number in numbers:
        await echo.defer_async(value=number)


async def main():
    async with app.open_async():
        if not await ask("SELECT to_regclass('procrastinate_jobs') AS answer"):
            await app.schema_manager.apply_schema_async()
        worker = asyncio.create_task(app.run_worker_async(concurrency=16, install_signal_handlers=False))
        await asyncio.sleep(0.5)
        goal, started = await succeeded() + count, time.monotonic()
        if mode == "idle":
            for _ in range(count):
                await asyncio.sleep(0.053)
                await echo.defer_async(value=time.time())
        elif mode == "batch":
            for first in range(0, count, 500):
                await echo.batch_defer_async(*({"value": number} for number in range(first, first + 500)))
        else:
            numbers = iter(range(count))
            await asyncio.gather(*(submit_each(numbers) for _ in range(32)))
        while not worker.done() and await succeeded() < goal:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        found = {"rate": count / (time.monotonic() - started), "ms": statistics.median(waits) * 1000}
        print(json.dumps(found), flush=True)
        os._exit(0)


uvloop.run(main())
