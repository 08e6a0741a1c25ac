import asyncio
import gzip
import socket
from ipaddress import ip_network

import pytest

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
    runtime.run(outbound.close())
    monkeypatch.setattr(outbound, "resolver", Stub)
    url = upstream.on("/", {})
    try:
        for target in (url, url.replace("127.0.0.1", "hook.test")):
            with pytest.raises(outbound.AddressRefused, match=r"^127.0.0.\d is not a public address"):
                send(target, guarded=True)
        assert upstream.seen == []
        assert send(url).status == 200
    finally:
        runtime.run(outbound.close())


def test_cap_counts_decoded_bytes(upstream):
    url = upstream.on("/", gzip.compress(bytes(20_000_000)), headers={"Content-Encoding": "gzip"})
    with pytest.raises(outbound.ReplyTooLarge):
        send(url)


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
