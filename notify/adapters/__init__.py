"""One module per channel. Each registers its adapters when it is imported, which happens at first use."""

import functools
import pkgutil
from importlib import import_module

from notify.adapters.base import REGISTERED, Adapter, EndpointAdapter, ReplyAdapter


@functools.cache
def _all() -> dict[str, Adapter]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return REGISTERED


def named(name: str) -> Adapter:
    return _all()[name]


def for_endpoint(name: str) -> EndpointAdapter | None:
    adapter = _all().get(name)
    return adapter if isinstance(adapter, EndpointAdapter) else None


def for_reply(name: str) -> ReplyAdapter | None:
    adapter = _all().get(name)
    return adapter if isinstance(adapter, ReplyAdapter) else None


def endpoint_types() -> list[tuple[str, str]]:
    return [(name, adapter.label) for name, adapter in _all().items() if isinstance(adapter, EndpointAdapter)]
