import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from notify.adapters import slack
from notify.adapters.base import Message
from notify.chat import cards
from notify.models import Delivery, Endpoint
from reach_core import jsonio
from tests.notify.helpers import ended_task, ended_tasks, endpoint, everything_stored, settled
from tests.notify.platforms import ROBOT_SECRET, DingTalk, Feishu, Slack
from tests.support.waiting import eventually

HOSTILE = '<!channel> <@U1> @here <at id=all></at> <at user_id="all">all</at> *b* [x](http://a.test) \0 \ud83d'


def group(platform, tenant, **fields):
    return endpoint(tenant, platform.url + platform.hook, type=platform.type, **{"secret": ROBOT_SECRET, **fields})


def test_card_shows_result_state_and_timings(platform, tenant, worker):
    group(platform, tenant)
    task = ended_task(tenant, result={"open": 2, "tickets": [{"id": 7, "owner": "billing-team"}]}, agent_name="triage")
    assert [d.state for d in settled()] == ["delivered"]
    [text] = platform.texts()
    for part in (
        "Task succeeded",
        "open: 2\ntickets:\n  - id: 7\n    owner: billing-team",
        "Agent: triage",
        "Waited: ",
    ):
        assert part in text
    assert str(task.pk) in text and "planted" not in everything_stored()


def test_huge_hostile_failure_stays_inert_and_within_the_limits(platform, tenant, worker):
    group(platform, tenant, language="zh")
    error = {"code": "failed", "message": HOSTILE + '汉"<&😀\n' * 20_000}
    ended_task(tenant, "task.failed", error=error, progress=HOSTILE * 50, skills=["<!everyone>" * 18] * 50)
    assert [d.state for d in settled()] == ["delivered"]
    [text] = platform.texts()
    assert "任务失败" in text and "已截断" in text and "最后进度" in text and text.count("汉") > 300


@pytest.mark.parametrize("kind", [Feishu, DingTalk])
def test_error_code_in_a_200_is_a_failure_with_the_reason(kind, upstream, settings, tenant, worker):
    group(kind(upstream, settings), tenant, secret="wrong")
    ended_task(tenant)
    [delivery] = settled()
    assert delivery.state == "failed" and "sign match fail" in delivery.last_error


def test_slack_error_in_a_200_is_a_failure_with_the_reason(upstream, tenant, worker):
    endpoint(tenant, upstream.on("/hook", {"ok": False, "error": "is_archived"}), type="slack")
    ended_task(tenant)
    assert [(d.state, d.last_error) for d in settled()] == [("failed", "Slack answered 200: is_archived")]


def test_deleted_dingtalk_robot_disables_its_endpoint(upstream, tenant, worker):
    endpoint(tenant, upstream.on("/robot/send", {"errcode": 400102, "errmsg": "bot is stopped"}), type="dingtalk")
    ended_task(tenant)
    settled()
    assert "bot is stopped" in Endpoint.objects.get(enabled=False).disabled_reason


def test_burst_stays_within_a_robots_rate_even_from_two_endpoints(upstream, settings, tenant, worker):
    platform = DingTalk(upstream, settings)
    group(platform, tenant, name="one")
    group(platform, tenant, name="two")
    ended_tasks(tenant, 15)
    eventually(lambda: Delivery.objects.filter(state="delivered").count() == 20)
    endpoint(tenant, upstream.on("/marker", {}), "marker")
    ended_task(tenant)
    eventually(lambda: Delivery.objects.filter(state="delivered").count() == 21)
    assert Delivery.objects.filter(state="pending", attempt_count=0).count() == 12


@pytest.mark.parametrize(("kind", "count"), [(Slack, 2), (Feishu, 7)])
def test_burst_goes_on_when_the_window_opens(kind, count, upstream, settings, tenant, worker):
    platform = kind(upstream, settings)
    group(platform, tenant)
    ended_tasks(tenant, count)
    assert [d.state for d in settled(count)] == ["delivered"] * count and len(platform.posted) == count


pieces = st.lists(st.tuples(st.sampled_from('a<&汉😀\n" '), st.integers(1, 2500)), max_size=8)


@given(pieces)
def test_slack_sections_fit_and_lose_nothing(pieces):
    text = "".join(character * count for character, count in pieces)
    sections = slack._sections(text)
    assert all(len(html.escape(section, quote=False)) <= 3000 for section in sections)
    assert "".join("".join(sections).split()) == "".join(text.split())


@given(pieces, st.integers(200, 9000))
def test_fitting_keeps_as_much_as_fits(pieces, limit):
    text = "".join(character * count for character, count in pieces)
    card = cards.of_message(Message("1", "alert.fired", None, {"summary": text}), "en")
    fitted = cards.fitted(card, lambda card: card.text, limit)
    assert len(jsonio.dumps(fitted)) <= limit
    assert fitted == card.text or len(jsonio.dumps(fitted)) > limit - 4
