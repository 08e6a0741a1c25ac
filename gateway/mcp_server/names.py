"""Tool names as MCP clients and model APIs accept them: at most 64 of `A-Za-z0-9_-`."""

import hashlib
import re
from collections import defaultdict

from registry import lookups
from registry.cache import cached
from registry.models import Tool

MORE, SEARCH, CALL = "reach_more", "reach_search", "reach_call"
_VALID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def _plain(name: str) -> str | None:
    plain = name.replace(".", "_")
    return plain if _VALID.fullmatch(plain) and plain not in (MORE, SEARCH, CALL) else None


def _hashed(name: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:53]}_{hashlib.sha256(name.encode()).hexdigest()[:10]}"


class Names:
    """Of two tools that differ only in `.` and `_`, the older keeps the plain name, so adding one renames nothing."""

    def __init__(self, tool_ids: dict[tuple[int | None, str], int]) -> None:
        self._claims: dict[str, list[tuple[int | None, str]]] = defaultdict(list)
        for owner, name in sorted(tool_ids, key=tool_ids.__getitem__):
            for listed in filter(None, (_plain(name), _hashed(name))):
                self._claims[listed].append((owner, name))

    def real(self, tenant_id: int, listed: str) -> str | None:
        for owner, name in self._claims.get(listed, ()):
            if owner is None or owner == tenant_id:
                return name
        return None

    def listed(self, tenant_id: int, name: str) -> str:
        plain = _plain(name)
        return plain if plain and self.real(tenant_id, plain) == name else _hashed(name)


@cached(Tool)
def names() -> Names:
    return Names(lookups.tool_ids.sync())
