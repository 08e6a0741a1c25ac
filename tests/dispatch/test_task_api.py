import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dispatch.models import Instance, Task
from registry.models import Key
from tests.support.waiting import eventually

TASKS = "/api/v1/tasks"
AWKWARD = ["nul\x00", "half \ud83d", "%s ' \" \\u0000", "😀 查订单"]


@pytest.fixture
def client(api, tenant):
    return api(tenant)


@pytest.fixture
def puller(api, agent):
    return api(agent)


def submit(client, **fields):
    reply = client.post(TASKS, content=json.dumps({"skills": ["work"], **fields}))
    assert reply.status_code == 202, reply.text
    return reply.json()


def claim(puller, **fields):
    reply = puller.post("/api/v1/agent/claim", json={"instance": "one", "max": 5, **fields})
    assert reply.status_code == 200, reply.text
    return reply.json()["tasks"]


def as_lease(task):
    return {"Authorization": f"Bearer {task['lease']}"}


def report(puller, task, kind, **body):
    return puller.post(f"{TASKS}/{task['id']}/{kind}", content=json.dumps(body), headers=as_lease(task))


def code(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_a_task_is_claimed_reported_on_and_completed(client, puller):
    task = submit(client, input={"q": 1}, user_id="u1")
    assert task["state"] == "pending"
    (held,) = claim(puller)
    assert (held["id"], held["input"], held["attempt"], held["writes"]) == (task["id"], {"q": 1}, 1, [])
    report(puller, held, "progress", message="half")
    report(puller, held, "output", text="Hel")
    assert report(puller, held, "complete", result=[1]).json()["state"] == "succeeded"

    done = client.get(f"{TASKS}/{task['id']}").json()
    assert (done["state"], done["result"], done["agent"], done["progress"]) == ("succeeded", [1], "worker", "half")
    assert done["routing"]["strategy"] == "least_loaded"
    events = client.get(f"{TASKS}/{task['id']}/events").json()["results"]
    kinds = ["created", "dispatched", "started", "progress", "output", "succeeded"]
    assert [(event["seq"], event["type"]) for event in events] == [(n + 1, f"task.{k}") for n, k in enumerate(kinds)]
    page = client.get(f"{TASKS}/{task['id']}/events", params={"after": 1, "limit": 3}).json()
    assert [event["seq"] for event in page["results"] + client.get(page["next"]).json()["results"]] == [2, 3, 4, 5, 6]


def test_waiting_claims_and_a_waiting_submit_meet(client, puller):
    def work():
        for held in claim(puller, max=1, wait=20):
            report(puller, held, "complete", result=held["input"])

    with ThreadPoolExecutor(6) as pool:
        workers = [pool.submit(work) for _ in range(3)]
        eventually(Instance.objects.exists)
        replies = list(pool.map(lambda n: client.post(f"{TASKS}?wait=20", json={"input": n}), range(3)))
        assert [worker.result() for worker in workers] == [None] * 3
    assert [(reply.status_code, reply.json()["result"]) for reply in replies] == [(200, n) for n in range(3)]


def test_events_stream_live_and_resume(client, puller):
    task = submit(client)
    (held,) = claim(puller)
    url, headers = f"{TASKS}/{task['id']}/events", {"Accept": "text/event-stream"}
    with client.stream("GET", url, params={"after": 2}, headers=headers) as stream:
        events = (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))
        assert next(events)["type"] == "task.started"
        report(puller, held, "output", text="a\nb")
        assert next(events)["data"] == {"text": "a\nb"}
        report(puller, held, "complete")
        assert [event["seq"] for event in events] == [5]
    assert client.get(url, headers={**headers, "Last-Event-ID": "4"}).text.startswith("id: 5\nevent: task.succeeded\n")


def test_cancel_reaches_a_waiting_heartbeat_even_for_a_later_claim(client, puller):
    with ThreadPoolExecutor(1) as pool:
        beat = pool.submit(puller.post, "/api/v1/agent/heartbeat", json={"instance": "one", "running": [], "wait": 30})
        eventually(Instance.objects.exists)
        task = submit(client)
        (held,) = claim(puller)
        assert client.post(f"{TASKS}/{task['id']}/cancel").json()["state"] == "cancelled"
        assert beat.result().json()["stop"] == [{"id": task["id"], "attempt": 1, "reason": "cancelled"}]
    assert code(report(puller, held, "complete")) == (409, "lease_lost")


def test_a_batch_of_reports_can_be_sent_twice(client, puller):
    first, _ = submit(client), submit(client)
    (held,) = claim(puller, max=1)
    reports = [
        {"lease": held["lease"], "type": "output", "text": "a", "n": 1},
        {"lease": "rl_nonsense", "type": "complete"},
        {"lease": held["lease"], "type": "complete", "result": "a", "n": 2},
    ]
    for claimed in (1, 0):
        reply = puller.post("/api/v1/agent/reports", json={"reports": reports, "claim": {"instance": "one"}}).json()
        assert ["error" in result for result in reply["results"]] == [False, True, False]
        assert len(reply["tasks"]) == claimed
    assert Task.objects.get(pk=first["id"]).events.filter(type="task.output").count() == 1
    assert report(puller, held, "complete", result="a").status_code == 200
    assert code(report(puller, held, "complete", result="b")) == (409, "lease_lost")


def test_a_batch_answers_for_each_task(client, agent):
    body = {"tasks": [{"skills": ["work"], "input": 1}, {"skills": ["wrok"]}, {"input": 3}]}
    first, again = (client.post(f"{TASKS}/batch", json=body, headers={"Idempotency-Key": "k"}) for _ in range(2))
    one, refused, three = first.json()["results"]
    assert (first.status_code, one["input"], refused["error"]["code"], three["input"]) == (202, 1, "no_agent", 3)
    assert "Did you mean `work`?" in refused["error"]["message"]
    assert (again.json(), Task.objects.count()) == (first.json(), 2)
    assert code(client.post(f"{TASKS}/batch", json={"tasks": [{}] * 1001})) == (400, "invalid_request")


def test_an_idempotency_key_gives_one_task_per_tenant(api, client, outsider, agent):
    def post(who, text="a"):
        return who.post(TASKS, json={"input": text}, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(8) as pool:
        ids = {reply.json()["id"] for reply in pool.map(post, [client] * 8)}
    assert len(ids) == 1
    assert post(api(outsider)).json()["id"] not in ids
    assert code(post(client, "b")) == (422, "idempotency_key_reused")


def test_a_full_queue_refuses_and_one_tenant_cannot_fill_it(api, client, outsider, puller, settings):
    settings.REACH_MAX_PENDING_TASKS = 10
    assert client.post(f"{TASKS}/batch", json={"tasks": [{}] * 8}).status_code == 202
    refused = client.post(TASKS, json={})
    assert (code(refused), refused.headers["Retry-After"]) == ((429, "queue_full"), "5")
    other = api(outsider)
    assert other.post(f"{TASKS}/batch", json={"tasks": [{}] * 3}).status_code == 429
    assert [other.post(TASKS, json={}).status_code for _ in range(3)] == [202, 202, 429]
    claim(puller)
    submit(client)


def test_another_tenant_sees_and_changes_nothing(api, client, outsider, agent):
    task, other = submit(client), api(outsider)
    for method, tail in [("GET", ""), ("GET", "/events"), ("POST", "/cancel"), ("POST", "/retry")]:
        assert code(other.request(method, f"{TASKS}/{task['id']}{tail}")) == (404, "not_found")
    assert other.get(TASKS).json() == {"results": [], "next": None}


def test_tasks_are_listed_filtered_and_paged(client, agent):
    ids = [submit(client, session_id=f"s{n % 2}")["id"] for n in range(3)]
    client.post(f"{TASKS}/{ids[1]}/cancel")
    page = client.get(TASKS, params={"state": "pending", "limit": 1}).json()
    assert [task["id"] for task in page["results"] + client.get(page["next"]).json()["results"]] == [ids[2], ids[0]]
    assert [task["id"] for task in client.get(TASKS, params={"session_id": "s1"}).json()["results"]] == [ids[1]]
    assert code(client.get(TASKS, params={"state": "done"})) == (400, "invalid_request")


def test_a_lease_submits_and_sees_only_its_subtasks(client, puller):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    client.post(TASKS, json={}, headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"})
    stranger = submit(client)
    (parent,) = claim(puller, max=1)
    assert parent["traceparent"].startswith(f"00-{trace}-")
    child = puller.post(TASKS, json={}, headers=as_lease(parent)).json()
    assert (child["parent_id"], child["trace_id"]) == (parent["id"], trace)
    assert [task["id"] for task in puller.get(TASKS, headers=as_lease(parent)).json()["results"]] == [child["id"]]
    assert puller.get(f"{TASKS}/{child['id']}", headers=as_lease(parent)).status_code == 200
    assert puller.get(f"{TASKS}/{stranger['id']}", headers=as_lease(parent)).status_code == 404
    assert code(report(puller, {**parent, "id": child["id"]}, "complete")) == (403, "wrong_token")


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_any_json_string_survives(client, puller, text):
    good, bad = submit(client, input={text: text}), submit(client)
    one, two = claim(puller)
    assert one["input"] == {text: text}
    for kind, field in [("progress", "message"), ("output", "text"), ("checkpoint", "checkpoint")]:
        assert report(puller, one, kind, **{field: text}).status_code == 200
    report(puller, one, "complete", result=text)
    report(puller, two, "fail", error={"code": text, "message": text})
    assert client.get(f"{TASKS}/{good['id']}").json()["result"] == text
    assert client.get(f"{TASKS}/{bad['id']}").json()["error"]["message"] == text


def test_an_operators_retry_is_one_new_task(client, agent):
    task = submit(client, input="again")
    assert code(client.post(f"{TASKS}/{task['id']}/retry")) == (409, "conflict")
    client.post(f"{TASKS}/{task['id']}/cancel")
    first, second = (client.post(f"{TASKS}/{task['id']}/retry").json() for _ in range(2))
    assert (first["id"], first["input"], first["retry_of"]) == (second["id"], "again", task["id"])
    assert client.get(f"{TASKS}/{task['id']}").json()["state"] == "cancelled"


def test_a_key_revoked_during_a_long_poll_gets_no_task(client, puller, agent):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(puller.post, "/api/v1/agent/claim", json={"instance": "one", "wait": 30})
        eventually(Instance.objects.exists)
        Key.objects.filter(agent=agent).delete()
        submit(client)
        assert waiting.result().status_code == 401


def test_a_stream_past_the_limit_is_refused_and_can_still_end(client, puller, settings):
    settings.REACH_MAX_TASK_EVENTS = 4
    submit(client)
    (held,) = claim(puller)
    assert [report(puller, held, "output", text="a", n=n).status_code for n in (1, 2)] == [200, 413]
    assert report(puller, held, "complete", n=1).json()["state"] == "succeeded"


def test_a_claim_for_no_tasks_is_a_heartbeat_and_is_set_none_aside(api, tenant, agent):
    reply = api(agent).post("/api/v1/agent/claim", json={"instance": "full", "max": 0, "wait": 60})
    assert (reply.json()["tasks"], agent.instances.get().online) == ([], True)
    assert api(tenant).post("/api/v1/tasks", json={}).json()["state"] == "pending"
