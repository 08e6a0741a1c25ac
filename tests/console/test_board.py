import json

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from dispatch import reporting
from reach_core import hints
from reach_site.console.board import consumer, snapshots
from reach_site.console.signin.roles import Role
from tests.support.browser import make_user, signed_in
from tests.support.waiting import eventually


def board(server, user, origin=None):
    name = settings.SESSION_COOKIE_NAME
    cookie = {"Cookie": f"{name}={signed_in(user).cookies[name].value}"} if user else {}
    return connect(f"ws{server[4:]}/ws/board", origin=origin or server, additional_headers=cookie, proxy=None)


def ids(snapshot):
    return {name: [card["id"] for card in cards] for name, cards in snapshot["columns"].items() if cards}


def test_a_page_on_another_port_cannot_open_the_board(server, operator):
    with pytest.raises(InvalidStatus):
        board(server, operator, origin="http://127.0.0.1:1")


@pytest.mark.parametrize("role", [None, Role.MEMBER])
def test_only_staff_hear_anything(server, role):
    with board(server, role and make_user("member", role)) as socket, pytest.raises(ConnectionClosed) as closed:
        socket.send("{}")
        socket.recv(20)
    assert closed.value.rcvd.code == consumer.SIGNED_OUT


def test_a_viewer_who_loses_access_is_cut_off(server, operator, world, monkeypatch):
    monkeypatch.setattr(consumer, "RECHECK_SECONDS", 0)
    with board(server, operator) as socket, pytest.raises(ConnectionClosed):
        socket.send("{}")
        socket.recv(20)
        User.objects.update(is_active=False)
        world.submit(input="private")
        while True:
            assert "private" not in socket.recv(20)


def test_a_burst_is_coalesced_and_nothing_runs_once_the_viewer_leaves(server, operator, world):
    with board(server, operator) as socket:
        socket.send("{}")
        times = [json.loads(socket.recv(20))["now"]]
        for _ in range(20):
            world.submit(25)
        message = {}
        while message.get("counts", {}).get("waiting") != 500:
            message = json.loads(socket.recv(20))
            times.append(message["now"])
    assert len(times) - 1 <= (times[-1] - times[0]) / consumer.PAUSE_SECONDS + 1
    assert len(message["columns"]["waiting"]) == snapshots.CARDS
    eventually(lambda: "tasks" not in hints._watches)


@pytest.mark.parametrize(
    ("given", "title"),
    [
        ('Plain "words"', 'Plain "words"'),
        ({"text": "long " * 100}, f"{'long ' * 40}"[:199] + "…"),
        ({"days": 7, "team": "billing"}, 'work · days: 7, team: "billing"'),
        (None, "work"),
    ],
)
def test_a_card_says_what_its_task_is_about(world, given, title):
    world.submit(input=given)
    assert snapshots.take(snapshots.View())["columns"]["waiting"][0]["title"] == title


def test_filters_narrow_every_column(world, outsider):
    done, failed, running = (world.start(session_id="s-1") for _ in range(3))
    world.report(done, reporting.Complete())
    world.report(failed, reporting.Fail(error="no"))
    other = world.start(tenant=outsider, user_id="u-2")
    ours = {"running": [running.id], "succeeded": [done.id], "failed": [failed.id]}
    assert ids(snapshots.take(snapshots.View(tenant=world.tenant.pk))) == ours
    assert ids(snapshots.take(snapshots.View(text="S-1", agent="triage"))) == ours
    assert ids(snapshots.take(snapshots.View(text="u-2"))) == {"running": [other.id]}
    assert ids(snapshots.take(snapshots.View(agent="nobody"))) == {}


def test_a_filter_looks_further_back_when_the_latest_tasks_have_too_few_matches(world, monkeypatch):
    monkeypatch.setattr(snapshots, "_FILTERED_AMONG", (1, 10))
    held = [world.start(user_id=user) for user in ("sought", "other", "other")]
    for each in held:
        world.report(each, reporting.Fail(error="no"))
    assert ids(snapshots.take(snapshots.View(text="sought"))) == {"failed": [held[0].id]}


@pytest.mark.parametrize(("took", "worked", "rest"), [(0.01, 0.01, 0.25), (0.4, 0.02, 0.4), (0.5, 0.5, 2), (9, 9, 5)])
def test_the_board_backs_off_for_its_own_work_more_than_for_waiting(took, worked, rest):
    assert consumer._rest_after(took, worked) == rest
