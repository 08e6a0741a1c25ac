import io
from decimal import Decimal
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from notify.models import Endpoint
from reach_core import documents
from reach_core.errors import InvalidRequest, ReachError
from reach_site.manifest.applying import apply
from reach_site.manifest.exporting import export
from reach_site.manifest.sections import SECTIONS
from registry import lookups
from registry.models import Agent, Credential, Key, Route, Tenant, Tool, ToolLimit
from registry.models.audit import Change

SAMPLE = Path(__file__).with_name("sample_manifest.yaml")
CHAT_URL = "https://acme.example.com/hook?token=abc123"
SECRETS = {"ORDERS_TOKEN": "token-of-orders", "HOOK_SECRET": "whsec_" + "c2VjcmV0" * 4, "CHAT_URL": CHAT_URL}


@pytest.fixture
def sample(db, monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    return documents.load(SAMPLE.read_bytes())


def verbs(document, **options):
    return {outcome.verb for outcome in apply(document, **options).outcomes}


def mistakes(text):
    with pytest.raises(InvalidRequest) as refusal:
        apply(documents.load(text.encode()))
    return refusal.value.details


def command(*words):
    output = io.StringIO()
    call_command(*words, stdout=output)
    return output.getvalue()


def test_sample_is_stored_as_written(sample):
    assert verbs(sample) == {"created"}
    tool = Tool.objects.get()
    assert (tool.tenant, tool.cost, tool.timeout_ms) == (None, Decimal("0.002"), 3000)
    assert Tenant.objects.get().cost_per_month == 250
    assert ToolLimit.objects.get(tool=tool).cost_per_month == Decimal("12.5")
    assert Credential.objects.get().secret.reveal() == "token-of-orders"
    assert [(t.agent.name, t.weight) for t in Route.objects.get().targets.all()] == [
        ("order-agent", 80),
        ("order-agent-v2", 20),
    ]
    assert Endpoint.objects.get(name="chat").full_url == CHAT_URL
    assert Agent.objects.get(name="order-agent", tenant__name="acme").skills == ["查订单"]


def test_applying_again_or_applying_the_export_changes_nothing(sample):
    apply(sample)
    logged = Change.objects.count()
    assert verbs(sample) == {"unchanged"}
    for text in (command("export"), command("export", "--json")):
        assert not any(secret in text for secret in SECRETS.values())
        assert verbs(documents.load(text.encode())) == {"unchanged"}
    assert Change.objects.count() == logged


def test_dry_run_saves_nothing(sample):
    assert "created tool order.search" in command("apply", SAMPLE, "--dry-run")
    assert export() == {}


def test_left_out_key_returns_to_its_default_but_secrets_and_switches_stay(sample):
    apply(sample)
    Tool.objects.update(enabled=False)
    pk = Tool.objects.get().pk
    assert lookups.tool.sync(pk).timeout_ms == 3000
    apply(
        {
            "tenants": [{"name": "acme"}],
            "credentials": [{"name": "orders", "tenant": "acme"}],
            "tools": [{"name": "order.search", "endpoint": "https://orders.example.com"}],
        }
    )
    tool = lookups.tool.sync(pk)
    assert (tool.timeout_ms, tool.enabled) == (10_000, False)
    assert Credential.objects.get().secret.reveal() == "token-of-orders"
    assert export()["tenants"] == [{"name": "acme"}]
    assert Agent.objects.count() == 2


def test_every_mistake_is_named_once_and_nothing_changes(db):
    found = mistakes("""
        tenant: []
        tenants:
          - {name: acme}
          - {name: globex, quota: {max_runing_tasks: 1}, cost_per_month: 5}
        credentials:
          - {name: a, tenant: acme, secret: hunter2}
          - {name: b, tenant: acme, secret_env: hunter2}
          - {name: c, tenant: acme, secret_env: REACH_UNSET}
        tools:
          - {name: a, endpont: "https://example.com"}
          - {name: b, endpoint: "https://example.com", timeout_ms: 3s, method: GTE, trim: {max_token: 100}}
          - {name: 1.10, endpoint: "https://example.com", request_schema: {type: strng}}
        agents:
          - {name: a, tenant: acmee}
          - {name: b, tenant: globex}
          - {name: b, tenant: globex}
          - {name: c, tenant: , skills: ""}
          - d
    """)
    expected = [
        ["`tenant`", "Did you mean `tenants`?"],
        ["agents[4]", "Expected a mapping"],
        ["tenants[1] `globex`", "`cost_per_month`", "inside `quota`"],
        ["tenants[1] `globex`", "`quota.max_runing_tasks`", "Did you mean `max_running_tasks`?"],
        ["credentials[0]", "`secret_env`"],
        ["credentials[1]", "No environment variable"],
        ["credentials[2]", "REACH_UNSET is not set"],
        ["tools[0] `a`", "Did you mean `endpoint`?"],
        ["tools[1] `b`: method", "Did you mean `GET`?"],
        ["tools[1] `b`: timeout_ms", "`3s`"],
        ["tools[1] `b`: trim", "Did you mean `max_tokens`?"],
        ["tools[2]", "name", "quotes"],
        ["tools[2]", "request_schema", "strng"],
        ["agents[0] `a`: tenant", "Did you mean `acme`?"],
        ["agents[2] `b`", "twice"],
        ["agents[3] `c`: tenant", "empty"],
        ["agents[3] `c`: skills", "array"],
    ]
    for parts in expected:
        assert any(all(part in line for part in parts) for line in found), (parts, found)
    assert len(found) == len(expected), found
    assert "hunter2" not in str(found)
    assert export() == {}


def test_values_as_people_type_them(db):
    text = """
        x-common: &common {endpoint: "https://example.com", method: post, idempotent: yes, timeout_ms: "500"}
        tenants: [{name: no}, {name: 012}, {name: 2027}]
        tools:
          - {<<: *common, name: on, tenant: 012, request_schema: {properties: {on: {enum: [NO, 2027-01-02]}}}}
    """
    apply(documents.load(text.encode()))
    tool = Tool.objects.get(name="on", tenant__name="012", method="POST", idempotent=True, timeout_ms=500)
    assert tool.request_schema == {"properties": {"on": {"enum": ["NO", "2027-01-02"]}}}
    assert verbs(documents.load(command("export").encode())) == {"unchanged"}


@pytest.mark.parametrize(
    ("line", "stray"),
    [
        ("fixed: {org: {tenant}}", "tenant"),
        ("request_schema: { description: The size, in bytes }", "in bytes"),
    ],
)
def test_text_that_lacks_its_quotes_is_refused(db, tmp_path, line, stray):
    file = tmp_path / "manifest.yaml"
    file.write_text(f"tools:\n- name: a\n  endpoint: https://example.com\n  description:\n  {line}\n")
    with pytest.raises(InvalidRequest, match=f"Line 5: `{stray}` is read as a key"):
        command("apply", file)


def test_skills_joined_by_a_chinese_comma_are_a_warning(db):
    [warning] = apply(documents.load("agents: [{name: a, skills: [查订单\uff0c退款, 发货]}]".encode())).warnings
    assert "is one skill" in warning


def test_names_that_match_nothing_yet_are_warnings(sample):
    sample["tools"][0]["credential"] = "order"
    sample["agents"][0]["tools"] = ["order.serch"]
    credential, tool = apply(sample).warnings
    assert "Did you mean `orders`?" in credential
    assert "Did you mean `order.search`?" in tool


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.key)
def test_any_value_under_any_key_is_stored_or_refused(sample, section):
    odd = [None, "", "x", "\x00", "\ud800", 0, -1, 1.5, 1e300, 10**30, True, [], [None], ["x"], {}, {"a": [1]}, [{}]]

    @given(st.sampled_from(sorted(section.keys)), st.sampled_from(odd))
    def check(key, value):
        try:
            assert verbs({**sample, section.key: [{**sample[section.key][0], key: value}]}, dry_run=True)
        except InvalidRequest as refusal:
            assert refusal.details

    check()


def test_many_tools_take_few_queries(db):
    tools = [{"name": f"t{n}", "endpoint": "https://example.com"} for n in range(500)]
    with CaptureQueriesContext(connection) as queries:
        apply({"tools": tools})
        apply({"tools": [{**tool, "cost": 1} for tool in tools]})
    assert len(queries) < 100
    assert Tool.objects.filter(cost=1).count() == 500
    assert Change.objects.count() == 1000


def test_key_command_prints_only_a_key_that_works_until_revoked(tenant, api):
    [token] = command("key", "create", "--tenant", "acme").splitlines()
    assert api(token).get("/api/v1/tasks").status_code != 401
    command("key", "revoke", command("key", "list").split()[0])
    assert Key.objects.get(tenant=tenant).revoked_at
    with pytest.raises(ReachError, match="No key has this prefix"):
        command("key", "revoke", "rt_none")


def test_key_command_does_not_guess_between_namesakes(tenant, outsider):
    own = Agent.objects.create(name="triage", tenant=tenant)
    command("key", "create", "--agent", "triage")
    Agent.objects.create(name="triage")
    command("key", "create", "--agent", "triage", "--tenant", "acme")
    for words, message in [
        (["--agent", "triage"], "--agent acme/triage or --agent /triage"),
        (["--agent", "triage", "--tenant", "globex"], "shared by all"),
        (["--tenant", "acmee"], "Did you mean `acme`"),
        ([], "--tenant NAME or --agent NAME"),
    ]:
        with pytest.raises(ReachError, match=message):
            command("key", "create", *words)
    assert [key.agent for key in Key.objects.all()] == [own, own]


def test_commands_work_before_the_first_start(installation):
    installation.apply({"tenants": [{"name": "acme"}]})
    assert installation.key(tenant="acme").startswith("rt_")


def test_manual_lists_every_key_and_its_example_applies(sample):
    page = (SAMPLE.parents[2] / "docs/manifest.md").read_text()
    sections = [*SECTIONS, *(inner for section in SECTIONS for inner in section.lists)]
    tables = {part.split("\n")[0].split()[-1]: part for part in page.split("\n### ")[1:]}
    for section in sections:
        keys = {section.path(name) for name in section.fields} - {"name"}
        assert {key for key in keys if f"| `{key}` |" not in tables[section.key]} == set(), section.key
    assert apply(documents.load(page.split("```yaml")[1].split("```")[0].encode())).warnings == []
