"""Shape a reply and read it back as an agent would, without a store."""

from gateway.replies import shape
from gateway.replies.shaping import shape_page
from reach_core import jsonio
from registry.models import Tool

JSON = "application/json"


def shown(value, *, select=None, schema=None, **trim):
    return shape(Tool(name="t", trim=trim, response_schema=schema), jsonio.dumps(value), JSON, select=select)


def pages(first, *, select=None, offset=0):
    while offset is not None:
        page = shape_page(*first.rest, select, offset, None)
        yield page
        following = page.trimmed and page.trimmed["next_offset"]
        assert following is None or following > offset
        offset = following


def orders(count):
    return [{"id": f"ord_{n}", "state": "open", "amount": n, "note": f"Order number {n} " * 12} for n in range(count)]
