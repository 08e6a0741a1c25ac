import os
import re
import signal
import socket
import stat
from pathlib import Path

import pytest

from tests.support.processes import free_port, living
from tests.support.waiting import eventually


def sign_in(client, password, **headers):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get("/login/").text)[1]
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": token}
    return client.post("/login/", data=form, headers=headers)


def one_line(done):
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    return line


def test_life_cycle(installation):
    """One test, because each start costs seconds."""
    data = Path(installation.env["REACH_DATA_DIR"]) / ("long " * 30 + "数据")
    data.mkdir(parents=True)
    data.chmod(0o777)
    installation.env["REACH_DATA_DIR"] = str(data)
    api = installation.api()

    first = installation.up()
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert stat.S_IMODE((data / "secret_key").stat().st_mode) == 0o600
    password = re.search(r"Password: (\S+)", first.output)[1]
    assert sign_in(api, password).status_code == 302
    assert "already running" in one_line(installation.run("up", "--port", free_port(), check=False))

    patterns = ["reach_site web", "reach_site worker", "(valkey|redis)-server"]
    killed = {first.child(pattern) for pattern in patterns}
    for pid in killed:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not {first.child(pattern) for pattern in patterns} & {None, *killed})
    eventually(lambda: installation.api().get("/readyz").is_success)

    children = first.descendants()
    first.stop(signal.SIGKILL)
    second = installation.up()
    assert not children.keys() & living().keys()
    assert "Password" not in second.output
    assert api.get("/admin/").status_code == 200

    children = second.descendants()
    assert second.stop(signal.SIGINT) == 0
    assert not children.keys() & living().keys()
    assert "Traceback" not in second.output


def test_an_operator_can_be_added_before_the_first_start(installation):
    words = ("createsuperuser", "--noinput", "--username", "ada", "--email", "ada@example.com")
    assert "created" in installation.run(*words).stdout


def test_taken_port_is_one_line(installation):
    with socket.create_server(("127.0.0.1", installation.port)):
        assert "already in use" in one_line(installation.run("up", "--port", installation.port, check=False))


def test_database_that_does_not_answer_is_one_line_without_its_password(installation):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgres://reach:hunter2@127.0.0.1:{closed.getsockname()[1]}/reach"
        line = one_line(installation.run("up", "--port", installation.port, check=False, DATABASE_URL=url))
    assert "DATABASE_URL" in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("REACH_HEARTBEAT_TIMEOUT_S", "30s"),
        ("REACH_MAX_PENDING_TASKS", "-1"),
        ("REACH_WEBHOOK_ALLOW_NETWORKS", "10.0.0/8"),
        ("REACH_PUBLIC_URL", "reach.example.com"),
        ("REACH_LOG_LEVEL", "loud"),
        ("REACH_DATA_DIR", "/dev/null/data"),
        ("DATABASE_URL", "mysql://reach:hunter2@localhost/reach"),
        ("DATABASE_URL", "postgres://reach:hunter2/x@localhost/reach"),
        ("REDIS_URL", "localhost:6379"),
    ],
)
def test_bad_setting_is_one_line_that_names_it(installation, name, value):
    line = one_line(installation.run("up", "--port", installation.port, check=False, **{name: value}))
    assert name in line
    assert "hunter2" not in line
