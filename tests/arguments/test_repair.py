import copy
import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.arguments import InvalidArguments, visible_schema
from reach_core import jsonio
from tests.arguments.tools import prepared, refusal, tool_of

INTEGER, NUMBER, TEXT = {"type": "integer"}, {"type": "number"}, {"type": "string"}
TEXTS, INTEGERS = {"type": "array", "items": TEXT}, {"type": "array", "items": INTEGER}
ADDRESS = {"type": "object", "properties": {"zip_code": TEXT, "floor": INTEGER}, "required": ["zip_code"]}
PAYMENT = {
    "oneOf": [
        {"type": "object", "properties": {"kind": {"const": "card"}, "last4": TEXT}, "required": ["kind", "last4"]},
        {"type": "object", "properties": {"kind": {"const": "bank"}, "days": INTEGER}, "required": ["kind", "days"]},
    ]
}


@pytest.mark.parametrize(
    ("schema", "written", "meant", "kinds"),
    [
        (INTEGER, " 12 ", 12, ["quoted_number"]),
        (INTEGER, "5.0", 5, ["quoted_number"]),
        (INTEGER, "18446744073709551617", 2**64 + 1, ["quoted_number"]),
        (NUMBER, "-4.5", -4.5, ["quoted_number"]),
        ({"type": "boolean"}, "False", False, ["quoted_boolean"]),
        (TEXT, 123, "123", ["number_as_text"]),
        (TEXTS, '["test"]', ["test"], ["json_string"]),
        (TEXTS, "['a', 'b']", ["a", "b"], ["json_string"]),
        (TEXTS, "one word", ["one word"], ["single_value"]),
        (INTEGERS, "40", [40], ["single_value", "quoted_number"]),
        ({"enum": ["in_progress", "done"]}, "In Progress", "in_progress", ["enum_spelling"]),
        ({"enum": ["date", "-date"]}, "-Date", "-date", ["enum_spelling"]),
        ({"enum": [1, 2]}, "2", 2, ["enum_spelling"]),
        (ADDRESS, {"zipCode": "00713"}, {"zip_code": "00713"}, ["key_spelling"]),
        (ADDRESS, '{"zip_code": "1", "floor": null}', {"zip_code": "1"}, ["json_string", "null_removed"]),
        ({"additionalProperties": INTEGER}, {"7": "1"}, {"7": 1}, ["quoted_number"]),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "5", 5, ["quoted_number"]),
        ({"anyOf": [INTEGERS, INTEGER]}, "5", 5, ["quoted_number"]),
        (PAYMENT, {"kind": "Bank", "days": "3"}, {"kind": "bank", "days": 3}, ["enum_spelling", "quoted_number"]),
    ],
)
def test_one_meaning_is_repaired_and_reported(schema, written, meant, kinds):
    for rule, rest in ((schema, None), ({"$ref": "#/$defs/it"}, {"$defs": {"it": schema}})):
        arguments = {"a": copy.deepcopy(written)}
        result = prepared(tool_of({"a": rule}, schema=rest), arguments)
        assert json.dumps(result.arguments) == json.dumps({"a": meant})
        assert sorted(repair["kind"] for repair in result.repairs) == sorted(kinds)
        assert arguments == {"a": written}
    refusal(tool_of({"a": schema}, validation="strict"), {"a": written})


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        *((INTEGER, text) for text in ["010", "1,000", "5.5", "5 kg", "", "1_0", True]),
        *((NUMBER, text) for text in ["nan", "1e999", "2*pi"]),
        *(({"type": "boolean"}, value) for value in ["yes", "1", 0]),
        *((TEXTS, text) for text in ["a, b", "甲、乙", "[a, b]", '["cut', "", "None", "[b'x']"]),
        (TEXT, 1.10),
        (TEXT, ["a"]),
        (INTEGERS, [1, None]),
        ({"enum": ["Mb", "MB"]}, "mb"),
        ({"anyOf": [{"const": "Mb"}, {"const": "MB"}]}, "mb"),
        ({"enum": ["date"]}, "-date"),
        ({"enum": ["12"]}, "1-2"),
        ({"enum": ["closed"]}, "close"),
        (ADDRESS, {"zipCode": "1", "ZIP_CODE": "2"}),
        ({"oneOf": [{"properties": {"all": {"default": True}}, "required": ["all"]}, {"required": ["id"]}]}, {}),
    ],
)
def test_nothing_is_guessed(schema, written):
    refusal(tool_of({"a": schema}), {"a": written})


def test_valid_input_is_untouched_and_optional_fields_stay_empty():
    tool = tool_of({"zip": TEXT, "either": {"type": ["string", "integer"]}, "limit": {**INTEGER, "default": 10}})
    arguments = {"zip": "00713", "either": "5"}
    result = prepared(tool, arguments)
    assert result.arguments is arguments and result.repairs == []


def test_a_required_argument_takes_its_default_unless_it_was_misspelt():
    tool = tool_of({"page_size": {**INTEGER, "default": 10}}, required=["page_size"])
    assert prepared(tool, {}).arguments == prepared(tool, {"page_size": None}).arguments == {"page_size": 10}
    assert prepared(tool, {"pageSize": "3"}).arguments == {"page_size": 3}
    refusal(tool, {"pageSize": 3, "page_size": 4})


def test_a_default_that_breaks_the_schema_is_not_blamed_on_the_model():
    error = refusal(tool_of({"year": {**INTEGER, "default": "any"}}, required=["year"]), {})
    assert [(problem["path"], problem["kind"]) for problem in error.details] == [("year", "required")]


def test_synonyms_apply_at_any_depth_and_other_words_are_handed_back():
    lines = {"type": "array", "items": {"properties": {"state": {"enum": ["正常", "异常"]}}}}
    tool = tool_of({"lines": lines}, synonyms={"lines.state": {"正常": ["normal"]}})
    result = prepared(tool, {"lines": [{"state": "Normal"}]})
    assert result.arguments == {"lines": [{"state": "正常"}]}
    assert result.repairs[0].items() >= {"path": "lines[0].state", "from": "Normal", "to": "正常"}.items()
    assert refusal(tool, {"lines": [{"state": "ok"}, {"state": "ok"}]}).refused_values == [("lines.state", "ok")]


def test_a_refusal_lists_every_problem_with_the_nearest_valid_word():
    properties = {"customer": TEXT, "state": {**TEXT, "enum": ["open", "closed"]}, "limit": {**INTEGER, "maximum": 50}}
    tool = tool_of({**properties, "pay": PAYMENT}, required=["customer"])
    error = refusal(tool, {"custmer": "c", "state": "close", "limit": "99", "pay": {"kind": "card"}})
    assert sorted(error.message.splitlines()[1:]) == [
        '- custmer: unknown argument, expected one of "customer", "state", "limit", "pay". Did you mean "customer"?',
        "- customer: required but missing, expected string.",
        "- limit: expected a number of at most 50, got 99.",
        "- pay.last4: required but missing, expected string.",
        '- state: expected one of "open", "closed", got "close". Did you mean "closed"?',
    ]
    assert [repair["path"] for repair in error.repairs] == ["limit"]


@pytest.mark.parametrize(
    ("schema", "accepted"),
    [
        (None, True),
        ({"type": "object", "properties": {}}, True),
        ({"properties": {"a": {}}, "additionalProperties": True}, True),
        ({"properties": {"a": {}}, "patternProperties": {"^x_": {}}}, True),
        ({"allOf": [{"properties": {"a": {}}}, {"properties": {"x_1": {}}}]}, True),
        ({"properties": {"a": {}}}, False),
        ({"properties": {"a": {}}, "patternProperties": {"^y_": {}}}, False),
        ({"additionalProperties": False}, False),
        ({"$ref": "#/$defs/it", "$defs": {"it": {"properties": {"a": {}}}}}, False),
    ],
)
def test_unknown_arguments_need_the_schemas_leave(schema, accepted):
    if accepted:
        assert prepared(tool_of(schema=schema), {"x_1": 1}).arguments == {"x_1": 1}
    else:
        assert [problem["kind"] for problem in refusal(tool_of(schema=schema), {"x_1": 1}).details] == ["unknown"]


def test_fixed_arguments_are_neither_seen_nor_overridden():
    fixed = {"org": "{tenant}", "user": "{user_id}", "limit": 5}
    tool = tool_of({"org": TEXT, "user": INTEGER, "q": TEXT}, required=["org", "q"], fixed=fixed)
    assert visible_schema(tool) == {"type": "object", "properties": {"q": TEXT}, "required": ["q"]}
    expected = {"q": "{tenant}", "org": "acme", "user": 42, "limit": 5}
    assert prepared(tool, {"q": "{tenant}"}).arguments == expected
    result = prepared(tool, {"q": "{tenant}", "org": "globex", "LIMIT": 9})
    assert result.arguments == expected and [repair["kind"] for repair in result.repairs] == ["fixed", "fixed"]
    assert "user_id" in refusal(tool, {"q": "x"}, user_id="").message
    assert "operator" in refusal(tool, {"q": "x"}, user_id="not-a-number").message


@pytest.mark.parametrize("key", ["org_id", "Org-ID", "org_id[]", "org_id[0]", " org_id"])
def test_a_fixed_argument_holds_without_a_schema(key):
    assert prepared(tool_of(fixed={"org_id": "{tenant}"}), {key: "globex"}).arguments == {"org_id": "acme"}
    refusal(tool_of(fixed={"org_id": "{tenant}"}, validation="strict"), {key: "globex"})


def test_a_fixed_argument_behind_a_reference_is_hidden_at_the_top_only():
    node = {"properties": {"org": TEXT, "child": {"$ref": "#/$defs/node"}}, "required": ["org"]}
    seen = visible_schema(tool_of(schema={"$ref": "#/$defs/node", "$defs": {"node": node}}, fixed={"org": "x"}))
    validator = jsonschema.Draft202012Validator(seen)
    assert validator.is_valid({}) and not validator.is_valid({"child": {}})


def test_long_reports_are_cut_short():
    result = prepared(tool_of({"a": INTEGERS}), {"a": ["1"] * 3000})
    assert result.arguments == {"a": [1] * 3000}
    assert len(result.repairs) == 51 and result.repairs[-1]["count"] == 2950
    assert len(refusal(tool_of({"a": INTEGERS}), {"a": ["x" * 1000] * 500}).message) < 10_000


def test_a_deep_tree_of_choices_is_judged_without_trying_every_combination():
    children = {"items": {"$ref": "#/$defs/node"}}
    node = {"oneOf": [{"properties": {"children": children, "kind": {"const": kind}}} for kind in "abcd"]}
    tool = tool_of({"tree": {"$ref": "#/$defs/node"}, "n": INTEGER}, schema={"$defs": {"node": node}})
    trees = {"kind": "z"}, {"kind": "a"}
    for _ in range(25):
        trees = [{"children": [tree], "kind": "d"} for tree in trees]
    assert refusal(tool, {"tree": trees[0]}).details[0]["path"].startswith("tree.children[0]")
    assert prepared(tool, {"tree": trees[1], "n": "1"}).arguments == {"tree": trees[1], "n": 1}


def test_very_deep_arguments_are_refused():
    value = []
    for _ in range(400):
        value = [value]
    assert "nested" in refusal(tool_of({"a": TEXT}), {"a": value}).message


KEYS = st.sampled_from(["n", "N", "tags", "to", "pay", "kind", "days", "zipCode", "zip_code", "0", "\ud800"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, 2**70, "", "5", "true", "bank", "CARD", "[1]", "{}", "\ud800", "\x00"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3) | inner.map(json.dumps),
    max_leaves=8,
)
MIXED = tool_of({"n": INTEGER, "tags": TEXTS, "to": {**ADDRESS, "additionalProperties": False}, "pay": PAYMENT})


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=2) | VALUES)
def test_any_json_is_refused_or_comes_out_valid_and_stable(arguments):
    judge = jsonschema.Draft202012Validator(MIXED.request_schema)
    try:
        result = prepared(MIXED, arguments)
    except InvalidArguments as error:
        assert error.details and jsonio.dumps([error.body, error.repairs])
        return
    assert judge.is_valid(result.arguments)
    assert bool(result.repairs) == (json.dumps(result.arguments) != json.dumps(arguments))
    assert prepared(MIXED, result.arguments).repairs == []
