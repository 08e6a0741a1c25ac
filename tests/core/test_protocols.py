"""Where a library's habit or a protocol's small print differs from what one would assume."""

import pytest
from django.core.exceptions import ValidationError

from gateway import openapi
from reach_core import backoff, origins, outbound, runtime, sse
from reach_core.errors import InvalidRequest
from registry.models.base import validate_http_url


def events(reader, url):
    async def read():
        async with outbound.stream(outbound.Request("GET", url), seconds=30) as (response, _):
            return [(reader.event, data) async for data in reader.read(response)]

    return runtime.run(read())


def test_stream_resumes_from_the_last_whole_event(upstream):
    reader = sse.Reader(1000)
    assert events(reader, upstream.on("/", b"id: 1\ndata:\n\nid: 2\nevent: late\ndata: cut o")) == [("", b"")]
    assert reader.last_id == "1"
    assert events(reader, upstream.on("/", b"id: \0\ndata: whole\n\n")) == [("", b"whole")]
    assert reader.last_id == "1"


def test_stream_may_start_with_a_byte_order_mark(upstream):
    assert events(sse.Reader(1000), upstream.on("/", b"\xef\xbb\xbfdata: first\n\n")) == [("", b"first")]


def test_request_has_only_the_content_type_that_it_was_given(upstream):
    url = upstream.on("/", {})
    for headers, body in (({}, None), ({"Content-Type": "text/csv"}, b"a,b")):
        runtime.run(outbound.send(outbound.Request("POST", url, headers, body), seconds=30))
    assert [seen.headers.get("Content-Type") for seen in upstream.seen] == [None, "text/csv"]


@pytest.mark.parametrize("host", ["orders..test", "é..test", f"{'a' * 64}.test", "orders\\.test"])
def test_host_that_the_client_cannot_encode_is_refused(host):
    with pytest.raises(ValidationError, match="host name"):
        validate_http_url(f"http://{host}/")


@pytest.mark.parametrize("host", ["orders", "my_service:8080", "订单.test", "orders.test.", "[::1]"])
def test_unusual_hosts_are_accepted(host):
    assert validate_http_url(f"http://{host}/{{id}}") is None


@pytest.mark.parametrize("date", [f"{'9' * 400} Jan 2027 00:00:00 GMT", "1 Jan -5000 00:00:00 GMT"])
def test_retry_after_with_an_impossible_date_is_ignored(date):
    assert backoff.retry_after(date) is None


def test_description_that_redirects_to_no_url_gets_a_clear_error(upstream):
    with pytest.raises(InvalidRequest, match="no URL"):
        openapi.fetch(upstream.on("/", {}, 302, {"Location": "http://["}))


def test_allowed_origin_may_be_typed_as_an_address_bar_shows_it():
    assert origins.is_among("https://app.test", ["https://App.test:443/"])
    assert not origins.is_among("https://app.test:8443", ["https://app.test"])
