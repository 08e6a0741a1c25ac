import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.replies import count_tokens
from reach_core import jsonio
from tests.replies.reading import pages, shown

keys = st.sampled_from(["id", "name", "url", "data", "pin", "状态", "a.b", "", "base64"]) | st.text(max_size=8)
texts = st.builds(lambda text, times: text * times, st.text(max_size=12), st.sampled_from([1, 1, 8, 60]))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars,
    lambda inner: (
        st.builds(lambda items, times: items * times, st.lists(inner, max_size=4), st.sampled_from([1, 1, 5]))
        | st.dictionaries(keys, inner, max_size=6)
    ),
    max_leaves=25,
)
budgets = st.sampled_from([50, 120, 400])


def is_part_of(part, whole):
    if isinstance(part, dict):
        return all(key in whole and is_part_of(child, whole[key]) for key, child in part.items())
    if isinstance(part, list):
        return len(part) <= len(whole) and all(map(is_part_of, part, whole))
    if isinstance(part, str) and part != whole:
        return whole.startswith(part.removesuffix("…"))
    return part == whole


@settings(max_examples=40)
@given(values, budgets, st.sampled_from([None, 2]), st.sampled_from([None, 9]))
def test_view_is_a_part_of_the_reply_within_the_budget(value, budget, max_items, max_text_chars):
    first = shown(value, max_tokens=budget, max_items=max_items, max_text_chars=max_text_chars)
    assert is_part_of(json.loads(jsonio.dumps(first.data)), value)
    assert (first.trimmed is None) == (first.data == value)
    assert len(first.summary) <= 200
    if count_tokens(jsonio.dumps(value)) <= budget and not (max_items or max_text_chars):
        assert first.data == value
    for view in [first, *(pages(first) if first.rest else [])]:
        assert count_tokens(jsonio.dumps(view.data)) <= budget


@settings(max_examples=40)
@given(values, budgets)
def test_dropped_field_never_comes_back(value, budget):
    rows = [{"id": n, "pin": "hidden-1", "more": {"pin": "hidden-2", "value": value}} for n in range(4)]
    first = shown(rows, select="[*]", max_tokens=budget, drop=["**.pin"])
    assert "hidden-" not in repr([first, *pages(first, select="@"), *pages(first, select="[].pin")])


@settings(max_examples=40)
@given(st.lists(values, min_size=2, max_size=8), budgets)
def test_paging_is_complete(contents, budget):
    reply = {"rows": [{"id": n, "v": value} for n, value in enumerate(contents)]}
    first = shown(reply, select="rows", max_tokens=budget)
    rows = [row for page in pages(first) for row in page.data]
    assert [row["id"] for row in rows] == list(range(len(contents)))
    for row, original in zip(rows, reply["rows"], strict=True):
        assert row == original or count_tokens(jsonio.dumps([original])) > budget


@settings(max_examples=40)
@given(st.integers(0, 400), st.integers(0, 400))
def test_second_large_list_is_paged_too(left, right):
    reply = {"a": [f"a{n}" for n in range(left)], "b": [f"b{n}" for n in range(right)]}
    first = shown(reply, select="@", max_tokens=400)
    found = set()
    for page in pages(first):
        if page.trimmed and "too_large" in page.trimmed:
            found.update(item for part in pages(first, select=page.trimmed["too_large"]) for item in part.data)
        found.update(item for items in page.data.values() for item in items)
    assert found == {*reply["a"], *reply["b"]}
