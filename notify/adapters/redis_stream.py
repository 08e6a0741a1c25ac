"""A Redis Stream in a Redis that the endpoint names.

The server is a tenant's, so this speaks the few lines of the protocol that it needs. A general client
would resolve the name again after the address check, and would read a reply of any size.
"""

import asyncio
import contextlib
import functools
import re
import socket
import ssl
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, unquote, urlsplit

import hiredis
from django.conf import settings
from django.core.exceptions import ValidationError

from notify.adapters.base import HIDDEN, EndpointAdapter, Message, Outcome, register
from reach_core import outbound, runtime, signing

if TYPE_CHECKING:
    from notify.models import Endpoint

Command = tuple[Any, ...]
_gathering: dict[tuple[str, bool], tuple[list[Command], asyncio.Task[list[Outcome]]]] = {}
_tls = functools.cache(ssl.create_default_context)


@register
class RedisStream(EndpointAdapter):
    name = "redis_stream"
    label = "Redis Stream"
    signs = True
    in_flight = 200

    def validate_url(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not url.isprintable() or parts.query or not re.fullmatch(r"(/[0-9]{0,4})?", parts.path):
            raise ValidationError("Enter redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS.")

    def shown(self, url: str) -> str:
        parts = urlsplit(url)
        _, has_login, host = parts.netloc.rpartition("@")
        return parts._replace(netloc=f"{HIDDEN}@{host}").geturl() if has_login else url

    async def send(self, message: Message, to: "Endpoint") -> Outcome:
        body = message.body()
        fields = {"type": message.type, "body": body, **signing.headers(message.id, body, to.signing_secrets())}
        # Messages that were claimed together start together, and share one connection and one write.
        server = (to.full_url, to.guarded)
        if server not in _gathering:
            _gathering[server] = ([], runtime.spawn(_write_gathered(*server)))
        commands, writing = _gathering[server]
        position = len(commands)
        commands.append(("XADD", to.stream, "*", *(part for field in fields.items() for part in field)))
        return (await asyncio.shield(writing))[position]


async def _write_gathered(url: str, guarded: bool) -> list[Outcome]:
    commands, _ = _gathering.pop((url, guarded))
    parts = urlsplit(url)
    try:
        async with asyncio.timeout(settings.REACH_DELIVERY_TIMEOUT_S):
            reader, writer = await _connect(parts, guarded)
            with contextlib.closing(writer):
                # One at a time: after a refused SELECT, the entries would land in the wrong database.
                for command in _opening(parts):
                    writer.write(hiredis.pack_command(command))
                    if (outcome := await _reply(reader)).error:
                        return [outcome] * len(commands)
                writer.writelines(map(hiredis.pack_command, commands))
                return [await _reply(reader) for _ in commands]
    except outbound.AddressRefused as refusal:
        error = refusal.message
    except TimeoutError:
        error = "Redis did not answer in time."
    except OSError as failure:
        error = f"The connection to {parts.hostname} failed: {failure.strerror or failure}."
    except (EOFError, ValueError, asyncio.LimitOverrunError):
        error = "The server closed the connection, or does not speak Redis's protocol."
    return [Outcome(error)] * len(commands)


async def _connect(parts: SplitResult, guarded: bool) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    host, port = parts.hostname or "", parts.port or 6379
    tls = _tls() if parts.scheme == "rediss" else None
    failure: Exception = OSError("the name has no address")
    for address in await outbound.resolver().resolve(host, port, socket.AF_UNSPEC):
        try:
            if guarded:
                outbound.check_address(address["host"], port)
            return await asyncio.open_connection(address["host"], port, ssl=tls, server_hostname=host if tls else None)
        except (OSError, outbound.AddressRefused) as error:
            failure = error
    raise failure


def _opening(parts: SplitResult) -> list[Command]:
    login = [unquote(part) for part in (parts.username, parts.password) if part]
    database = parts.path.strip("/")
    # Without the PING, a server that wants a password would call the first entry a protocol error.
    return [("AUTH", *login) if login else ("PING",), *([("SELECT", database)] if database.strip("0") else [])]


async def _reply(reader: asyncio.StreamReader) -> Outcome:
    line = await reader.readuntil(b"\r\n")
    if line.startswith(b"-"):
        return Outcome(f"Redis refused: {line[1:300].decode(errors='replace').strip()}")
    if line.startswith(b"$"):
        line = await reader.readuntil(b"\r\n")
    elif line not in (b"+OK\r\n", b"+PONG\r\n"):
        raise ValueError
    return Outcome(response=line[:100].decode(errors="replace").strip())
