"""Started by `reach up --demo`, which passes its own address and a socket that webhooks are allowed to reach."""

import asyncio
import contextlib
import io
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator

from aiohttp import web

from reach_sdk import Agent, AsyncClient, ReachError
from reach_site.demo import registering, story
from reach_site.demo.agents import HANDLERS
from reach_site.demo.helpdesk import Helpdesk
from reach_site.demo.receiver import Receiver


@contextlib.asynccontextmanager
async def _serving(listener: socket.socket, helpdesk: Helpdesk, receiver: Receiver) -> AsyncIterator[str]:
    app = web.Application()
    app.add_subapp("/helpdesk", helpdesk.app)
    app.router.add_post("/webhook", receiver.receive)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        await runner.cleanup()


async def _run(url: str, listener: socket.socket) -> None:
    story.introduce()
    helpdesk, receiver = Helpdesk(), Receiver()
    async with _serving(listener, helpdesk, receiver) as demo_url:
        await registering.apply_manifest(demo_url, HELPDESK_TOKEN=helpdesk.token, WEBHOOK_SECRET=receiver.secret)
        keys = await registering.keys_for(url, list(HANDLERS))
        key = keys[registering.TENANT]
        async with AsyncClient(url, key) as client, asyncio.TaskGroup() as group:
            for name, handler in HANDLERS.items():
                group.create_task(Agent(handler, url, keys[name]).serve())
            await story.tell(client, receiver, url, key)


async def _main(url: str, listener: socket.socket) -> None:
    running = asyncio.create_task(_run(url, listener))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await running
    except* ReachError as problems:
        # Starting again would not help, so the status is 0, which tells `reach up` to go on without the demo.
        print(f"The demo stopped: {problems.exceptions[0]}", file=sys.stderr)


if __name__ == "__main__":
    if "REACH_DEMO_RECEIVER_FD" not in os.environ:
        sys.exit("Start the demo with `reach up --demo`.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    asyncio.run(_main(os.environ["REACH_PUBLIC_URL"], socket.socket(fileno=int(os.environ["REACH_DEMO_RECEIVER_FD"]))))
