"""What is allowed, but may not be what was meant. A name that matches nothing yet may be supplied later."""

import re
from collections.abc import Iterator

from reach_core.shapes import did_you_mean
from reach_site.manifest.directory import Directory
from reach_site.manifest.reading import Entry
from registry.models import Agent, Credential, Tool

_COMMA = re.compile("[,\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}]")


def warnings(entries: list[Entry], directory: Directory) -> Iterator[str]:
    reported = set()
    for entry in entries:
        row, tenant = entry.draft, entry.names.get("tenant")
        if isinstance(row, Tool) and row.credential and (tenant, row.credential) not in reported:
            reported.add((tenant, row.credential))
            known = _visible(directory, Credential, tenant)
            if row.credential not in known:
                hint = did_you_mean(row.credential, known)
                yield f"{entry.where}: credential: There is no credential `{row.credential}` yet.{hint}"
        if isinstance(row, Agent):
            for skill in filter(_COMMA.search, row.skills):
                yield f"{entry.where}: skills: `{skill}` is one skill. A list needs plain commas, outside any quotes."
        if isinstance(row, Agent) and row.tools:
            known = _visible(directory, Tool, tenant)
            for pattern in row.tools:
                if pattern not in known and not any(map(Agent(tools=[pattern]).may_call, known)):
                    yield f"{entry.where}: tools: `{pattern}` matches no tool yet.{did_you_mean(pattern, known)}"


def _visible(directory: Directory, model: type, tenant: str | None) -> set[str]:
    return {name for owner, name in directory.rows(model) if tenant is None or owner in (tenant, None)}
