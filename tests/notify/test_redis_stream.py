import subprocess

import pytest
import redis
from django.core.exceptions import ValidationError
from standardwebhooks import Webhook

from reach_site.launch import redis_program
from tests.notify.helpers import ended_task, ended_tasks, endpoint, settled
from tests.support.processes import free_port


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    """A tenant's own Redis."""
    port = free_port()
    options = ["--port", str(port), "--bind", "127.0.0.1", "--save", "", "--requirepass", "pass@word"]
    command = [redis_program.find_or_install(), *options, "--dir", tmp_path_factory.mktemp("redis")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if b"Ready to accept" in line)
        yield port
        process.terminate()


def test_results_reach_the_stream_signed(tenant, worker, port):
    url = f"redis://:pass%40word@127.0.0.1:{port}/3"
    stream = endpoint(tenant, url, type="redis_stream", stream="results")
    assert stream.url == f"redis://…@127.0.0.1:{port}/3"
    ended_tasks(tenant, 300)
    assert {d.state for d in settled(300)} == {"delivered"}
    with redis.Redis.from_url(url, decode_responses=True) as client:
        entries = [fields for _, fields in client.xrange("results")]
    bodies = [Webhook(stream.secret.reveal()).verify(fields["body"], fields) for fields in entries]
    assert sorted(body["data"]["result"] for body in bodies) == list(range(300))


@pytest.mark.parametrize(
    ("login", "database", "reason"),
    [(":wrong@", 0, "WRONGPASS"), ("", 0, "NOAUTH"), (":pass%40word@", 99, "out of range")],
)
def test_refusal_is_a_failure_with_the_reason(tenant, worker, port, login, database, reason):
    endpoint(tenant, f"redis://{login}127.0.0.1:{port}/{database}", type="redis_stream")
    ended_task(tenant)
    [delivery] = settled()
    assert delivery.state == "failed" and reason in delivery.last_error


def test_address_rule_applies(tenant, worker, port, settings):
    settings.REACH_WEBHOOK_ALLOW_NETWORKS = []
    with pytest.raises(ValidationError, match="not a public address"):
        endpoint(tenant, f"redis://127.0.0.1:{port}", type="redis_stream")
    with pytest.raises(ValidationError, match="Enter redis://"):
        endpoint(tenant, "unix:///redis.sock", type="redis_stream")
    endpoint(tenant, f"redis://:pass%40word@localhost:{port}", type="redis_stream")
    ended_task(tenant)
    assert "REACH_WEBHOOK_ALLOW_NETWORKS" in settled()[0].last_error


def test_server_that_is_not_redis_is_named_as_such(tenant, worker, upstream):
    endpoint(tenant, upstream.url.replace("http", "redis"), type="redis_stream")
    ended_task(tenant)
    assert "does not speak Redis" in settled()[0].last_error
