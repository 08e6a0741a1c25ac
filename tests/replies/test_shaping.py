import base64

import pytest

from gateway.replies import BadReply, check_select, count_tokens, shape, split_images
from reach_core import jsonio
from reach_core.errors import InvalidRequest
from registry.models import Tool
from tests.replies.reading import JSON, orders, pages, shown


@pytest.mark.parametrize(
    ("body", "content_type", "data"),
    [
        (b"pong", "text/plain", "pong"),
        (b"pong", "", "pong"),
        (b"pong", JSON, "pong"),
        (b"007", "text/plain", "007"),
        (b"[INFO] started", "text/plain", "[INFO] started"),
        ("正常".encode("gbk"), "text/plain; charset=GBK", "正常"),
        ('{"a":"正常"}'.encode("gbk"), "application/json; charset=gbk", {"a": "正常"}),
        (b"ok", "text/plain; charset=nonsense", "ok"),
        (b"", JSON, None),
        (b'\xef\xbb\xbf{"a":1}', JSON, {"a": 1}),
        (b'{"a":1}', "text/html", {"a": 1}),
        (b'{"a":NaN}', JSON, {"a": "NaN"}),
        (b'{"a":"\\ud83d"}', JSON, {"a": "\ud83d"}),
        (b'{"a":1}\n{"a":2}\n', "application/x-ndjson", [{"a": 1}, {"a": 2}]),
        (
            b"%PDF",
            "application/pdf",
            {"type": "binary", "mime_type": "application/pdf", "bytes": 4, "base64": "JVBERg=="},
        ),
    ],
)
def test_each_kind_of_reply_is_decoded(body, content_type, data):
    result = shape(Tool(), body, content_type)
    assert (result.data, result.trimmed, result.warnings) == (data, None, [])


@pytest.mark.parametrize(
    "body", [b'{"a": [1, 2', b'[{"a": "b', b'{"a":1}\n{"a"', b"[" * 400 + b"]" * 400, b"[" * 99999]
)
def test_broken_json_is_an_error(body):
    with pytest.raises(BadReply, match=r"cut off|not valid|nested"):
        shape(Tool(), body, JSON)
    assert shape(Tool(), body, JSON, error=True).warnings


def test_broken_json_cannot_carry_a_dropped_field():
    tool, body = Tool(trim={"drop": ["ssn"]}), b'{"ssn": "078-05", oops}'
    with pytest.raises(BadReply):
        shape(tool, body, "text/plain")
    assert "078" not in repr(shape(tool, body, JSON, error=True))


def test_error_body_keeps_its_reason():
    tool = Tool(trim={"keep": ["orders.id"], "drop": ["trace"]}, response_schema={"required": ["orders"]})
    result = shape(tool, b'{"errors": [{"message": "bad zone"}], "trace": 1}', JSON, error=True)
    assert (result.data, result.warnings) == ({"errors": [{"message": "bad zone"}]}, [])
    assert "bad zone" in result.summary


def test_numbers_are_never_altered():
    record = b'{"id":123456789012345678901234567890,"amount":0.12345678901234567890123,"value":1E+400,"price":19.99}'
    assert jsonio.dumps(shape(Tool(), record, JSON).data) == record
    many = shape(Tool(), b"[%s]" % b",".join([record] * 500), JSON, select="sort_by([?price==`19.99`], &amount)")
    assert {jsonio.dumps(record) for page in [many, *pages(many)] for record in page.data} == {record}


def test_images_pass_outside_the_budget():
    image = shape(Tool(), b"\x89PNG" * 20_000, "image/png")
    assert split_images(image.data) == (None, [image.data])
    assert base64.b64decode(image.data["base64"]) == b"\x89PNG" * 20_000
    mixed = {"content": [{"type": "text", "text": "word " * 9000}, image.data]}
    result = shape(Tool(kind="mcp"), jsonio.dumps(mixed), JSON)
    rest, images = split_images(result.data)
    assert images == [image.data]
    assert 1800 < count_tokens(jsonio.dumps(rest)) <= 3000
    assert shown(image.data).trimmed  # An HTTP tool's JSON cannot claim to be an image.


def test_large_file_is_described_and_can_be_paged():
    body = bytes(range(256)) * 100
    first = shape(Tool(), body, "application/zip")
    assert first.data == {"type": "binary", "mime_type": "application/zip", "bytes": len(body), "base64": ""}
    assert base64.b64decode("".join(page.data["base64"] for page in pages(first))) == body


def test_departure_from_the_schema_warns_and_fills_only_declared_defaults():
    item = {"required": ["id", "state"], "properties": {"state": {"default": "new"}, "ssn": {"type": "integer"}}}
    schema = {"type": "array", "items": {"$ref": "#/$defs/item"}, "$defs": {"item": item}}
    result = shown([{"ssn": "078-05"}], schema=schema, drop=["ssn"])
    assert result.data == [{"state": "new"}]
    assert "`[]` lacks `id`" in result.warnings[0]
    assert "`[].ssn` is not of type integer" in result.warnings[0]
    assert "078" not in repr(result)
    assert shown({}, schema={"properties": {"a": {"default": 1}}}).data == {}


@pytest.mark.parametrize(
    ("rules", "data"),
    [
        ({"keep": ["orders.id"]}, {"orders": [{"id": 1}]}),
        ({"keep": ["orders[].id", "a.b"]}, {"orders": [{"id": 1}], "a.b": 2}),
        ({"keep": ["orders"], "drop": ["orders[*].user"]}, {"orders": [{"id": 1}]}),
        ({"drop": ["**.pin", "a.b"]}, {"orders": [{"id": 1, "user": {}}]}),
        ({"drop": ["*.user"]}, {"orders": [{"id": 1}], "a.b": 2, "pin": 3}),
    ],
)
def test_keep_and_drop(rules, data):
    assert shown({"orders": [{"id": 1, "user": {"pin": 4}}], "a.b": 2, "pin": 3}, **rules).data == data


def test_keep_that_matches_nothing_warns():
    assert "matches no field" in shown({"a": 1}, keep=["b"]).warnings[0]


def test_caps_apply_to_every_view_and_lose_nothing():
    rows = orders(7)
    first = shown({"orders": rows}, max_items=3, max_text_chars=4)
    assert first.data["orders"] == [{**row, "note": "Orde…"} for row in rows[:3]]
    assert [len(page.data["orders"]) for page in pages(first)] == [3, 3, 1]
    assert [page.data for page in pages(first, select="orders[6].note")] == [rows[6]["note"]]


def test_five_thousand_small_rows_continue_where_the_reply_ended():
    rows = [{"id": n, "state": "open"} for n in range(5000)]
    first = shown({"total": 5000, "next": None, "rows": rows}, max_tokens=10_000)
    count = len(first.data["rows"])
    assert first.data == {"total": 5000, "next": None, "rows": rows[:count]}
    assert (first.trimmed["total"], first.trimmed["shown"], first.trimmed["next_offset"]) == (5000, count, count)
    assert [row for page in pages(first, offset=count) for row in page.data["rows"]] == rows[count:]


def test_field_that_only_one_record_has_is_shown():
    rows = orders(60)
    rows[7]["error"] = "card declined"
    assert shown(rows).data[7]["error"] == "card declined"


@pytest.mark.parametrize("text", ["这是一段很长的中文文本。" * 2000, "a" * 99_000, 'line "1"\n😀' * 3000], ids=len)
def test_long_text_pages_by_character(text):
    first = shown({"id": 1, "body": text})
    assert 1800 < first.tokens <= 3000
    rest = "".join(page.data["body"] for page in pages(first, offset=first.trimmed["next_offset"]))
    assert first.data["body"].removesuffix("…") + rest == text


@pytest.mark.parametrize("value", [7, {"name": "x", "text": "some words " * 40}], ids=["numbers", "records"])
def test_wide_object_pages_by_field(value):
    wide = {f"key{n}": value for n in range(1500 if value == 7 else 300)}
    first = shown(wide)
    assert 1800 < first.tokens <= 3000
    assert [entry for page in pages(first) for entry in page.data.items()] == list(wide.items())


def test_record_over_the_budget_says_how_to_read_it():
    rows = [{"id": n, "log": f"line {n}\n" * 3000} for n in range(2)]
    first = shown(rows)
    second = list(pages(first))[1]
    assert second.data[0]["id"] == 1
    assert "".join(page.data["log"] for page in pages(first, select=second.trimmed["too_large"])) == rows[1]["log"]


@pytest.mark.parametrize(
    "expression",
    ["a[", "a.1", "lenght(a)", "length(a, b)", "(" * 900 + "a" + ")" * 900, "a" * 2001, "'\ud800'"],
    ids=range(7),
)
def test_bad_select_is_refused_beforehand(expression):
    with pytest.raises(InvalidRequest, match="`select`"):
        check_select(expression)


def test_select_filters_before_the_cut():
    result = shown(orders(5000), select="[?amount > `4997`].id")
    assert (result.data, result.trimmed) == (["ord_4998", "ord_4999"], None)


@pytest.mark.parametrize(
    "select", ["abs(@)", "[::0]", "[?id > `1`]", "|".join(["[@,@]"] * 60), "join(to_string(@), [].id)"]
)
def test_select_that_fails_does_not_lose_the_reply(select):
    result = shown(orders(300), select=select)
    assert result.data[0]["id"] == "ord_0"
    assert "shown without it" in result.warnings[0]


def test_select_stops_at_its_time_limit(monkeypatch):
    monkeypatch.setattr("gateway.replies.selecting.MAX_CPU_SECONDS", -1)
    assert "ran past the limit" in shown(orders(100), select="[].id").warnings[0]
