import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reach_core import documents
from reach_core.errors import InvalidRequest

texts = st.text() | st.sampled_from(["no", "012", "1e3", "-.5", "null", "~", "", "<<", "2027-01-02", "1.", "=", "5"])
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
)


@given(st.dictionaries(texts, data))
def test_what_is_written_is_read_back(value):
    for text in (documents.dump(value), json.dumps(value)):
        assert json.dumps(documents.load(text.encode())) == json.dumps(value)


def test_yaml_has_only_the_types_of_json():
    raw = b"on: [no, NO, 012, 0x1F, 1:30, 2027-01-02, +1, .inf, =, 12, 1e3, true, ~, '5', !!str 6]\n200: x\nnull: y"
    assert documents.load(raw) == {
        "on": ["no", "NO", "012", "0x1F", "1:30", "2027-01-02", "+1", ".inf", "=", 12, 1000.0, True, None, "5", "6"],
        "200": "x",
        "null": "y",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['{\r\n\t"a": "查\\n"\r\n}', "---\r\na: |\r\n  查\r\n---\r\n"])
def test_files_as_windows_saves_them(text, encoding):
    assert documents.load(text.encode(encoding)) == {"a": "查\n"}


def test_merged_keys_yield_to_own_and_aliases_are_copies():
    document = documents.load(b"a: &a {x: [1], y: 2}\nb: {y: 3, <<: *a}")
    assert document["b"] == {"x": [1], "y": 3}
    assert document["b"]["x"] is not document["a"]["x"]


def doubling(first, times):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(times))


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ("a: 1\nb: 2\na: 3", "Line 3: The key `a` appears twice"),
        ('{"a": 1, "a": 2}', "`a` appears twice"),
        ("a:\n\tb: 1", "Line 2.*not tabs"),
        ("a: 1\n---\nb: 2", "more than one YAML document"),
        ("a: &a [*a]", "needs a finished `&a`"),
        ("a: {{ name }}", "A key must be text"),
        ("a: !!python/object/apply:os.getcwd []", "not supported"),
        ('{"a": NaN}', "not a number"),
        ('{"a": [\n// note\n"x"]}', "Line 2.*no comment"),
        ('// note\n{"a": 1}', "Line 1.*no comment"),
        ("```yaml\na: 1\n```", "Markdown fence"),
        ("a:\u00a01\nb: 2", "Line 1 holds a no-break space"),
        ("a: 1e999", "not a number"),
        ("a: 1\nb: 查订单".encode("gbk"), "Line 2.*UTF-8"),
        pytest.param("a: " + "9" * 5000, "Line 1", id="digits"),
        pytest.param("[" * 100_000, "nests more than", id="deep json"),
        pytest.param("a: " + "[" * 100_000, "nest", id="deep yaml"),
        pytest.param(doubling("x" * 10_000, 40), "Aliases expand", id="alias bomb"),
    ],
)
def test_refusal_names_the_cause(raw, message):
    with pytest.raises(InvalidRequest, match=message):
        documents.load(raw if isinstance(raw, bytes) else raw.encode())
