"""Registers the demo with the same commands that an operator would type."""

import asyncio
import json
import os
import sys
from pathlib import Path

from reach_sdk import APIError, AsyncClient, ReachError
from reach_site import data_folder

TENANT = "demo"


async def apply_manifest(demo_url: str, **secrets: str) -> None:
    manifest = Path(__file__).with_name("manifest.yaml").read_text(encoding="utf-8")
    await _reach("apply", "-", given=manifest.replace("$DEMO_URL", demo_url), **secrets)


async def keys_for(url: str, agents: list[str]) -> dict[str, str]:
    """A key for the tenant and for each agent, by name. They are kept, so that each start does not add more."""
    file = data_folder.prepared() / "demo-keys.json"
    kept = json.loads(file.read_bytes()) if file.exists() else {}

    async def key(name: str) -> str:
        if name in kept and await _is_accepted(url, kept[name]):
            return str(kept[name])
        return await _reach("key", "create", "--tenant", TENANT, *(["--agent", name] if name in agents else []))

    names = [TENANT, *agents]
    keys = dict(zip(names, await asyncio.gather(*map(key, names)), strict=True))
    draft = file.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(keys))
    draft.replace(file)
    return keys


async def _is_accepted(url: str, key: str) -> bool:
    async with AsyncClient(url, key) as client:
        try:
            await client.tools()
        except APIError as error:
            return error.status != 401
    return True


async def _reach(*words: str, given: str = "", **environment: str) -> str:
    pipe = asyncio.subprocess.PIPE
    command = await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",
        "-m",
        "reach_site",
        *words,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=os.environ | environment,
    )
    try:
        printed, complaint = await command.communicate(given.encode())
    except asyncio.CancelledError:
        command.terminate()
        await command.wait()
        raise
    if command.returncode:
        raise ReachError(f"`reach {' '.join(words)}` failed: {complaint.decode(errors='replace').strip()}")
    return printed.decode().strip()
