import contextlib
import socket

from django.db import connection

from reach_site import doctor
from registry.models import Credential, Tool
from tests.support.waiting import eventually


def found(level):
    return "\n".join(message for kind, message in doctor.examine() if kind == level)


def test_working_installation_has_no_problem(server, worker, settings, monkeypatch):
    monkeypatch.setenv("REACH_PUBLIC_URL", server)
    settings.REACH_PUBLIC_URL = server
    eventually(lambda: "Workers registered" in found("ok"))
    assert found("problem") == ""
    assert "/readyz answers 200" in found("ok")


def test_each_fault_is_named(tenant, settings, monkeypatch):
    Credential.objects.create(name="orders", tenant=tenant, secret="token")
    Tool.objects.create(name="t", endpoint="https://example.com", credential="order")
    settings.SECRET_KEY = "changed"
    monkeypatch.setenv("REACH_SECRETKEY", "x")
    problems, warnings = found("problem"), found("warning")
    for text in ("short enough to guess", "encrypted with another key", "No worker is running"):
        assert text in problems
    for text in ("Did you mean `REACH_SECRET_KEY`?", "Did you mean `orders`?", "no operator"):
        assert text in warnings


def test_the_sdks_variables_are_not_taken_for_misspelt_settings(db, monkeypatch):
    for name in ("REACH_URL", "REACH_KEY", "REACH_AGENT_KEY"):
        monkeypatch.setenv(name, "x")
    assert "not a setting" not in found("warning")


def test_two_clients_on_one_session_are_a_problem(db, postgresql, monkeypatch):
    assert "pool_mode" not in found("problem")
    monkeypatch.setattr(doctor, "_second_client", lambda: contextlib.nullcontext(connection))
    assert "pool_mode" in found("problem")


def test_stores_that_do_not_answer_are_both_named(installation):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"reach:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        urls = {"DATABASE_URL": f"postgres://{address}/reach", "REDIS_URL": f"redis://{address}"}
        done = installation.run("doctor", check=False, **urls)
    assert (done.returncode, done.stderr) == (1, "")
    assert all(name in done.stdout for name in urls)
    assert "hunter2" not in done.stdout
