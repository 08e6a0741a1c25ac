from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reach_site.a2a import parts

types = pytest.importorskip("a2a.types")
json_format = pytest.importorskip("google.protobuf.json_format")

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
deep = 1
for _ in range(100):
    deep = {"a": deep}


@given(values)
@example({"id": 2**63 + 1})
@example("half \ud83d")
@example({"rate": Decimal("0.12345678901234567890123")})
@example(deep)
@example({"parts": [{"text": "see"}, {"raw": "AAEC", "mediaType": "image/png"}]})
@example({"parts": [{"text": "a bolt"}]})
@example({"parts": [{"raw": "steel"}, {"url": "x"}]})
def test_any_value_survives_protobuf(value):
    sent = json_format.ParseDict({"parts": parts.of_value(value)}, types.Message())
    received = types.Message.FromString(sent.SerializeToString())
    assert parts.to_value(json_format.MessageToDict(received)["parts"]) == value
