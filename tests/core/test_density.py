import json

import pytest

from reach_core.errors import TooLarge
from reach_core.hot.messages import parse_json


@pytest.mark.parametrize(("item", "count", "cause"), [({}, 250_000, "objects and lists"), (1, 1_200_001, "values")])
def test_dense_body_is_refused_unless_it_is_text(item, count, cause):
    text = json.dumps(["\\", '"', [item] * count])
    with pytest.raises(TooLarge, match=cause):
        parse_json(text.encode())
    assert parse_json(json.dumps(text).encode()) == text
