"""`reach up --demo`, and the docs and examples that build on it."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from reach_sdk import Client
from tests.support.processes import ROOT, Installation

FINISHED = "The demo is finished"
QUESTION, ADVICE = "Refund stuck in pending", "replay its last notification"


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_shell(demo, script):
    shell = demo.start(["bash", "-ec", f'cd "$0"\n{script}', str(ROOT)])
    assert shell.popen.wait(120) == 0, shell.output
    return shell.output


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with contextlib.closing(Installation(tmp_path_factory.mktemp("demo"))) as installation:
        del installation.env["REACH_WEBHOOK_ALLOW_NETWORKS"]
        installation.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        installation.env["REACH_URL"] = installation.url
        installation.running = installation.up("--demo")
        installation.running.wait_for(f"{FINISHED}|The demo stopped")
        yield installation


@pytest.fixture(scope="module")
def quickstart(demo):
    """What the quickstart's commands print. The keys that they make stay in the environment."""
    start, activate, *steps = snippets("docs/quickstart.md", "sh")
    assert (start, activate) == ("scripts/start\n", ". .venv/bin/activate\n")
    script = "".join(steps).replace("http://127.0.0.1:8000", demo.url)
    printed = run_shell(demo, f"trap 'kill $! 2>/dev/null || :' EXIT\n{script}wait $!\nenv | grep '^REACH_.*KEY='")
    demo.env |= dict(re.findall(r"^(REACH_\w*KEY)=(.*)", printed, re.M))
    return printed


@pytest.fixture
def client(demo, quickstart):
    with Client(demo.url, demo.env["REACH_KEY"]) as client:
        yield client


@contextlib.contextmanager
def working(demo, *command):
    agent = demo.start(command)
    try:
        yield agent
    finally:
        status = agent.stop()
    assert status == 0, agent.output


def test_the_demo_tells_its_story_and_its_curl_line_works(demo):
    printed = demo.running.output
    assert "signature verified" in printed
    assert f"{demo.url}/board/" in printed
    assert int(re.search(r"saved [\d,]+ tokens \((\d+)%\)", printed)[1]) >= 80
    task = json.loads(run_shell(demo, re.search(r"curl .*", printed)[0]))
    assert task["state"] == "succeeded"
    notified = task["result"]["notified"]
    assert sum(len(sent["tickets"]) for sent in notified) == task["result"]["high_priority"] > 0
    assert all(", ".join(sent["tickets"]) in printed for sent in notified)
    assert "Traceback" not in printed


def test_the_quickstart(quickstart):
    assert ADVICE in quickstart
    assert "Halt the staged rollout" in quickstart


def test_the_demos_export_applies_from_another_terminal(demo):
    assert demo.run("apply", "-", input=demo.run("export").stdout).stdout.startswith("0 created, 0 updated")


def test_the_docs_show_the_examples_as_they_are():
    docs = (ROOT / "docs/quickstart.md").read_text() + (ROOT / "docs/examples.md").read_text()
    for example in (ROOT / "examples").glob("*.*"):
        assert example.read_text() in docs, example.name
    [recipe] = snippets("docs/examples.md", "yaml")
    assert recipe.removeprefix("tools:\n") in (ROOT / "reach_site/demo/manifest.yaml").read_text()


SDK_SNIPPETS = snippets("docs/sdk.md", "python") + snippets("sdk/README.md", "python")


def test_the_sdk_manuals_agents(demo, client):
    for source in filter(lambda source: "Agent(" in source, SDK_SNIPPETS):
        with working(demo, sys.executable, "-c", source):
            assert client.run("answer", QUESTION, timeout=60)


def test_the_sdk_manuals_clients(demo, quickstart):
    with working(demo, sys.executable, ROOT / "examples/plain_agent.py"):
        for source in filter(lambda source: "Agent(" not in source, SDK_SNIPPETS):
            done = subprocess.run([sys.executable, "-c", source], env=demo.env, capture_output=True, timeout=90)
            assert ADVICE in done.stdout.decode(), done.stderr


@pytest.mark.parametrize("example", ["langchain_agent", "pydantic_ai_agent"])
def test_a_frameworks_agent_works_under_its_scripted_model(demo, client, example):
    with working(demo, sys.executable, Path(__file__).with_name("scripted_models.py"), example):
        task = client.wait(client.submit("answer", QUESTION), timeout=90)
    assert ADVICE in task.result
    assert [(call.tool, call.status) for call in client.calls(task=task.id)] == [("kb.search", "ok")]


def test_the_curl_agent(demo, client):
    agent = demo.start([ROOT / "examples/curl_agent.sh"])
    try:
        assert ADVICE in client.run("answer", QUESTION + ' "$(quoted)" \\n', timeout=60)
        assert "query" in client.wait(client.submit("answer", {}), timeout=60, check=False).error["message"]
    finally:
        agent.kill()


def test_the_demo_runs_again_in_the_same_folder_with_no_more_keys(demo):
    keys = demo.run("key", "list").stdout
    assert demo.running.stop() == 0
    assert "Traceback" not in demo.running.output
    demo.running = demo.up("--demo")
    demo.running.wait_for(f"{FINISHED}|The demo stopped")
    assert "signature verified" in demo.running.output
    assert demo.run("key", "list").stdout == keys
