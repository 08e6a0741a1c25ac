"""Given a server's URL, fetches the pages that need no login and every static file that they name."""

import re
import sys

import httpx

with httpx.Client(base_url=sys.argv[1], follow_redirects=True, timeout=60) as client:
    client.get("/api/schema").raise_for_status()
    for page in ("/admin/", "/board/", "/portal/", "/api/docs"):
        files = re.findall(r'"(/static/[^"]+)"', client.get(page).raise_for_status().text)
        assert files, f"{page} names no static file"
        for file in files:
            client.get(file).raise_for_status()
