"""The systems outside: a ledger that takes writes, and a webhook receiver that is flaky. Both remember everything."""

import asyncio
import json
import random
import uuid
from collections import defaultdict

from aiohttp import web


class Ledger:
    def __init__(self, upstream, seed):
        self.url = upstream.on("/ledger", self._write)
        self.receipts = defaultdict(list)  # By (tenant, the task's number, step).
        self._random = random.Random(seed)

    async def _write(self, request):
        entry, receipt = await request.json(), uuid.uuid4().hex
        self.receipts[entry["tenant"], entry["n"], entry["step"]].append(receipt)
        await asyncio.sleep(self._random.uniform(0.02, 0.1))  # So that a fault finds writes made and not yet answered.
        return {"receipt": receipt}


class Receiver:
    """Refuses 15% of requests, and takes another 5% but hangs up without saying so."""

    def __init__(self, upstream, seed):
        self.url = upstream.on("/results", self._receive)
        self.taken = defaultdict(list)  # Task id -> [(webhook-id, message)].
        self.refused = 0
        self._random = random.Random(seed)

    async def _receive(self, request):
        luck = self._random.random()
        if luck < 0.15:
            self.refused += 1
            return web.Response(status=500)
        message = json.loads(await request.read())
        self.taken[message["data"]["id"]].append((request.headers["webhook-id"], message))
        if luck < 0.2:
            request.transport.abort()
        return {}
