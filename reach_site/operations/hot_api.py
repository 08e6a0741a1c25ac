import hmac
from importlib import import_module

from django.conf import settings

from gateway import history
from reach_core import db
from reach_core.errors import Unauthenticated
from reach_core.hot import Request, Response, hot


@hot("GET", "/metrics", tokens=())
async def read_metrics(request: Request) -> Response:
    scheme, _, token = request.header(b"authorization").partition(" ")
    expected = settings.REACH_METRICS_TOKEN
    if not (
        expected and scheme.lower() == "bearer" and hmac.compare_digest(token.encode("latin-1"), expected.encode())
    ):
        raise Unauthenticated("Set REACH_METRICS_TOKEN on the server, and send it as `Authorization: Bearer TOKEN`.")
    await history.flush()
    await history.flush_counts()
    text = await db.run(lambda: import_module("reach_site.operations.metrics").render())
    return Response(text, content_type=b"text/plain; version=0.0.4; charset=utf-8")
