import asyncio
import gzip
import random
import socket
import tempfile
import zlib
from ipaddress import ip_network

import pytest
from aiohttp import web

from reach_core import addresses, outbound, runtime


def send(url, method="GET", seconds=10, **options):
    return runtime.run(outbound.send(outbound.Request(method, url), seconds=seconds, **options))


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 0.0.0.0 224.0.0.1 192.0.0.192 "
    ":: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::".split(),
)
def test_private_address_is_not_allowed(address):
    assert not addresses.is_allowed(address)


def test_public_and_listed_addresses_are_allowed():
    assert all(map(addresses.is_allowed, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"]))
    assert addresses.is_allowed("::ffff:10.0.0.1", [ip_network("10.0.0.0/8")])


def test_guard_checks_the_address_a_name_resolves_to(upstream, settings, monkeypatch):
    class Stub:
        async def resolve(self, host, port, family):
            return [
                {"hostname": host, "host": ip, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
                for ip in ("127.0.0.1", "127.0.0.2")
            ]

    settings.REACH_WEBHOOK_ALLOW_NETWORKS = []
    runtime.run(outbound.client.close())
    monkeypatch.setattr(outbound.client, "resolver", Stub)
    url = upstream.on("/", {})
    try:
        for target in (url, url.replace("127.0.0.1", "hook.test")):
            with pytest.raises(outbound.AddressRefused, match=r"^127.0.0.\d is not a public address"):
                send(target, guarded=True)
        assert upstream.seen == []
        assert send(url).status == 200
    finally:
        runtime.run(outbound.client.close())


def test_cap_counts_decoded_bytes(upstream):
    url = upstream.on("/", gzip.compress(bytes(20_000_000)), headers={"Content-Encoding": "gzip"})
    with pytest.raises(outbound.ReplyTooLarge):
        send(url)


@pytest.mark.parametrize("size", [0, 10, 100_000, 3_000_000])
@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("identity", bytes),
        ("GZIP", gzip.compress),
        ("gzip", lambda body: gzip.compress(body[:5]) + gzip.compress(body[5:])),
        ("deflate", zlib.compress),
        ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    ],
)
def test_body_arrives_whole_at_any_size(upstream, size, encoding, pack):
    body = random.Random(1).randbytes(size)
    assert send(upstream.on("/", pack(body), headers={"Content-Encoding": encoding})).body == body


@pytest.mark.parametrize(
    ("encoding", "body"), [("gzip", gzip.compress(b"a" * 99, mtime=0)[:-9]), ("gzip", b"a"), ("br", b"a")]
)
def test_body_that_cannot_be_unpacked_is_an_error(upstream, encoding, body):
    with pytest.raises(outbound.OutboundError, match="could not be decoded"):
        send(upstream.on("/", body, headers={"Content-Encoding": encoding}))


def test_stalled_large_replies_hold_up_no_other(upstream):
    async def stall(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(bytes(2_000_000))
        await asyncio.sleep(60)

    async def healthy_among_stalled():
        stalled = [asyncio.create_task(outbound.send(hung, seconds=60)) for _ in range(10)]
        reply = await outbound.send(healthy, seconds=30)
        waiting = [task.cancel() for task in stalled]
        await asyncio.wait(stalled)
        return len(reply.body), all(waiting)

    hung = outbound.Request("GET", upstream.on("/hung", stall))
    healthy = outbound.Request("GET", upstream.on("/", bytes(9_000_000)))
    assert runtime.run(healthy_among_stalled()) == (9_000_000, True)


def test_reply_that_cannot_be_set_aside_says_so(upstream, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(outbound.OutboundError, match="cannot set a large reply aside: No such file"):
        send(upstream.on("/", bytes(2_000_000)))


def test_failure_tells_whether_the_request_was_sent(upstream):
    with pytest.raises(outbound.TimedOut) as hung:
        send(upstream.on("/", lambda request: asyncio.sleep(60)), seconds=0.5)
    with socket.socket() as closed, pytest.raises(outbound.OutboundError) as refused:
        closed.bind(("127.0.0.1", 0))
        send(f"http://127.0.0.1:{closed.getsockname()[1]}/")
    assert (hung.value.sent, refused.value.sent) == (True, False)


def test_dropped_request_is_not_resent(upstream):
    send(upstream.on("/warm", {}))
    with pytest.raises(outbound.OutboundError):
        send(upstream.on("/", lambda request: request.transport.close()), "DELETE")
    assert [seen.path for seen in upstream.seen] == ["/warm", "/"]


def test_cookies_are_not_kept_and_redirects_not_followed(upstream):
    url = upstream.on("/", {}, status=302, headers={"Set-Cookie": "a=b", "Location": "/next"})
    assert [send(url).status, send(url).status] == [302, 302]
    assert ["Cookie" in seen.headers for seen in upstream.seen] == [False, False]
