"""Plants secrets in real processes, has every outside party echo them, and then looks for them everywhere."""

import base64
import contextlib
import json
import sqlite3
import zlib
from pathlib import Path

import psycopg
import redis
from aiohttp import web

from reach_core import signing
from tests.support.waiting import eventually

KINDS = {
    "bearer": {},
    "basic": {"username": "user"},
    "header": {"parameter": "X-Key"},
    "query": {"parameter": "key"},
    "oauth2_client_credentials": {"client_id": "client"},
}


def echo(status):
    async def reply(request):
        seen = {"target": request.raw_path, "headers": dict(request.headers), "body": await request.text()}
        return web.json_response(seen, status=status)

    return reply


def database_rows(installation):
    if url := installation.env.get("DATABASE_URL"):
        connection, listing = psycopg.connect(url), "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    else:
        connection = sqlite3.connect(Path(installation.env["REACH_DATA_DIR"], "reach.sqlite3"))
        listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with contextlib.closing(connection):
        tables = [name for (name,) in connection.execute(listing).fetchall()]
        return {name: repr(connection.execute(f'SELECT * FROM "{name}"').fetchall()) for name in tables}


def redis_values(client):
    reads = {
        b"string": ["GET"],
        b"hash": ["HGETALL"],
        b"set": ["SMEMBERS"],
        b"list": ["LRANGE", 0, -1],
        b"zset": ["ZRANGE", 0, -1],
        b"stream": ["XRANGE", "-", "+"],
        b"none": ["EXISTS"],
    }
    for key in client.scan_iter():
        command, *rest = reads[client.type(key)]
        value = client.execute_command(command, key, *rest)
        with contextlib.suppress(zlib.error, TypeError):
            value = zlib.decompress(value)
        yield repr(key), repr((key, value))


def test_no_secret_is_stored_logged_or_shown_in_the_clear(installation, upstream):
    planted = {
        kind.upper(): f"planted-{kind}-7f3a9c" for kind in [*KINDS, "signing", "bot", "access", "callback", "old"]
    }
    planted["HOOK"] = signing.new_secret()
    server = {"REACH_SECRET_KEY": "planted-server-key" * 3, "REACH_METRICS_TOKEN": "planted-metrics-token"}
    installation.env.update(server, REACH_LOG_LEVEL="DEBUG", REACH_SLACK_API_URL=upstream.url)
    installation.redis()
    installation.web()
    store = redis.Redis.from_url(installation.env["REDIS_URL"])
    upstream.on("*", echo(400))
    upstream.on("/works", echo(200))
    token_url = upstream.on("/token", {"access_token": planted["ACCESS"], "token_type": "Bearer", "expires_in": 3600})
    credentials = [{"name": kind, "type": kind, "secret_env": kind.upper(), **more} for kind, more in KINDS.items()]
    credentials[-1]["token_url"] = token_url
    credentials.append({**credentials[-1], "name": "refused", "token_url": f"{upstream.url}/refuses"})
    tools = [
        {"name": f"{row['name']}.{path}", "credential": row["name"], "endpoint": f"{upstream.url}/{path}", **more}
        for row in credentials
        for path, more in (("works", {"method": "GET", "trim": {"max_text_chars": 20}}), ("fails", {"method": "POST"}))
    ]
    own = {"tenant": "acme"}
    manifest = {
        "tenants": [{"name": "acme"}],
        "agents": [{"name": "a", "skills": ["s"], "tools": ["*"], **own}],
        "credentials": [row | own for row in credentials],
        "tools": tools,
        "endpoints": [{"name": "hook", "url": f"{upstream.url}/hook", "secret_env": "HOOK", **own}],
        "bots": [{"name": "bot", "type": "slack", "secret_env": "SIGNING", "token_env": "BOT", "skills": ["s"], **own}],
    }
    shown = [installation.apply(manifest, **planted).stdout]
    keys = [installation.key(tenant="acme"), installation.key(agent="a")]
    tenant, agent = map(installation.api, keys)
    for secret in ("OLD", "BEARER"):
        shown.append(tenant.put("/api/v1/credentials/bearer", json={"secret": planted[secret]}).raise_for_status().text)
    submitted = {"skills": ["s"], "callback": f"{upstream.url}/callback?token={planted['CALLBACK']}"}
    task = tenant.post("/api/v1/tasks", json=submitted).json()["id"]
    (held,) = agent.post("/api/v1/agent/claim", json={"instance": "one", "wait": 20}).json()["tasks"]
    lease = installation.api(held["lease"])
    for tool in tools:
        for background in (False, True):
            shown.append(lease.post(f"/api/v1/tools/{tool['name']}/call", json={"background": background}).text)
    lease.post(f"/api/v1/tasks/{task}/complete", json={}).raise_for_status()

    queued = [json.loads(zlib.decompress(store.hget(key, "data"))) for key in store.keys("rq:job:*")]
    assert queued and {job[0] for job in queued} == {"reach_core.jobs.run"}
    installation.worker()

    def results(path):
        return tenant.get(f"/api/v1/{path}").json()["results"]

    eventually(lambda: sum(bool(row["last_error"]) for row in results("deliveries")) == 2, 60)
    eventually(lambda: [row["status"] != "pending" for row in results("calls")] == [True] * 2 * len(tools), 60)
    shown += [tenant.get(f"/api/v1/deliveries/{row['id']}").text for row in results("deliveries")]
    shown += [tenant.get(f"/api/v1/calls/{row['id']}/data").text for row in results("calls")]
    shown += [tenant.get(f"/api/v1/{path}").text for path in ("credentials", "endpoints", "tasks", "calls", "tools")]
    shown += [installation.run("export").stdout, installation.api(server["REACH_METRICS_TOKEN"]).get("/metrics").text]

    sent = repr(upstream.seen) + repr([dict(seen.headers) for seen in upstream.seen])
    assert all(planted[name] in sent for name in ("BEARER", "HEADER", "QUERY", "ACCESS", "CALLBACK"))
    pairs = (f"user:{planted['BASIC']}", f"client:{planted['OAUTH2_CLIENT_CREDENTIALS']}")
    encoded = [base64.b64encode(pair.encode()).decode() for pair in pairs]
    assert all(secret in sent for secret in encoded)
    sought = ["planted-", planted["HOOK"].removeprefix("whsec_"), *encoded, *(key[9:] for key in keys), held["lease"]]
    places = {
        **database_rows(installation),
        **dict(redis_values(store)),
        **{f"log {process.pid}": process.output for process in installation.processes},
        **{f"reply {number}": text for number, text in enumerate(shown)},
    }
    leaks = [
        (place, text[max(0, text.index(secret) - 80) :][:160])
        for place, text in places.items()
        for secret in sought
        if secret in text
    ]
    assert not leaks
