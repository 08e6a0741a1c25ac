import random
import threading
from decimal import Decimal

import pytest

from gateway import preparing, requests
from gateway.arguments import InvalidArguments, prepare
from reach_core import jsonio, runtime
from registry import sampling, schemas
from tests.arguments.tools import prepared, refusal, tool_of

INTEGER = {"type": "integer"}
FILTER = {"type": "object", "properties": {"status": {"type": "string"}, "page_size": INTEGER}}


@pytest.mark.parametrize(
    ("schema", "value", "path"),
    [
        (FILTER, {"stauts": "open"}, "f.stauts"),
        ({**FILTER, "additionalProperties": False}, {"stauts": "open"}, "f.stauts"),
        (FILTER, '{"stauts": "open"}', "f.stauts"),
        ({"anyOf": [FILTER, {"type": "null"}]}, {"stauts": "open"}, "f.stauts"),
        ({"items": FILTER}, [{}, {"stauts": "open"}], "f[1].stauts"),
        ({"additionalProperties": FILTER}, {"eu": {"stauts": "open"}}, "f.eu.stauts"),
        ({"$ref": "#"}, {"f": {"f": {"stauts": 1}}}, "f.f.f.stauts"),
    ],
)
def test_unknown_key_inside_an_argument_is_refused(schema, value, path):
    (problem,) = refusal(tool_of({"f": schema}), {"f": value}).details
    assert (problem["path"], problem["kind"]) == (path, "unknown")


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {**FILTER, "additionalProperties": True},
        {**FILTER, "patternProperties": {"^o": {}}},
        {"anyOf": [FILTER, {"type": "object"}]},
        {"allOf": [FILTER, {"properties": {"other": {}}}]},
    ],
)
def test_object_that_allows_other_keys_takes_them(schema):
    assert prepared(tool_of({"f": schema}), {"f": {"other": {"a": 1}}}).repairs == []


def test_key_inside_an_argument_is_respelt_and_then_checked():
    assert prepared(tool_of({"f": FILTER}), {"f": {"pageSize": "5"}}).arguments == {"f": {"page_size": 5}}
    refusal(tool_of({"f": FILTER}, validation="strict"), {"f": {"pageSize": 5}})


def test_long_decimal_is_sent_as_it_was_written():
    long, number = "0.12345678901234567890123", {"type": "number", "maximum": 1}
    tool = tool_of({"a": number, "b": number, "c": {"type": "array"}})
    result = prepared(tool, {"a": long, "b": Decimal(long), "c": f"[{long}]"})
    assert requests.build(tool, result.arguments).url.endswith(f"?a={long}&b={long}&c={long}")
    refusal(tool, {"c": f"['x', {long}]"})


@pytest.mark.parametrize("nothing", [None, ""])
def test_nothing_is_read_as_no_arguments(nothing):
    assert prepared(tool_of(), nothing).arguments == {}
    refusal(tool_of(validation="strict"), nothing)


@pytest.mark.parametrize(
    "rule",
    [
        {"anyOf": [{"properties": {"org": {"maxLength": 1, "pattern": "^x"}}}, {"required": ["b"]}]},
        {"if": {"required": ["a"]}, "then": False},
        {"enum": [{"a": 2}]},
    ],
)
def test_refusal_never_quotes_a_fixed_value(rule):
    error = refusal(tool_of({"org": {}, "a": {}, "b": {}}, schema=rule, fixed={"org": "{tenant}"}), {"a": 1})
    assert b"acme" not in jsonio.dumps(error.body)


def test_too_many_arguments_are_refused_unread():
    assert "10,000" in refusal(tool_of({"a": {}}), dict.fromkeys(map(str, range(80_000)))).message


def test_only_a_sample_of_large_arguments_is_explained(monkeypatch):
    judged, errors = [], schemas.Validator._errors
    monkeypatch.setattr(schemas.Validator, "_errors", lambda self, value: judged.append(value) or errors(self, value))
    tool = tool_of({"a": {"type": "array", "items": INTEGER, "minItems": 2000}, "n": INTEGER, "s": {"maxLength": 5}})
    many = [1] * 100_000
    assert prepared(tool, {"a": many, "n": "5"}).arguments == {"a": many, "n": 5}
    assert refusal(tool, {"a": ["x"] * 100_000}).details[0]["path"] == "a[0]"
    assert refusal(tool, {"a": [*many, "x"]}).details[0]["kind"] == "size"
    assert "got 2000000" in refusal(tool, {"s": "x" * 2_000_000}).message
    assert not any(map(sampling.is_large, judged))


def test_patterns_on_long_text_are_timed(monkeypatch):
    text = "".join(random.Random(1).choices("ab", k=300_000))
    assert prepared(tool_of({"a": {"pattern": "^[a-z]+$"}}), {"a": text}).repairs == []
    monkeypatch.setattr(schemas, "LONG_PATTERN_SECONDS", 0.02)
    assert "too long" in refusal(tool_of({"a": {"pattern": "[ab]*a[ab]{20}[cd]"}}), {"a": text}).message


def test_only_small_valid_arguments_are_prepared_on_the_event_loop(monkeypatch):
    threads, build = [], requests.build
    monkeypatch.setattr(requests, "build", lambda *given: threads.append(threading.current_thread()) or build(*given))
    tool = tool_of({"n": INTEGER, "s": {}})
    for given in ({"n": 1}, {"n": "1"}, {"s": "x" * 20_000}):
        runtime.run(preparing.prepare(tool, given, tenant="acme", user_id=""))
    assert ["arguments" in thread.name for thread in threads] == [False, True, True]
    with pytest.raises(InvalidArguments) as caught:
        runtime.run(preparing.prepare(tool, {"n": "1", "s": "x" * 70_000}, tenant="acme", user_id=""))
    assert caught.value.repairs


def test_refusal_of_large_arguments_names_the_cause():
    optional = {"anyOf": [{"type": "array", "items": INTEGER}, {"type": "null"}]}
    tool = tool_of({"a": optional, "s": {"pattern": "^[a-z]+$"}})
    assert refusal(tool, {"a": ["x"] * 30_000}).details[0]["path"] == "a[0]"
    assert "pattern" in refusal(tool, {"s": "x" * 1_100_000 + "!"}).message


@pytest.mark.parametrize("pattern", ["^b", "^(?=b)b"])
def test_refusal_names_a_pattern_alike_on_both_engines(pattern):
    (problem,) = refusal(tool_of({"a": {"pattern": pattern}}), {"a": "x"}).details
    assert problem["message"] == f'expected text that matches the pattern {pattern}, got "x".'


def test_repair_copies_only_what_it_changes():
    tool = tool_of({"a": {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}}})
    given = {"a": [["1", "2"], [3]]}
    mended = prepare(tool, given, tenant="acme", user_id="").arguments
    assert (mended, given) == ({"a": [[1, 2], [3]]}, {"a": [["1", "2"], [3]]})
    assert mended["a"][1] is given["a"][1]
    assert "expected array" in refusal(tool, {"a": str([[]] * 200_000)}).message
