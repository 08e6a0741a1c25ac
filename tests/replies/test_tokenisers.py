import importlib.util

import pytest

from reach_core import tokens


@pytest.mark.parametrize("missing", [None, "quicktok"])
def test_either_library_gives_the_same_counts(monkeypatch, missing):
    pytest.importorskip("bpe_openai")
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == missing else find_spec(name))
    count = tokens._counter()
    texts = ["", "hello there world", "<|endoftext|>", "正" * 300_000]
    assert [count(text.encode()) for text in texts] == [0, 3, 7, 300_000]
