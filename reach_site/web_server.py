"""uvicorn, set up for this application."""

import asyncio
import socket

import uvicorn
from django.conf import settings

from reach_core import hints, runtime


class WebServer(uvicorn.Server):
    def __init__(self, host: str, port: int) -> None:
        super().__init__(
            uvicorn.Config(
                "reach_site.asgi:application",
                host=host,
                port=port,
                loop="uvloop",
                http="httptools",
                ws="websockets-sansio",
                ws_max_size=65536,
                lifespan="on",
                log_config=None,
                access_log=False,
                server_header=False,
                forwarded_allow_ips=[str(network) for network in settings.REACH_TRUSTED_PROXIES],
                timeout_keep_alive=75,  # Longer than a load balancer's usual 60 s, so that it closes first.
                timeout_graceful_shutdown=settings.REACH_DRAIN_S + runtime.LAST_WORDS,
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for open requests, so long polls and streams must end first.
        runtime.stopping.set()
        hints.wake()
        # uvicorn would cut them off too, but would not wait for their answers.
        asyncio.get_running_loop().call_later(settings.REACH_DRAIN_S, self._cut_off)
        await super().shutdown(sockets)

    def _cut_off(self) -> None:
        for request in self.server_state.tasks:
            request.cancel()
