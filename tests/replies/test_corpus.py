import json
import statistics

import jmespath
import pytest

from gateway.replies import count_tokens
from gateway.replies.decoding import parse
from reach_core import jsonio
from tests.replies.reading import pages, shown

RECORDS = {
    "easypost-shipments": "shipments",
    "gbif-occurrences": "results",
    "github-issues": "@",
    "github-search-repositories": "items",
    "jira-search": "issues",
    "kubernetes-pods": "items",
    "opensearch-log-hits": "responses[0].hits.hits",
    "spotify-playlist-tracks": "items",
    "v2ex-hot-topics-zh": "@",
    "weather-stations-geojson": "features",
}


@pytest.fixture
def reply(corpus):
    return lambda name: parse((corpus / "responses" / f"{name}.json").read_bytes())


def test_counts_match_the_reference(corpus):
    for name, facts in json.loads((corpus / "responses/index.json").read_text()).items():
        assert count_tokens((corpus / "responses" / name).read_bytes()) == facts["o200k_base"]


@pytest.mark.parametrize("name", [*RECORDS, "elasticsearch-aggregations", "weather-gridpoint-geojson"])
def test_reply_uses_most_of_the_budget_and_no_more(reply, name):
    first = shown(reply(name))
    assert 1800 <= first.tokens == count_tokens(jsonio.dumps(first.data))
    assert first.tokens + count_tokens(jsonio.dumps(first.trimmed)) <= 3000
    assert first.tokens_before == pytest.approx(count_tokens(jsonio.dumps(reply(name))), rel=0.1)


def test_three_times_the_records_of_a_plain_cut(reply):
    ratios = []
    for name, path in RECORDS.items():
        records = jmespath.search(path, reply(name))
        # The record that the cut runs through counts as shown.
        plain = next(n for n in range(1, len(records) + 1) if count_tokens(jsonio.dumps(records[:n])) > 3000)
        ratios.append(len(jmespath.search(path, shown(reply(name)).data)) / plain)
    assert statistics.median(ratios) >= 3


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("github-issues", ["[].number", "[].title", "[].state"]),
        ("jira-search", ["issues[].key", "issues[].fields.summary", "issues[].fields.status.name"]),
        ("kubernetes-pods", ["items[].metadata.name", "items[].status.phase"]),
        ("spotify-playlist-tracks", ["items[].track.id", "items[].track.name"]),
        ("easypost-shipments", ["shipments[].id", "shipments[].status", "shipments[].tracking_code"]),
        ("v2ex-hot-topics-zh", ["[].id", "[].title"]),
    ],
)
def test_every_record_keeps_its_identity_and_state(reply, name, fields):
    data = shown(reply(name)).data
    for field in fields:
        assert jmespath.search(field, data) == jmespath.search(field, reply(name))


@pytest.mark.parametrize(("name", "path"), RECORDS.items())
def test_paging_returns_every_record_once(reply, name, path):
    expected, seen = jmespath.search(path, reply(name)), 0
    first = shown(reply(name))
    for page in pages(first, offset=first.trimmed["next_offset"]):
        assert page.tokens <= 3000
        for record in jmespath.search(path, page.data) or []:
            if "too_large" in page.trimmed:
                assert count_tokens(jsonio.dumps(expected[seen])) > 2600
            else:
                assert record == expected[seen]
            seen += 1
    assert seen == len(expected)
