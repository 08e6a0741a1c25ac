"""Agents as programs of their own, and what the tests of real processes share."""

import sys
import textwrap

WEBHOOK_SECRET = "whsec_" + "dGVzdC1vbmx5LXNlY3JldC0w" * 2


def start_agent(installation, key, source):
    """`source` defines `handle`."""
    installation.env |= {"REACH_URL": installation.url, "REACH_AGENT_KEY": key}
    program = f"{textwrap.dedent(source)}\nimport reach_sdk\nreach_sdk.Agent(handle).run()"
    return installation.start([sys.executable, "-c", program])


def register(installation, upstream, tool):
    """One tenant with a webhook, and one agent with this tool. Returns their keys."""
    manifest = {
        "tenants": [{"name": "acme"}],
        "tools": [tool],
        "agents": [{"name": "helper", "tenant": "acme", "skills": ["work"], "tools": [tool["name"]]}],
        "endpoints": [
            {"name": "results", "tenant": "acme", "url": upstream.on("/hook", {}), "secret_env": "HOOK_SECRET"}
        ],
    }
    installation.apply(manifest, HOOK_SECRET=WEBHOOK_SECRET)
    return installation.key(tenant="acme"), installation.key(agent="helper")
