import json

import pytest
from django.core.exceptions import ValidationError

from dispatch.models import Task
from notify.chat import skills
from notify.models import Bot, ChatMessage
from registry.models import Agent, Tool
from tests.notify.helpers import claimed, everything_stored, settled
from tests.notify.platforms import DingTalk, Feishu, Slack, lark
from tests.support.waiting import eventually


@pytest.fixture
def agent(tenant):
    return Agent.objects.create(name="helper", tenant=tenant, skills=["help", "orders", "refunds"], tools=["order.*"])


def tell(api, bot, request):
    return api().post(f"/chat/{bot.public_id}", **request)


def test_message_goes_through_an_agent_and_a_tool_to_a_card(platform, api, tenant, agent, upstream, worker):
    Tool.objects.create(name="order.get", method="GET", endpoint=upstream.on("/order", {"state": "已发货"}))
    bot = platform.bot(tenant, rules=[{"keywords": ["订单"], "skills": ["orders"]}])
    for _ in range(2):
        assert tell(api, bot, platform.signed(platform.message("查订单 A1"))).status_code == 200
    task, lease = claimed(api, agent)
    assert (task["input"]["text"], task["skills"], task["user_id"]) == ("查订单 A1", ["orders"], f"{platform.type}:U1")
    assert task["session_id"].startswith(platform.type)
    assert task["input"]["raw"].keys() <= platform.message("").keys() and len(task["input"]["raw"]) >= 3
    call = lease.post("/api/v1/tools/order.get/call", json={"arguments": {}}).json()
    lease.post(f"/api/v1/tasks/{task['id']}/progress", json={"message": "held back"})
    lease.post(f"/api/v1/tasks/{task['id']}/complete", json={"result": call["data"]["state"]})
    assert [d.state for d in settled(2)] == ["delivered"] * 2
    receipt, card = platform.texts()
    assert "Accepted" in receipt and "已发货" in card and "Ran: " in card
    assert {conversation for conversation, _ in platform.posted} == {platform.conversation}
    assert Task.objects.count() == 1 and "planted" not in everything_stored()


def test_forged_stale_and_own_messages_make_no_task(platform, api, tenant):
    bot, message = platform.bot(tenant), platform.message("hello")
    refused = [
        platform.signed(message, secret="wrong"),
        platform.signed(message, age=90_000),
        {**platform.signed(message), "headers": {}},
        {"content": b"\xff{"},
        {"content": b'{"encrypt": 5}'},
    ]
    replies = [tell(api, bot, request) for request in refused]
    assert len({reply.text for reply in replies}) == 1 and replies[0].status_code == 401
    assert tell(api, bot, platform.signed(platform.message("echo", own=True))).status_code == 200
    assert tell(api, bot, platform.signed([])).status_code in (400, 401)
    assert not ChatMessage.objects.exists()
    bot.enabled = False
    bot.save()
    assert tell(api, bot, platform.signed(message)).status_code == 404


def test_message_is_acknowledged_and_kept_while_no_worker_runs(platform, api, tenant, agent, request):
    assert tell(api, platform.bot(tenant), platform.signed(platform.message("a\0\ud83d"))).status_code == 200
    request.getfixturevalue("worker")
    assert eventually(Task.objects.first).input["text"] == "a\0\ud83d"
    settled()


def test_full_queue_gets_a_polite_answer(platform, api, tenant, agent, worker):
    tenant.max_pending_tasks = 0
    tenant.save()
    tell(api, platform.bot(tenant), platform.signed(platform.message("hello")))
    settled()
    assert "try again later" in platform.texts()[0] and not Task.objects.exists()


def test_slack_challenge_direct_messages_and_typed_text(api, tenant, agent, upstream, settings, worker):
    slack = Slack(upstream, settings)
    bot = slack.bot(tenant)
    assert tell(api, bot, slack.signed({"type": "url_verification", "challenge": "c"})).json() == {"challenge": "c"}
    message = slack.message("is a &lt; b at <http://shop.test|shop.test>?")
    message["event"] |= {"type": "message", "channel_type": "channel"}
    tell(api, bot, slack.signed(message))
    assert not ChatMessage.objects.exists()
    message["event"]["channel_type"] = "im"
    tell(api, bot, slack.signed(message))
    settled()
    assert Task.objects.get().input["text"] == "is a < b at shop.test?"
    assert slack.posted[0][0] == "C1/None"


@pytest.mark.parametrize("type", ["feishu", "lark"])
def test_larks_own_dispatcher_and_ours_agree_on_each_request(type, api, tenant, upstream, settings):
    feishu = Feishu(upstream, settings)
    feishu.type = type
    bot, heard = feishu.bot(tenant), []
    builder = lark("event.dispatcher_handler").EventDispatcherHandler.builder("planted-key", "planted-token")
    dispatcher = builder.register_p2_im_message_receive_v1(heard.append).build()
    challenge = {"type": "url_verification", "token": "planted-token", "challenge": "c"}
    message = feishu.signed(feishu.message("hello"))
    requests = [
        ({**feishu.signed(challenge), "headers": {}}, True),
        ({**feishu.signed(challenge | {"token": "wrong"}), "headers": {}}, False),
        (message, True),
        ({**message, "headers": feishu.signed(challenge)["headers"]}, False),
    ]
    for request, genuine in requests:
        raw = lark("core.model").RawRequest()
        raw.uri, raw.body, raw.headers = "/", request["content"].encode(), request["headers"]
        theirs, ours = dispatcher.do(raw), tell(api, bot, request)
        assert (theirs.status_code == 200) == ours.is_success == genuine
        assert not genuine or json.loads(theirs.content).get("challenge") == ours.json().get("challenge")
    opened = lark("core.utils").AESCipher("planted-key").decrypt_str(json.loads(message["content"])["encrypt"])
    assert ChatMessage.objects.get().content["raw"]["event"] == json.loads(opened)["event"]
    assert heard[0].event.message.message_id == ChatMessage.objects.get().platform_id


def test_feishu_rich_text_is_read_and_other_kinds_have_no_text(api, tenant, upstream, settings):
    feishu = Feishu(upstream, settings)
    message = feishu.message("")
    rows = [[{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": " one"}], [{"tag": "a", "text": "two"}]]
    message["event"]["message"] |= {"message_type": "post", "content": json.dumps({"title": "", "content": rows})}
    tell(api, bot := feishu.bot(tenant), feishu.signed(message))
    message["event"]["message"] |= {"message_id": "om_2", "message_type": "merge_forward", "content": "Merged"}
    tell(api, bot, feishu.signed(message))
    assert [stored.content["text"] for stored in ChatMessage.objects.order_by("pk")] == ["one\ntwo", ""]


def test_dingtalk_body_cannot_choose_where_results_go(api, tenant, upstream, settings):
    ding = DingTalk(upstream, settings)
    elsewhere = ding.message("hello") | {"sessionWebhook": f"{ding.url}/elsewhere"}
    assert tell(api, ding.bot(tenant), ding.signed(elsewhere)).status_code == 400


@pytest.mark.parametrize(("kind", "conversation"), [("2", "cid1"), ("1", "U1")])
def test_dingtalk_replies_by_the_api_once_the_webhook_has_expired(
    kind, conversation, api, tenant, agent, upstream, settings, worker
):
    ding = DingTalk(upstream, settings)
    late = ding.message("hello") | {"sessionWebhookExpiredTime": 0, "conversationType": kind}
    tell(api, ding.bot(tenant), ding.signed(late))
    assert settled()[0].state == "delivered" and ding.posted[0][0] == conversation


@pytest.mark.parametrize(
    ("answer", "status", "chosen"),
    [({"skills": ["refunds"]}, 200, ["refunds"]), ({"skill": "orders"}, 200, ["orders"]), ({}, 400, ["help"])],
)
def test_classifier_gives_the_skills_or_the_default_does(
    answer, status, chosen, api, tenant, agent, upstream, settings, worker
):
    ding = DingTalk(upstream, settings)
    Tool.objects.create(name="classify", method="POST", endpoint=upstream.on("/classify", answer, status))
    tell(api, ding.bot(tenant, classifier="classify"), ding.signed(ding.message("money back")))
    settled()
    assert Task.objects.get().skills == chosen and upstream.seen[0].json == {"text": "money back"}


def test_message_that_no_agent_can_take_is_answered(api, tenant, upstream, settings, worker):
    ding = DingTalk(upstream, settings)
    tell(api, ding.bot(tenant, language="zh"), ding.signed(ding.message("hello")))
    settled()
    assert "没有智能体" in ding.texts()[0]


@pytest.mark.parametrize(
    ("text", "chosen"),
    [("My ORDERS", ["a"]), ("ｏｒｄｅｒ", ["a"]), ("查order", ["a"]), ("要退款", ["b"]), ("border", [])],
)
def test_keywords_match_as_people_type(text, chosen):
    rules = [{"keywords": ["order"], "skills": ["a"]}, {"keywords": ["退款"], "skills": ["b"]}]
    assert skills.by_rules(rules, text) == chosen


def test_bot_names_what_it_lacks(tenant):
    with pytest.raises(ValidationError) as raised:
        Bot(tenant=tenant, name="b", type="feishu", secret="s").full_clean()
    assert raised.value.message_dict.keys() == {"token", "app_id", "app_secret", "skills"}
