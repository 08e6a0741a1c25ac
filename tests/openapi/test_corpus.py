import copy
import json
import random
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from openapi_core import Config, OpenAPI
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest
from werkzeug.test import EnvironBuilder

from gateway import openapi
from gateway.arguments import InvalidArguments, prepare
from gateway.requests import build
from registry.models import Tool
from tests.openapi.generating import generate

BASE = "http://127.0.0.1:9"
WORDS = ["red", "a&b=c", "订单", "x+y%"]
# What openapi-core cannot read: matrix and label paths, cookies with objects, and styles, lists and
# `contentEncoding` in multipart forms. tests/arguments/test_requests.py holds those to the specification.
UNREADABLE = re.compile(r"/path/(matrix|label)/|/cookies#formNon|/anything/form-data/|POST /guilds/\S+/stickers")


def calls(corpus, name):
    description = openapi.load((corpus / "openapi" / name).read_bytes())
    for change in openapi.preview(description, "api", base_url=BASE).changes:
        tool, rng = change.tool, random.Random(change.key)
        for _ in range(50):
            arguments = generate(tool.request_schema, tool.request_schema, rng, WORDS)
            try:
                if not prepare(tool, arguments, tenant="acme", user_id="").repairs:
                    break
            except InvalidArguments:
                continue
        else:
            pytest.fail(f"No valid arguments for {change.key}")
        yield description, change.key, arguments, build(tool, arguments)


def test_every_operation_imports_and_a_second_import_changes_nothing(db, corpus):
    counts = json.loads((corpus / "openapi/index.json").read_bytes())
    for name, count in counts.items():
        description = openapi.load((corpus / "openapi" / name).read_bytes())
        plan = openapi.preview(description, name, base_url=BASE)
        openapi.apply(plan)
        assert (len(plan.changes), plan.skipped) == (count, [])
        if count < 200:
            again = openapi.preview(description, name).changes
            assert {(change.verb, bool(change.kept)) for change in again} == {("unchanged", False)}
    assert Tool.objects.count() == sum(counts.values()) == 1711


def judge_for(description):
    document = copy.deepcopy(description.document)
    holders = [document, *document["paths"].values()]
    for holder in [*holders, *(part for item in holders[1:] for part in item.values() if isinstance(part, dict))]:
        holder.pop("security", None)
        holder.pop("servers", None)
    return OpenAPI.from_dict({**document, "servers": [{"url": BASE}]}, config=Config(spec_validator_cls=None))


@pytest.mark.parametrize(
    "name",
    "discord.json svix.json twilio-verify.yaml petstore.yaml adyen-transfers.yaml readme-parameter-styles.yaml "
    "readme-circular.json readme-polymorphism.json".split(),
)
def test_an_independent_validator_accepts_what_is_sent(db, corpus, name):
    judge, refused = None, {}
    for description, key, _, request in calls(corpus, name):
        judge = judge or judge_for(description)
        if UNREADABLE.search(key):
            continue
        url, headers = urlsplit(request.url), {**request.headers, "Authorization": "Bearer from-the-credential"}
        received = EnvironBuilder(url.path, BASE, url.query, request.method, headers=headers, data=request.body)
        errors = judge.iter_request_errors(WerkzeugOpenAPIRequest(received.get_request()))
        causes = [str(error.__cause__ or error) for error in errors]
        # A `oneOf` whose forms cannot be told apart is imported as `anyOf`, on purpose.
        if causes := [cause for cause in causes if not ("one-of" in key and "is valid under each of" in cause)]:
            refused[key] = causes
    assert judge and not refused


@pytest.mark.parametrize("name", ["kubernetes.json", "slack.json"])
def test_swagger_arguments_arrive_where_the_description_puts_them(db, corpus, name):
    operations = None
    for description, key, arguments, request in calls(corpus, name):
        operations = operations or {operation.key: operation for operation in description.operations}
        operation = operations[key]
        declared = [*operation.path_item.get("parameters", []), *operation.source.get("parameters", [])]
        arrived = {"query": parse_qs(urlsplit(request.url).query), "header": request.headers}
        if "urlencoded" in request.headers.get("Content-Type", ""):
            arrived["formData"] = parse_qs(request.body.decode())
        for parameter in (description.follow(parameter, "") for parameter in declared):
            argument = parameter["name"]
            argument = f"{parameter['in']}_{argument}" if f"{{{argument}}}" in key else argument
            if argument in arguments and parameter["in"] in arrived:
                value, got = arguments[argument], arrived[parameter["in"]][parameter["name"]]
                text = value if isinstance(value, str) else json.dumps(value)
                assert got in (text, [text]), key
