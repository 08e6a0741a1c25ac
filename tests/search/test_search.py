import json

from gateway import search
from gateway.search import finders
from reach_core import runtime
from registry import cache
from registry.models import Agent, Tool


def tool(name, description="", **fields):
    return Tool.objects.create(name=name, description=description, endpoint="http://127.0.0.1:1/", **fields)


def found(tenant, query, agent=None):
    return [tool.name for tool in runtime.run(search.find(tenant.pk, agent, query, 5))]


def test_recall_on_public_questions(tenant, corpus):
    catalogue, questions = (
        list(map(json.loads, (corpus / f"toolsearch/{name}.jsonl").read_text().splitlines()))
        for name in ("catalogue", "questions")
    )
    Tool.objects.bulk_create(
        Tool(name=row["name"], description=row["description"], request_schema=row["schema"]) for row in catalogue
    )
    cache.changed(Tool)
    assert sum(row["tool"] in found(tenant, row["question"]) for row in questions) / len(questions) >= 0.91


def test_chinese_and_word_forms(tenant):
    tool("order.search", "查询客户的订单")
    tool("refund.create", "为订单申请退款")
    tool("getGitHubRepositories")
    assert found(tenant, "帮我查一下订单")[0] == "order.search"
    assert found(tenant, "我要退款") == ["refund.create"]
    assert found(tenant, "ｒｅｆｕｎｄｉｎｇ") == ["refund.create"]
    assert found(tenant, "repository") == ["getGitHubRepositories"]
    assert found(tenant, "weather ?!") == []


def test_exact_name_comes_first(tenant):
    tool("list", "Shows things, and then a good many other things")
    tool("list.list", "list list")
    assert found(tenant, "list") == ["list", "list.list"]


def test_only_the_callers_tools_are_found(tenant, outsider):
    tool("a", "orders")
    own = tool("a", "orders", tenant=tenant)
    tool("b", "orders")
    tool("b", "orders", tenant=tenant, enabled=False)
    tool("c", "orders", tenant=outsider)
    shared = tool("d", "orders")
    assert runtime.run(search.find(tenant.pk, None, "orders", 9)) == [own, shared]
    agent = Agent.objects.create(name="helper", tenant=tenant, tools=["d"])
    assert found(tenant, "orders", agent) == ["d"]
    assert found(tenant, "a", agent) == []
    agent.tools = ["a"]
    agent.save()
    assert found(tenant, "orders", agent) == ["a"]


def test_shared_index_serves_every_caller_and_outlives_other_changes(tenant, outsider, monkeypatch):
    tool("a", "orders")
    tool("b", "orders")
    found(tenant, "orders")
    built, build = [], finders.Index
    monkeypatch.setattr(finders, "Index", lambda documents: built.append(len(documents)) or build(documents))
    tool("c", "orders", tenant=outsider)
    assert found(outsider, "orders") == ["c", "a", "b"]
    assert built == [1]


def test_listing_and_search_are_paged(api, tenant, outsider):
    schema = {"type": "object", "properties": {"q": {}, "account": {}}}
    for n in range(5):
        tool(f"订单.{n}", "Find orders", tenant=tenant, request_schema=schema, fixed={"account": 1})
    client = api(Agent.objects.create(name="helper", tenant=tenant, tools=["订单.[0-3]"]))
    for url in ("/api/v1/tools?limit=3", "/api/v1/tools?limit=2&q=order"):
        listed = []
        while url:
            page = client.get(url).json()
            listed += page["results"]
            url = page["next"]
        assert [row["name"] for row in listed] == [f"订单.{n}" for n in range(4)]
        assert list(listed[0]["request_schema"]["properties"]) == ["q"]
    assert len(api(tenant).get("/api/v1/tools").json()["results"]) == 5
    assert api(outsider).get("/api/v1/tools?q=order").json() == {"results": [], "next": None}
    assert client.get("/api/v1/tools?limit=1001").status_code == 400
    assert api().get("/api/v1/tools").status_code == 401
