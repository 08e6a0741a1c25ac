import asyncio
from urllib.parse import parse_qsl

import pytest
from aiohttp import web

from gateway import credentials
from reach_core import outbound, runtime
from registry.models import Credential

REQUEST = outbound.Request("GET", "http://tool.invalid/orders?state=open")


def resolve(tenant, name="orders", seconds=20):
    return runtime.run(credentials.resolve(tenant and tenant.pk, name, seconds=seconds))


def authorization(tenant, name="orders"):
    return resolve(tenant, name).apply(REQUEST).headers["Authorization"]


class Provider:
    """A token server whose refresh tokens work once."""

    def __init__(self, upstream):
        self.url = upstream.on("/token", self.answer)
        self.forms = []
        self.issued = 0
        self.lifetime = 3600
        self.failure = None
        self.held = False

    async def answer(self, request):
        form = dict(parse_qsl(await request.text()))
        self.forms.append(form)
        while self.held:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if self.failure:
            return web.json_response(self.failure[1], status=self.failure[0])
        if form["grant_type"] == "refresh_token" and form["refresh_token"] != f"refresh-token-{self.issued}":
            return web.json_response({"error": "invalid_grant", "error_description": str(form)}, status=400)
        self.issued += 1
        return {
            "access_token": f"access-token-{self.issued}",
            "refresh_token": f"refresh-token-{self.issued}",
            "expires_in": self.lifetime,
        }

    def credential(self, tenant, **fields):
        usual = {
            "type": "oauth2_refresh_token",
            "token_url": self.url,
            "client_id": "reach",
            "secret": "client-secret",
            "refresh_token": "refresh-token-0",
        }
        return Credential.objects.create(name="orders", tenant=tenant, **{**usual, **fields})


@pytest.fixture
def provider(upstream):
    return Provider(upstream)
