"""FastMCP in front of an OpenAPI description: PORT DESCRIPTION UPSTREAM TOKEN."""

import json
import sys

import httpx2
import uvicorn
from fastmcp import FastMCP
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier

port, description, upstream, token = sys.argv[1:]
server = FastMCP.from_openapi(
    json.loads(description),
    client=httpx2.AsyncClient(base_url=upstream, headers={"Authorization": f"Bearer {token}"}, trust_env=False),
    auth=StaticTokenVerifier({token: {"client_id": "bench", "scopes": []}}),
)
application = server.http_app(stateless_http=True, json_response=True)
uvicorn.run(application, host="127.0.0.1", port=int(port), access_log=False, log_level="warning")
