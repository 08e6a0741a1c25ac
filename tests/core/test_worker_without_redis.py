from tests.support.waiting import eventually


def test_timers_pushes_deliveries_and_alerts_go_on_while_redis_is_down(installation, upstream):
    installation.env["REACH_HEARTBEAT_TIMEOUT_S"] = "2"
    redis = installation.redis()
    address = upstream.on("/agent", {"result": "pushed"})
    agents = [
        {"name": "puller", "tenant": "acme", "skills": ["pull"]},
        {"name": "pushed", "skills": ["push"], "transport": "http", "address": address},
    ]
    installation.apply({"tenants": [{"name": "acme"}], "agents": agents})
    tenant, agent = (
        installation.api(installation.key(tenant="acme")),
        installation.api(installation.key(agent="puller")),
    )
    installation.web()
    for endpoint in (
        {"name": "hook", "url": upstream.on("/hook", {}), "events": ["task.failed", "task.succeeded", "alert.fired"]},
        {"name": "chat", "type": "slack", "url": upstream.on("/chat", b"ok"), "events": ["task.succeeded"]},
    ):
        tenant.post("/api/v1/endpoints", json=endpoint).raise_for_status()
    redis.kill()
    worker = installation.worker()

    tenant.post("/api/v1/tasks", json={"skills": ["pull"], "max_attempts": 1})
    assert agent.post("/api/v1/agent/claim", json={"instance": "dies"}).json()["tasks"]
    tenant.post("/api/v1/tasks", json={"skills": ["pull"], "deadline_s": 0.1})
    tenant.post("/api/v1/tasks", json={"skills": ["push"]})

    def heard():
        sent = [seen.json["data"] for seen in upstream.seen if seen.path == "/hook"]
        return {data.get("kind") or data["result"] or data["error"]["code"] for data in sent}

    worker.wait_for(lambda: heard() == {"agent_lost", "deadline_exceeded", "pushed", "agent_offline"}, 60)
    # A platform's rate cannot be kept without Redis.
    assert not [seen for seen in upstream.seen if seen.path == "/chat"]
    installation.redis()
    eventually(lambda: [seen for seen in upstream.seen if seen.path == "/chat"])
    assert "Traceback" not in worker.output
