"""deploy/nginx.conf, with only its paths and ports changed, in front of a real server."""

import contextlib
import json
import re
import shutil
import socket
import ssl
import subprocess
from types import SimpleNamespace

import httpx
import pytest
from websockets.sync.client import connect

from tests.site.test_up import sign_in
from tests.support.processes import ROOT, Installation, free_port


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("needs nginx")
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    files = "-keyout privkey.pem -out fullchain.pem"
    subprocess.run(["openssl", *request.split(), *files.split()], cwd=folder, check=True, capture_output=True)
    with contextlib.closing(Installation(folder)) as installation:
        config = (ROOT / "deploy/nginx.conf").read_text()
        for theirs, ours in {
            "127.0.0.1:8000": f"127.0.0.1:{installation.port}",
            "listen 443": f"listen 127.0.0.1:{port}",
            "listen 80": f"listen 127.0.0.1:{free_port()}",
            "/etc/ssl/reach": folder,
            "/var/log/nginx": folder,
        }.items():
            config = config.replace(theirs, str(ours))
        temporary = "".join(f"{kind}_temp_path {folder};" for kind in "client_body proxy fastcgi uwsgi scgi".split())
        main = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {temporary} {config} }}")
        url = installation.env["REACH_PUBLIC_URL"] = f"https://localhost:{port}"
        proxy = installation.start([nginx, "-e", "stderr", "-c", folder / "nginx.conf"])
        installation.apply({"tenants": [{"name": "acme"}], "agents": [{"name": "echo", "skills": ["echo"]}]})
        server = installation.up()
        proxy.wait_for((folder / "pid").exists)
        tls = ssl.create_default_context(cafile=folder / "fullchain.pem")
        with httpx.Client(base_url=url, verify=tls, timeout=60) as client:
            yield SimpleNamespace(
                installation=installation,
                url=url,
                port=port,
                tls=tls,
                client=client,
                password=re.search(r"Password: (\S+)", server.output)[1],
                tenant=bearer(installation.key(tenant="acme")),
                agent=bearer(installation.key(agent="echo")),
            )


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_deployment_checks_are_clean(site):
    assert "no issues" in site.installation.run("check", "--deploy", "--fail-level", "WARNING").stdout


def test_operator_signs_in_only_from_the_public_origin(site):
    assert sign_in(site.client, site.password, Origin="https://example.com").status_code == 403
    reply = sign_in(site.client, site.password, Origin=site.url)
    assert reply.status_code == 302
    assert all("Secure" in cookie for cookie in reply.headers.get_list("Set-Cookie"))
    assert "max-age" in reply.headers["Strict-Transport-Security"]
    assert site.client.get("/admin/").status_code == 200


def test_around_the_proxy_pages_redirect_and_probes_answer(site):
    direct = site.installation.api()
    assert direct.get("/login/").headers["Location"] == f"{site.url}/login/"
    assert direct.get("/readyz", headers={"Host": "10.1.2.3:8000"}).status_code == 200
    assert site.client.get("/login/", headers={"Host": "example.com"}).status_code == 400


def test_events_arrive_as_they_happen_over_sse_and_websocket(site):
    client = site.client
    body = {"skills": ["echo"], "input": "hello"}
    task = client.post("/api/v1/tasks", json=body, headers=site.tenant).json()["id"]
    claim = client.post("/api/v1/agent/claim", json={"instance": "one", "max": 1, "wait": 20}, headers=site.agent)
    lease = bearer(claim.json()["tasks"][0]["lease"])
    streaming = {**site.tenant, "Accept": "text/event-stream"}
    with (
        client.stream("GET", f"/api/v1/tasks/{task}/events", headers=streaming) as sse,
        connect(
            f"wss://localhost:{site.port}/ws/tasks/{task}",
            sock=socket.create_connection(("127.0.0.1", site.port)),
            ssl=site.tls,
            origin=site.url,
            additional_headers=site.tenant,
        ) as websocket,
    ):
        lines = sse.iter_lines()
        # Each event is read before the next is caused, so a buffering proxy would stall here.
        for report, data, event in [
            ("progress", {"message": "halfway"}, "task.progress"),
            ("complete", {"result": 1}, "task.succeeded"),
        ]:
            client.post(f"/api/v1/tasks/{task}/{report}", json=data, headers=lease).raise_for_status()
            assert any(event in line for line in lines)
            assert any(json.loads(frame)["type"] == event for frame in websocket)


def test_large_bodies_pass_and_links_name_the_public_address(site):
    tasks = [{"skills": ["echo"], "input": "x" * 10_000}] * 300
    site.client.post("/api/v1/tasks/batch", json={"tasks": tasks}, headers=site.tenant).raise_for_status()
    assert site.client.get("/api/v1/tasks", headers=site.tenant).json()["next"].startswith(f"{site.url}/api/v1/")
