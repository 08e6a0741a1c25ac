import asyncio
import socket
from datetime import timedelta

import pytest
from aiohttp import web
from django.core.exceptions import ValidationError
from django.utils import timezone
from standardwebhooks import Webhook, WebhookVerificationError

from notify import actions
from notify.models import Delivery, Endpoint
from reach_core import outbound, runtime
from reach_core.errors import Conflict
from reach_site.settings import notify as defaults
from registry.models import Agent, Revision
from tests.notify.helpers import claimed, ended_task, endpoint, everything_stored, happen, running_task, settled
from tests.support.waiting import eventually


def verified(seen, secret):
    return Webhook(secret).verify(seen.body, dict(seen.headers))


def answers(*statuses, **headers):
    """Answers with each status in turn, and then with 200."""
    left = list(statuses)
    return lambda request: web.Response(status=left.pop(0) if left else 200, headers=headers, text="so it goes")


def test_result_arrives_signed_and_only_at_its_own_tenant(tenant, outsider, upstream, worker):
    hook = endpoint(tenant, upstream.on("/hook", {}))
    endpoint(outsider, upstream.on("/other", {}))
    endpoint(None, upstream.on("/operator", {}))
    task = running_task(tenant, input="问")
    happen(task, "task.progress", {"message": "half"})
    happen(task, "task.succeeded", result={"text": "a\0b \ud83d", "big": 2**70})
    [delivery] = settled()
    [seen] = upstream.seen
    body = verified(seen, hook.secret.reveal())
    assert (seen.path, body["type"], body["data"]["id"]) == ("/hook", "task.succeeded", str(task.pk))
    assert body["data"]["result"] == task.result
    assert seen.headers["webhook-id"] == str(delivery.pk)
    assert seen.headers["traceparent"].startswith(f"00-{task.trace_id}-")
    assert [(attempt.status, attempt.error) for attempt in delivery.attempts.all()] == [(200, "")]


def test_retries_keep_the_id_and_the_body_and_are_all_recorded(tenant, upstream, worker):
    hook = endpoint(tenant, upstream.on("/hook", answers(500, 404)))
    ended_task(tenant)
    [delivery] = settled()
    assert delivery.state == "delivered"
    assert len({(seen.headers["webhook-id"], seen.body) for seen in upstream.seen}) == 1
    assert [(a.number, a.status, a.response) for a in delivery.attempts.all()] == [
        (1, 500, "so it goes"),
        (2, 404, "so it goes"),
        (3, 200, "so it goes"),
    ]
    hook.refresh_from_db()
    assert hook.failing_since is None


def test_default_schedule_starts_within_seconds_and_lasts_about_a_day():
    schedule = defaults.REACH_DELIVERY_RETRY_S
    assert schedule[0] <= 5 and schedule == sorted(schedule)
    assert 22 <= sum(schedule) * 1.125 / 3600 <= 26


def test_name_that_fails_to_resolve_once_is_retried(tenant, upstream, worker, monkeypatch):
    class Flaky:
        asked = 0

        async def resolve(self, host, port, family):
            Flaky.asked += 1
            if Flaky.asked == 1:
                raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
            return [
                {"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
            ]

    runtime.run(outbound.client.close())
    monkeypatch.setattr(outbound.client, "resolver", Flaky)
    endpoint(tenant, upstream.on("/hook", {}).replace("127.0.0.1", "receiver.test"))
    ended_task(tenant)
    [delivery] = settled()
    runtime.run(outbound.client.close())
    assert "name resolution" in delivery.attempts.first().error
    assert [seen.headers["webhook-id"] for seen in upstream.seen] == [str(delivery.pk)]


def test_redirect_is_not_followed_and_the_failure_can_be_replayed(tenant, upstream, worker):
    hook = endpoint(tenant, upstream.on("/hook", answers(302, 302, 302, Location=upstream.on("/moved", {}))))
    ended_task(tenant)
    [delivery] = settled()
    hook.refresh_from_db()
    assert (delivery.state, hook.enabled) == ("failed", True)
    assert "Redirects are not followed" in hook.last_error and hook.failing_since
    actions.replay(delivery)
    assert [(d.pk, d.state, d.attempt_count) for d in settled()] == [(delivery.pk, "delivered", 4)]
    assert {seen.path for seen in upstream.seen} == {"/hook"}


def test_retry_after_holds_back_the_delivery_and_its_lane(tenant, upstream, worker):
    endpoint(tenant, upstream.on("/hook", answers(429, **{"Retry-After": "1"})))
    ended_task(tenant)
    eventually(lambda: Delivery.objects.filter(failures=1).exists())
    ended_task(tenant)
    refused, *later = sorted(attempt.started_at for d in settled(2) for attempt in d.attempts.all())
    assert len(later) == 2 and min(later) - refused >= timedelta(seconds=1)


def test_gone_disables_the_endpoint_and_later_results_wait_for_replay(tenant, upstream, worker):
    since = timezone.now()
    hook = endpoint(tenant, upstream.on("/hook", answers(410)))
    ended_task(tenant)
    settled()
    hook.refresh_from_db()
    assert not hook.enabled and "410" in hook.disabled_reason
    ended_task(tenant)
    _, held = settled(2)
    assert (held.state, held.attempt_count, len(upstream.seen)) == ("failed", 0, 1)
    with pytest.raises(Conflict, match="Enable it first"):
        actions.replay(held)
    actions.set_enabled(hook, True)
    assert actions.replay_since(hook, timezone.now() + timedelta(seconds=1)) == 0
    assert actions.replay_since(hook, since) == 2
    assert [d.state for d in settled(2)] == ["delivered"] * 2
    assert Endpoint.objects.get().disabled_reason == ""


def test_endpoint_that_fails_for_days_is_disabled_with_the_reason(tenant, upstream, worker):
    endpoint(tenant, upstream.on("/hook", {}, status=500))
    Endpoint.objects.update(failing_since=timezone.now() - timedelta(days=4))
    ended_task(tenant)
    settled()
    hook = Endpoint.objects.get()
    assert not hook.enabled and "Every attempt has failed" in hook.disabled_reason and "500" in hook.disabled_reason


def test_both_secrets_verify_until_the_overlap_ends(tenant, upstream, worker):
    hook = endpoint(tenant, upstream.on("/hook", {}))
    first = hook.secret.reveal()
    second = actions.rotate_secret(hook)
    actions.send_test(hook)
    settled()
    assert verified(upstream.seen[0], first) == verified(upstream.seen[0], second)
    third = actions.rotate_secret(hook, overlap_seconds=0)
    actions.send_test(hook)
    settled(2)
    assert verified(upstream.seen[1], third)["type"] == "endpoint.test"
    with pytest.raises(WebhookVerificationError):
        verified(upstream.seen[1], second)


def test_receiver_slower_than_the_claim_never_sees_two_sends_at_once(tenant, upstream, worker, settings):
    settings.REACH_DELIVERY_TIMEOUT_S = 0.6
    settings.REACH_DELIVERY_RETRY_S = [0.1]
    open_now, most = set(), []

    async def slow(request):
        open_now.add(id(request))
        most.append(len(open_now))
        try:
            await asyncio.sleep(60)
        finally:
            open_now.remove(id(request))

    endpoint(tenant, upstream.on("/hook", slow))
    ended_task(tenant)
    [delivery] = settled()
    assert len(most) >= 2 and set(most) == {1}
    assert "within 0.6 s" in delivery.last_error


def test_huge_answer_to_a_delivery_does_not_undo_it(tenant, upstream, worker):
    endpoint(tenant, upstream.on("/hook", b"x" * 5_000_000))
    ended_task(tenant)
    assert [(d.state, d.attempt_count) for d in settled()] == [("delivered", 1)]


def test_address_rule_applies_on_saving_and_again_on_connecting(tenant, upstream, worker, settings):
    url = upstream.on("/hook", {})
    settings.REACH_WEBHOOK_ALLOW_NETWORKS = []
    runtime.run(outbound.client.close())
    for refused in (url, url.replace("127.0.0.1", "[::ffff:127.0.0.1]")):
        with pytest.raises(ValidationError, match="REACH_WEBHOOK_ALLOW_NETWORKS"):
            endpoint(tenant, refused)
    endpoint(tenant, url.replace("127.0.0.1", "localhost"))
    ended_task(tenant)
    [delivery] = settled()
    assert "REACH_WEBHOOK_ALLOW_NETWORKS" in delivery.last_error and not upstream.seen
    actions.send_test(endpoint(None, url))
    assert settled(2)[1].state == "delivered"


def test_secret_in_a_url_is_sent_but_never_stored_in_the_clear(tenant, upstream, worker):
    url = upstream.on("/hook", lambda request: web.Response(status=404, text=f"Cannot POST {request.raw_path}\0"))
    hook = endpoint(tenant, f"{url}?code=planted-secret-1")
    assert hook.url == f"{url}?…"
    actions.save_endpoint(Endpoint.objects.get())
    ended_task(tenant)
    settled()
    assert upstream.seen[0].query["code"] == "planted-secret-1"
    assert "planted-secret" not in everything_stored()
    hook.url = f"{url}/else?…"
    with pytest.raises(ValidationError, match="Give the whole URL"):
        actions.save_endpoint(hook)


def test_endpoint_just_made_by_another_process_gets_the_result(tenant, upstream):
    endpoint(tenant, upstream.url)
    ended_task(tenant)
    Endpoint.objects.bulk_create([Endpoint(tenant=tenant, name="new", url=upstream.url)])
    Revision.objects.update(value="0" * 32)
    assert ended_task(tenant).deliveries.count() == 2


def test_filters_choose_events_and_sub_tasks_are_held_back(tenant, upstream):
    failures = endpoint(tenant, upstream.url, "failures", events=["task.failed"])
    everything = endpoint(tenant, upstream.url, "everything", events=["task.*"], sub_tasks=True)
    parent = ended_task(tenant)
    ended_task(tenant, "task.failed", parent=parent)
    failed = ended_task(tenant, "task.failed")
    assert [d.task for d in failures.deliveries.all()] == [failed]
    assert everything.deliveries.count() == 3
    with pytest.raises(ValidationError, match=r"Did you mean `task.succeeded`"):
        endpoint(tenant, upstream.url, "typo", events=["task.succeded"])


def test_deleting_an_endpoint_ends_its_deliveries(tenant, upstream, request):
    hook = endpoint(tenant, upstream.url)
    ended_task(tenant)
    hook.delete()
    request.getfixturevalue("worker")
    assert [(d.state, d.last_error) for d in settled()] == [("skipped", "The endpoint was deleted.")]


def test_callback_gets_a_signed_failure_with_the_last_progress(api, tenant, upstream, worker):
    client, agent = api(tenant), Agent.objects.create(name="a", skills=["s"])
    secret = client.get("/api/v1/callback-secret").json()["secret"]
    rotated = client.post("/api/v1/callback-secret/rotate").json()["secret"]
    client.post("/api/v1/tasks", json={"skills": ["s"], "callback": upstream.on("/back", {}) + "?k=planted-secret"})
    task, lease = claimed(api, agent)
    lease.post(f"/api/v1/tasks/{task['id']}/progress", json={"message": "half way"})
    lease.post(f"/api/v1/tasks/{task['id']}/fail", json={"error": "no stock", "retry": False})
    settled()
    [seen] = upstream.seen
    data = verified(seen, secret)["data"]
    assert (data["error"]["message"], data["progress"]) == ("no stock", "half way")
    assert verified(seen, rotated) and seen.query["k"] == "planted-secret"
    assert "planted-secret" not in everything_stored()


def test_callback_to_a_private_address_is_refused_at_submission(api, tenant, upstream, settings):
    Agent.objects.create(name="a", skills=["s"])
    settings.REACH_WEBHOOK_ALLOW_NETWORKS = []
    reply = api(tenant).post("/api/v1/tasks", json={"skills": ["s"], "callback": upstream.url})
    assert reply.status_code == 400 and "REACH_WEBHOOK_ALLOW_NETWORKS" in reply.text
