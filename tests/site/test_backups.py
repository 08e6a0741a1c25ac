import contextlib
import io
import stat
from decimal import Decimal

import pytest
from django.core.management import call_command

from reach_core.errors import Conflict, InvalidRequest
from reach_site import backups
from registry.models import Credential, Tenant, Tool
from tests.support.processes import Installation

SCHEMA = {"type": "object", "description": "\x00 \ud83d 查", "default": {"z": 10**30, "a": 1.0}}


@pytest.fixture
def backup(tenant, tmp_path):
    Credential.objects.create(name="orders", tenant=tenant, secret="token-of-orders")
    Tool.objects.create(name="t", endpoint="https://example.com", cost="123456789.000001", request_schema=SCHEMA)
    call_command("backup", tmp_path / "backup.gz", stdout=io.StringIO())
    return tmp_path / "backup.gz"


def test_restore_gives_back_every_value(backup, tenant):
    before = list(Tool.objects.values())
    Tool.objects.all().delete()
    Tenant.objects.create(name="later")
    backups.restore(backup, replace=True)
    assert list(Tool.objects.values()) == before
    assert (before[0]["request_schema"], before[0]["cost"]) == (SCHEMA, Decimal("123456789.000001"))
    assert Credential.objects.get().secret.reveal() == "token-of-orders"
    assert Tenant.objects.get().name == "acme"
    assert Tenant.objects.create(name="next").pk > tenant.pk
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600


def test_restore_refuses_what_would_lose_data(backup, settings):
    Tenant.objects.create(name="later")
    with pytest.raises(Conflict, match="--replace"):
        backups.restore(backup, replace=False)
    whole = backup.read_bytes()
    for damaged in (whole[:-9], whole[: len(whole) // 2], b"tenants: []", b""):
        backup.write_bytes(damaged)
        with pytest.raises(InvalidRequest, match="damaged"):
            backups.restore(backup, replace=True)
    backup.write_bytes(whole)
    settings.SECRET_KEY = "another"
    with pytest.raises(Conflict, match="REACH_SECRET_KEY"):
        backups.restore(backup, replace=True)
    assert Tenant.objects.count() == 2


def test_backup_of_a_running_sqlite_server_carries_on_elsewhere(installation, tmp_path):
    """In the run on PostgreSQL, this is the move from SQLite to PostgreSQL."""
    file = tmp_path / "backup.gz"
    with contextlib.closing(Installation(tmp_path / "old", database_server="")) as old:
        old.apply({"tenants": [{"name": "acme"}], "agents": [{"name": "echo", "skills": ["echo"]}]})
        tenant_key, agent_key = old.key(tenant="acme"), old.key(agent="echo")
        old.up()
        task = old.api(tenant_key).post("/api/v1/tasks", json={"skills": ["echo"], "input": "查\x00"}).json()
        old.run("backup", file)
        assert "already running" in old.run("restore", file, "--replace", check=False).stderr
    installation.env["REACH_SECRET_KEY"] = (tmp_path / "old/data/secret_key").read_text()
    installation.run("restore", file)
    assert "Password" not in installation.up().output

    claim = {"instance": "one", "max": 1, "wait": 20}
    [claimed] = installation.api(agent_key).post("/api/v1/agent/claim", json=claim).json()["tasks"]
    assert (claimed["id"], claimed["input"]) == (task["id"], "查\x00")
    installation.api(claimed["lease"]).post(f"/api/v1/tasks/{task['id']}/complete", json={"result": 1})
    ended = installation.api(tenant_key).get(f"/api/v1/tasks/{task['id']}").json()
    assert (ended["state"], ended["created_at"]) == ("succeeded", task["created_at"])
