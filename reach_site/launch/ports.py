"""The address that a web process listens on."""

import argparse
import errno
import os
import socket

from django.core.exceptions import ImproperlyConfigured


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, help="the port to listen on (8000)")


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise ImproperlyConfigured(f"--port must be between 0 and 65535, not {port}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ImproperlyConfigured(f"Port {port} is already in use. Choose another with --port.") from None
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such host"
        raise ImproperlyConfigured(f"Cannot listen on {host}:{port}: {reason}.") from None


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
