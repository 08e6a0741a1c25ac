import pytest
from django.core.exceptions import ValidationError

from registry import schemas
from tests.arguments.tools import refusal, tool_of

STATE = {"state": {"enum": ["open", "closed"]}, "org_id": {"type": "string"}}


def nested(levels):
    schema = {}
    for _ in range(levels):
        schema = {"properties": {"a": schema}}
    return schema


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"schema": {"properties": {"a": {"type": "str"}}}}, "request_schema", "properties.a.type"),
        ({"schema": {"properties": {"a": {"pattern": "("}}}}, "request_schema", "not a regular expression"),
        ({"schema": {"properties": {"a": {"minimum": "1"}}}}, "request_schema", "properties.a.minimum"),
        ({"schema": {"properties": {"a": {"required": True}}}}, "request_schema", "properties.a.required"),
        ({"schema": {"type": "array"}}, "request_schema", "type: object"),
        ({"schema": {"city": {"type": "string"}}}, "request_schema", "under `properties`"),
        ({"schema": '{"type": "object"}'}, "request_schema", "JSON object"),
        ({"schema": nested(60)}, "request_schema", "nested"),
        ({"schema": {"description": "x" * 2_000_000}}, "request_schema", "larger"),
        ({"response_schema": {"$ref": "#/$defs/missing"}}, "response_schema", "inside the schema"),
        ({"endpoint": "http://{host}/a"}, "endpoint", "not in the host"),
        ({"endpoint": "http://127.0.0.1/{{state}}"}, "endpoint", "brace"),
        ({"endpoint": "http://127.0.0.1/{stat}", "properties": STATE}, "endpoint", "Did you mean `state`"),
        ({"headers": {"X-A": "a\r\nX-B: b"}}, "headers", "line break"),
        ({"headers": {"X A": "a"}}, "headers", "header name"),
        ({"headers": {"Content-Length": "1"}}, "headers", "itself"),
        ({"headers": ["X-A"]}, "headers", "object"),
        ({"properties": STATE, "synonyms": {"stat": {}}}, "synonyms", "Did you mean `state`"),
        ({"properties": STATE, "synonyms": {"state": {"shut": ["x"]}}}, "synonyms", "open, closed"),
        ({"properties": STATE, "synonyms": {"state": {"open": ["x"], "closed": ["X"]}}}, "synonyms", "both"),
        ({"properties": STATE, "fixed": {"state": "shut"}}, "fixed", "does not fit"),
        ({"properties": STATE, "fixed": {"orgId": "a"}}, "fixed", "`org_id`"),
        ({"properties": STATE, "fixed": {"state.x": "a"}}, "fixed", "whole argument"),
        ({"fixed": {"user": "{user}"}}, "fixed", "{user_id}"),
        ({"layout": {"arguments": {"a": {"in": "header", "style": "matrix"}}}}, "layout", "styles in a header"),
        ({"layout": {"arguments": {"a": {"in": "path"}}}}, "layout", "has no {a}"),
    ],
)
def test_a_mistake_is_named_on_its_field(fields, field, words):
    with pytest.raises(ValidationError) as caught:
        tool_of(**fields)
    assert list(caught.value.message_dict) == [field]
    assert words in caught.value.messages[0]


def test_no_reference_is_fetched(upstream, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    for address in (upstream.on("/schema.json", {}), (tmp_path / "schema.json").as_uri()):
        with pytest.raises(schemas.InvalidSchema, match="nothing is fetched"):
            schemas.compile({"$ref": address})
        with pytest.raises(schemas.InvalidSchema, match="nothing is fetched"):
            schemas.compile({"$schema": address})
    assert upstream.seen == []


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=a)(a|aa)+$", r"^(a|aa)+\1$", "(?=.*x)a"])
def test_a_catastrophic_pattern_ends(pattern):
    tool = tool_of({"a": {"items": {"pattern": pattern}}})
    assert "pattern" in refusal(tool, {"a": ["a" * 100_000 + "!"] * 5 + ["a" * 60 + "!"] * 500}).message


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [(r"^(?!-)[\w-]+$", "a-b", ["-a", "a\n", "é"]), (r"^[\w-.]{1,2000}$", "a.b", ["a b"]), (r"^\p{L}+$", "é", ["1"])],
)
def test_patterns_that_need_backtracking_still_work(pattern, good, bad):
    validator = schemas.compile({"pattern": pattern})
    assert validator.is_valid(good) and not any(map(validator.is_valid, bad))
