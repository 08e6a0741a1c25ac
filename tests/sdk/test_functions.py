import re

from hypothesis import given
from hypothesis import strategies as st

from reach_sdk import Functions, Tool

NAMES = st.builds(str.__add__, st.sampled_from(["a", "查", "x" * 62]), st.text("a._-查", max_size=4))
NAMES |= st.just("reach.read_more")


@given(st.lists(NAMES, unique=True, max_size=20))
def test_every_tool_gets_a_valid_name_of_its_own_in_any_order(names):
    mapped = {function.tool: function.name for function in Functions(map(Tool, names))}
    assert mapped.keys() >= set(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in mapped.values())
    assert mapped == {function.tool: function.name for function in Functions(map(Tool, reversed(names)))}


def test_the_formats():
    functions = Functions([Tool("order.search", "Find orders.")])
    schema = {"type": "object", "properties": {}, "additionalProperties": True}
    named = {"name": "order_search", "description": "Find orders."}
    assert functions.openai()[0] == {"type": "function", "function": {**named, "parameters": schema}}
    assert functions.openai_responses()[0] == {"type": "function", **named, "parameters": schema, "strict": False}
    assert functions.anthropic()[0] == {**named, "input_schema": schema}


def test_alternatives_at_the_top_become_plain_properties():
    by_id = {"properties": {"by": {"const": "id"}, "id": {"type": "integer"}}, "required": ["id"]}
    by_name = {"properties": {"by": {"const": "name"}}}
    schema = {"oneOf": [by_id, by_name], "allOf": [{"required": ["by"]}]}
    assert next(iter(Functions([Tool("find", "", schema)]))).parameters == {
        "type": "object",
        "properties": {"by": {"anyOf": [{"const": "id"}, {"const": "name"}]}, "id": {"type": "integer"}},
        "required": ["by"],
    }


def test_a_name_that_a_model_has_seen_keeps_its_tool():
    [later, _] = Functions([Tool("order_search")], {"order_search": "order.search"})
    assert later.name != "order_search"
