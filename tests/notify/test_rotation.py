import pytest
from django.core.management import CommandError, call_command

from dispatch import actions
from dispatch.models import Task
from dispatch.submitting import Submission, TaskRequest
from notify.models import Bot, ChatMessage, Delivery
from reach_core import crypto
from registry.models import Agent

URL = "http://127.0.0.1:9/hook?token=secret"


def test_a_new_key_opens_callbacks_and_reply_urls(tenant, settings):
    Agent.objects.create(name="worker")
    (task,) = actions.submit([Submission(tenant, TaskRequest(callback=URL))])
    actions.cancel([task.id])
    bot = Bot.objects.create(tenant=tenant, name="bot", type="dingtalk")
    ChatMessage.objects.create(bot=bot, platform_id="1", content={"reply_to": {"webhook": crypto.encrypt(URL)}})
    old, settings.SECRET_KEY = settings.SECRET_KEY, "another key " * 5
    with pytest.raises(CommandError, match=f"reply_to of task {task.id}"):
        call_command("rotate-secrets")
    settings.SECRET_KEY_FALLBACKS = [old]
    call_command("rotate-secrets")
    settings.SECRET_KEY_FALLBACKS = []
    stored = [
        Task.objects.get().reply_to["callback"]["hidden_url"],
        Delivery.objects.get().destination["hidden_url"],
        ChatMessage.objects.get().content["reply_to"]["webhook"],
    ]
    assert [crypto.decrypt(url) for url in stored] == [URL] * 3
