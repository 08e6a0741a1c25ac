import ast
import json

import jsonschema
import pytest

from gateway.arguments import InvalidArguments
from registry import schemas
from tests.arguments.tools import prepared, tool_of


def cases(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_right_calls_pass_unchanged(corpus):
    for case in cases(corpus / "arguments.jsonl"):
        before = json.dumps(case["arguments"])
        result = prepared(tool_of(schema=case["schema"]), case["arguments"])
        assert (json.dumps(result.arguments), result.repairs) == (before, [])


def says_the_same(written, value):
    if isinstance(value, list) and len(value) == 1 and says_the_same(written, value[0]):
        return True
    if isinstance(value, list) and isinstance(written, list):
        return len(value) == len(written) and all(map(says_the_same, written, value))
    if str(written).lower() == str(value).lower():
        return True
    try:
        return ast.literal_eval(written) == value
    except (ValueError, SyntaxError):
        return False


def test_three_quarters_of_wrong_calls_are_repaired_and_none_by_guessing(corpus):
    wrong, repaired = cases(corpus / "bad_arguments.jsonl"), 0
    for case in wrong:
        schema, written = case["schema"], case["arguments"]
        try:
            result = prepared(tool_of(schema=schema), written)
        except InvalidArguments:
            continue
        repaired += 1
        jsonschema.validate(result.arguments, schema, jsonschema.Draft202012Validator)
        assert result.repairs and all(written[name] is None for name in written.keys() - result.arguments.keys())
        for name, value in result.arguments.items():
            if written.get(name) is None and name in schema["required"]:
                assert says_the_same(schema["properties"][name]["default"], value)
            else:
                assert says_the_same(written[name], value), case["id"]
    assert repaired >= 0.75 * len(wrong)


@pytest.mark.parametrize("draft", ["draft2020-12", "draft7"])
def test_the_json_schema_suite_passes(corpus, draft):
    index = json.loads((corpus / "jsonschema/index.json").read_bytes())[draft]
    remote = {(group["file"], group["group"]): group["tests"] for group in index["groups_needing_remotes"]}
    passed = 0
    for path in (corpus / "jsonschema" / draft).glob("*.json"):
        for group in json.loads(path.read_bytes()):
            schema = group["schema"]
            if (path.name, group["description"]) in remote:
                continue
            if draft == "draft7" and isinstance(schema, dict):
                schema = {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
            validator = schemas.check(schema)
            for test in group["tests"]:
                verdicts = validator.is_valid(test["data"]), not list(validator.iter_errors(test["data"]))
                assert verdicts == (test["valid"], test["valid"]), (path.name, group["description"], test)
                passed += 1
    assert passed == index["tests"] - sum(remote.values())
