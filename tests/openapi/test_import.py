import copy
import io
import json

import pytest
from django.core.management import call_command

from gateway import openapi
from gateway.arguments import InvalidArguments, prepare
from gateway.requests import build
from reach_core.errors import Conflict, InvalidRequest
from registry import keys
from registry.models import Agent, Credential, Key, Tool
from registry.models.audit import Change

BASE = "http://127.0.0.1:9"
TEXT = {"type": "string"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def body(schema, kind="application/json", required=True, **media):
    return {"requestBody": {"required": required, "content": {kind: {"schema": schema, **media}}}}


def query(name, schema=TEXT, **rest):
    return {"name": name, "in": "query", "schema": schema, **rest}


def document(paths, version="3.0.3", **schemas):
    top = {"openapi": version, "info": {"title": "Shop"}, "servers": [{"url": BASE}]}
    return {**top, "paths": paths, "components": {"schemas": schemas}}


def imported(source, **options):
    plan = openapi.preview(openapi.load(json.dumps(source).encode()), "shop", **options)
    openapi.apply(plan)
    return plan


def only_tool(source, **options):
    assert imported(source, **options).skipped == []
    return Tool.objects.get()


def send(tool, **arguments):
    return build(tool, prepare(tool, arguments, tenant="acme", user_id="").arguments)


SHOP = document(
    {
        "/orders": {
            "get": {"operationId": "list", "tags": ["Orders"], "summary": "List.", "parameters": [query("state")]},
            "post": {"operationId": "create", "tags": ["Orders"], **body({"properties": {"sku": TEXT}})},
        },
        "/users/{id}": {"get": {"tags": ["Users"]}},
    }
)


def test_a_recursive_body_is_flat_self_contained_and_validated(db):
    properties = {"id": {**TEXT, "readOnly": True}, "text": TEXT, "parent": ref("Comment")}
    comment = {"type": "object", "properties": properties, "required": ["id", "text"]}
    tool = only_tool(document({"/c": {"post": body(ref("Comment"))}}, Comment=comment))
    assert list(tool.request_schema["properties"]) == ["text", "parent"]
    assert send(tool, text="a", parent={"text": "b"}).body == b'{"text":"a","parent":{"text":"b"}}'
    with pytest.raises(InvalidArguments, match=r"parent\.parent\.text: required"):
        send(tool, text="a", parent={"text": "b", "parent": {}})


def test_namesakes_are_told_apart(db):
    parameters = [query("id"), {"name": "id", "in": "header", "schema": TEXT}]
    parts = {"allOf": [{"properties": {"id": TEXT}}, {"properties": {"note": {**TEXT, "nullable": True}}}]}
    tool = only_tool(document({"/o/{id}": {"parameters": parameters, "put": body(parts)}}))
    sent = send(tool, id="1", query_id="2", header_id="3", body_id="4", note=None)
    assert (sent.url, sent.headers["id"], sent.body) == (BASE + "/o/1?id=2", "3", b'{"id":"4","note":null}')


@pytest.mark.parametrize(
    ("operation", "arguments", "content_type", "sent"),
    [
        ({}, {}, None, None),
        (body({"properties": {"a": TEXT}}, required=False), {}, None, None),
        (body({"properties": {"a": TEXT}}), {}, "application/json", b"{}"),
        (body({"type": "array"}), {"body": [1]}, "application/json", b"[1]"),
        (body(TEXT), {"body": "a"}, "application/json", b'"a"'),
        (body({"type": "object"}, "*/*"), {"body": {"a": 1}}, "application/json", b'{"a":1}'),
        (body(TEXT, "text/csv"), {"body": "a,b"}, "text/csv", b"a,b"),
        (body({"properties": {"a": TEXT}}, "application/xml"), {"body": "<a/>"}, "application/xml", b"<a/>"),
        (body({**TEXT, "format": "binary"}, "image/*"), {"body": "data:image/png;base64,iQ=="}, "image/png", b"\x89"),
        (
            body({"type": "object"}, "application/x-www-form-urlencoded"),
            {"body": {"q": "a&b"}},
            "application/x-www-form-urlencoded",
            b"q=a%26b",
        ),
    ],
)
def test_bodies_of_every_shape(db, operation, arguments, content_type, sent):
    request = send(only_tool(document({"/x": {"post": operation}})), **arguments)
    assert (request.headers.get("Content-Type"), request.body) == (content_type, sent)


def test_an_optional_body_needs_its_required_fields_once_it_is_begun(db):
    schema = {"properties": {"a": TEXT, "b": TEXT}, "required": ["a"]}
    tool = only_tool(document({"/x": {"post": body(schema, required=False)}}))
    assert send(tool).body is None
    with pytest.raises(InvalidArguments, match="a: required"):
        send(tool, b="x")


def test_quoted_numbers_and_booleans_in_a_description_count(db):
    parameter = query("n", {"type": "integer", "minimum": "1"}, required="true")
    schema = only_tool(document({"/x": {"get": {"parameters": [parameter]}}})).request_schema
    assert (schema["properties"]["n"]["minimum"], schema["required"]) == (1, ["n"])


def test_a_discriminator_chooses_the_form(db):
    pet = {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {"propertyName": "kind", "mapping": {"dog": "Dog"}}}
    forms = {"Cat": {"properties": {"kind": TEXT}}, "Dog": {"properties": {"age": {"type": "integer"}}}}
    tool = only_tool(document({"/x": {"post": body(pet)}}, **forms))
    assert send(tool, body={"kind": "dog", "age": "3"}).body == b'{"kind":"dog","age":3}'
    with pytest.raises(InvalidArguments, match='"Cat", "dog"'):
        send(tool, body={"kind": "fish"})


def test_swagger_lists_forms_and_secrets(db):
    def listed(name, **rest):
        return {"name": name, "in": "query", "type": "array", "items": TEXT, **rest}

    parameters = [listed("a"), listed("b", collectionFormat="multi"), listed("c", collectionFormat="pipes")]
    parameters += [{"name": name, "in": "query", "type": "string", "required": True} for name in ("key", "token")]
    parameters += [{"name": "doc", "in": "formData", "type": "file"}]
    source = {"swagger": "2.0", "host": "127.0.0.1:9", "basePath": "/v1", "schemes": ["http"]}
    source["securityDefinitions"] = {"key": {"type": "apiKey", "in": "query", "name": "key"}}
    source["paths"] = {"/x": {"post": {"parameters": parameters, "produces": ["text/xml", "application/json"]}}}
    sent = send(only_tool(source, without=["token"]), a=["1", "2"], b=["1", "2"], c=["1", "2"], doc="hello")
    assert sent.url == BASE + "/v1/x?a=1,2&b=1&b=2&c=1%7C2"
    assert sent.headers["Accept"] == "application/json" and b'filename="doc"' in sent.body


def test_what_cannot_be_imported_is_named_and_the_rest_go_in(db, upstream):
    paths = {
        "/outside": {"post": body({"$ref": upstream.on("/schema.json", TEXT)})},
        "/dangling": {"post": body(ref("Missing"))},
        "/loop": {"get": {"parameters": [{"$ref": "#/paths/~1loop/get/parameters/0"}]}},
        "/typed": {"get": {"parameters": [query("a", {"type": "text"})]}},
        "/odd": {"gte": {}, "trace": {}, "put": {"parameters": {"a": 1}}},
        "/fine": {"get": {"description": "A NUL: \x00"}},
    }
    reasons = {skipped.key: skipped.reason for skipped in imported(document(paths)).skipped}
    expected = {"POST /outside": "not fetched", "POST /dangling": "not in the file", "GET /loop": "back to itself"}
    expected |= {"GET /typed": "properties.a.type", "GTE /odd": "`get`", "TRACE /odd": "TRACE", "PUT /odd": "a list"}
    assert reasons.keys() == expected.keys() and all(expected[key] in reasons[key] for key in reasons)
    assert Tool.objects.get().name == "shop.get_fine" and upstream.seen == []


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (b"", "is empty"),
        (b"tools: []", "no `openapi`"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"swagger: '1.2'", "not supported"),
        (b"openapi: 3.1.0\npaths: {}", "no operations"),
        (b"openapi: 3.1.0\npaths: {/a: {get: {}}}", "--base-url"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(db, raw, words):
    with pytest.raises(InvalidRequest, match=words):
        openapi.preview(openapi.load(raw), "shop")


def test_selection(db):
    description = openapi.load(json.dumps(SHOP).encode())

    def names(**wanted):
        return [c.tool.name for c in openapi.preview(description, "s", selection=openapi.Selection(**wanted)).changes]

    assert names(tags=["orders"], methods=["get"]) == ["s.list"]
    assert names(names=["get_*", "create"]) == ["s.create", "s.get_users_by_id"]
    with pytest.raises(InvalidRequest, match="Did you mean `Orders`"):
        names(tags=["Order"])
    assert not Tool.objects.exists()


def test_a_second_import_shows_changes_and_keeps_edits(db):
    imported(SHOP, base_url=BASE + "/staging", credential="shop")
    tool = Tool.objects.get(name="shop.list")
    tool.name, tool.description, tool.timeout_ms = "orders", "Ours.", 500
    tool.request_schema["properties"]["state"]["enum"] = ["open"]
    tool.save()
    newer = copy.deepcopy(SHOP)
    newer["paths"]["/orders"]["get"].update(summary="Theirs.", parameters=[query("state"), query("page")])
    del newer["paths"]["/users/{id}"]

    changed, same, gone = imported(newer).changes
    assert [change.verb for change in (changed, same, gone)] == ["updated", "unchanged", "disabled"]
    assert [d.path for d in changed.differences] == ["layout.arguments.page", "request_schema.properties.page"]
    assert changed.kept == ["description", "request_schema.properties.state"]
    assert [(d.before, d.after) for d in changed.conflicts] == [("Ours.", "Theirs.")]
    tool.refresh_from_db()
    assert (tool.name, tool.description, tool.timeout_ms, tool.credential) == ("orders", "Ours.", 500, "shop")
    assert send(tool, state="OPEN", page="2").url == BASE + "/staging/orders?state=open&page=2"
    assert Change.objects.filter(object_id=tool.pk, action="changed").count() == 2

    Tool.objects.filter(name="shop.create").update(enabled=False)
    imported(SHOP)
    assert dict(Tool.objects.values_list("name", "enabled")) == {
        "orders": True,
        "shop.create": False,
        "shop.get_users_by_id": True,
    }


def test_an_import_leaves_other_tools_alone(tenant):
    Tool.objects.create(name="shop.create", endpoint=BASE + "/by-hand")
    assert [skipped.key for skipped in imported(SHOP).skipped] == ["POST /orders"]
    assert imported(SHOP, tenant=tenant).summary.startswith("3 created")
    imported(SHOP, selection=openapi.Selection(tags=["Users"]))
    imported({**document({"/other": {"get": {}}}), "info": {"title": "Other"}})
    assert not Tool.objects.filter(enabled=False).exists()
    assert Tool.objects.get(name="shop.create", tenant=None).endpoint == BASE + "/by-hand"


def test_an_edit_between_preview_and_saving_is_not_overwritten(db):
    imported(SHOP, selection=openapi.Selection(names=["list"]))
    plan = openapi.preview(openapi.load(json.dumps(SHOP).encode()), "shop", credential="new")
    Tool.objects.update(credential="edited")
    with pytest.raises(Conflict):
        openapi.apply(plan)
    assert Tool.objects.get().credential == "edited"


def test_the_command_follows_a_redirect_and_resolves_a_relative_server(db, upstream):
    upstream.on("/v2/openapi.json", {**SHOP, "servers": [{"url": "{stage}", "variables": {"stage": {"default": "a"}}}]})
    url = upstream.on("/spec", b"", 302, {"Location": "/v2/openapi.json"})
    out = io.StringIO()
    call_command("import", "openapi", url, "--name", "shop", "--dry-run", stdout=out)
    assert "created shop.list (GET /orders)" in out.getvalue() and not Tool.objects.exists()
    call_command("import", "openapi", url, "--name", "shop", "--method", "POST", stdout=out)
    assert Tool.objects.get().endpoint == upstream.url + "/v2/a/orders"


def test_our_own_description_imports_and_can_be_called(server, api, tenant):
    Credential.objects.create(name="self", tenant=tenant, secret=keys.issue(Key(tenant=tenant)))
    plan = openapi.preview(openapi.fetch(server + "/api/schema"), "reach", credential="self")
    openapi.apply(plan)
    assert plan.skipped == []
    names = {change.key: change.tool.name for change in plan.changes}
    client = api(Agent.objects.create(name="operator", tenant=tenant, tools=["reach.*"], skills=["echo"]))

    def call(key, **arguments):
        reply = client.post(f"/api/v1/tools/{names[key]}/call", json={"arguments": arguments}).json()
        assert reply.get("status") == "ok", reply
        return reply["data"]

    task = call("POST /api/v1/tasks", skills="echo", input={"n": 1})
    [read] = [key for key in names if key.startswith("GET /api/v1/tasks/{") and key.endswith("}")]
    assert call(read, **{read.partition("{")[2][:-1]: task["id"]})["input"] == {"n": 1}


def test_a_base_with_a_discriminator_takes_the_fields_of_its_subtypes(db):
    pet = {"properties": {"kind": TEXT}, "discriminator": {"propertyName": "kind"}}
    tool = only_tool(document({"/pets": {"post": body({"properties": {"pet": ref("Pet")}})}}, Pet=pet))
    assert json.loads(send(tool, pet={"kind": "Cat", "lives": 9}).body) == {"pet": {"kind": "Cat", "lives": 9}}
