import email
import email.policy
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.arguments import InvalidArguments, visible_schema
from gateway.requests import build
from reach_core import outbound, runtime
from tests.arguments.tools import prepared, tool_of

BASE = "http://127.0.0.1:9"
FORM = "application/x-www-form-urlencoded"
COLORS, RGB = ["blue", "black"], {"R": 100, "G": 200}


def request(arguments, path="/t", **fields):
    tool = tool_of(endpoint=BASE + path, **fields)
    return build(tool, prepared(tool, arguments).arguments)


def placed(location, **how):
    return {"arguments": {"color": {"in": location, **how}}}


@pytest.mark.parametrize(
    ("value", "segment"),
    [("a?x=1", "a%3Fx%3D1"), ("a/b", "a%2Fb"), ("%2e%2e", "%252e%252e"), ("a..b", "a..b"), (5.0, "5"), (0, "0")],
)
def test_a_path_argument_arrives_as_one_segment(db, upstream, value, segment):
    tool = tool_of(endpoint=upstream.url + "/订单/{id}/x?v=1", headers={"X-Team": "billing"})
    runtime.run(outbound.send(build(tool, {"id": value, "q": "a b"}), seconds=30))
    assert upstream.seen[0].target == f"/%E8%AE%A2%E5%8D%95/{segment}/x?v=1&q=a%20b"
    assert upstream.seen[0].headers["X-Team"] == "billing"


@pytest.mark.parametrize("value", [".", "..", "", "../admin", "a/..", "..\\x", "..;", None, [], "\ud800"])
def test_a_path_argument_cannot_leave_its_segment(value):
    with pytest.raises(InvalidArguments, match="- id: "):
        request({"id": value}, "/orders/{id}/lines")


def test_two_arguments_cannot_make_a_dot_segment_together():
    with pytest.raises(InvalidArguments):
        request({"a": ".", "b": "."}, "/x/{a}{b}/y")


def test_the_endpoints_names_are_required_without_a_schema():
    assert visible_schema(tool_of(endpoint=BASE + "/{id}"))["required"] == ["id"]
    assert request({"q": "a&b"}, "/search?text={q}").url == BASE + "/search?text=a%26b"


@pytest.mark.parametrize(
    ("style", "explode", "written"),
    [
        ("simple", False, ["blue", "blue,black", "R,100,G,200"]),
        ("simple", True, ["blue", "blue,black", "R=100,G=200"]),
        ("label", False, [".blue", ".blue,black", ".R,100,G,200"]),
        ("label", True, [".blue", ".blue.black", ".R=100.G=200"]),
        ("matrix", False, [";color=blue", ";color=blue,black", ";color=R,100,G,200"]),
        ("matrix", True, [";color=blue", ";color=blue;color=black", ";R=100;G=200"]),
    ],
)
def test_path_styles(style, explode, written):
    layout = placed("path", style=style, explode=explode)
    urls = [
        request({"color": value}, "/{color}", layout=layout, properties={"color": {}}).url
        for value in ("blue", COLORS, RGB)
    ]
    assert urls == [f"{BASE}/{text}" for text in written]


@pytest.mark.parametrize(
    ("how", "value", "written"),
    [
        ({"style": "form", "explode": False}, COLORS, "color=blue,black"),
        ({"style": "form", "explode": False}, ["a,b", "c"], "color=a%2Cb,c"),
        ({"style": "form", "explode": False}, RGB, "color=R,100,G,200"),
        ({"style": "form"}, COLORS, "color=blue&color=black"),
        ({"style": "form"}, RGB, "R=100&G=200"),
        ({"style": "spaceDelimited"}, COLORS, "color=blue%20black"),
        ({"style": "pipeDelimited"}, RGB, "color=R%7C100%7CG%7C200"),
        ({"style": "deepObject"}, RGB, "color%5BR%5D=100&color%5BG%5D=200"),
        ({"content_type": "application/json"}, {"R": 1}, "color=%7B%22R%22%3A1%7D"),
        ({}, [{"R": [1, 2]}], "color%5B0%5D%5BR%5D=1&color%5B0%5D%5BR%5D=2"),
        ({}, False, "color=false"),
        ({}, [], "color="),
        ({}, None, "color="),
    ],
)
def test_query_styles(how, value, written):
    assert request({"color": value}, layout=placed("query", **how)).url == f"{BASE}/t?{written}"


def test_headers_and_cookies():
    assert request({"color": RGB}, layout=placed("header", explode=True)).headers == {"color": "R=100,G=200"}
    sent = request({"color": "a; admin=1"}, layout=placed("cookie"), headers={"cookie": "team=billing"})
    assert sent.headers == {"cookie": "team=billing; color=a%3B%20admin=1"}


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        ({"color": "a\r\nX-Admin: 1"}, {"layout": placed("header")}),
        ({"color": "a"}, {"layout": placed("header"), "headers": {"Color": "b"}}),
        ({"color": ["a|b"]}, {"layout": placed("query", style="pipeDelimited")}),
        ({"color": {"org": "globex"}}, {"layout": placed("query", style="form"), "fixed": {"org": "{tenant}"}}),
        ({"org": "globex"}, {"path": "/t?org=acme"}),
        ({"q": "x" * 70_000}, {}),
    ],
)
def test_what_would_change_meaning_on_the_way_is_refused(arguments, fields):
    with pytest.raises(InvalidArguments):
        request(arguments, **fields)


def test_bodies():
    sent = request({"id": 1, "n": 2**70, "s": "\ud800"}, "/{id}", method="POST")
    assert sent.body == b'{"n":1180591620717411303424,"s":"\\ud800"}'
    assert sent.headers == {"Content-Type": "application/json"}
    for fields in ({"layout": {"content_type": FORM}}, {"headers": {"Content-Type": FORM}}):
        sent = request({"q": "a&b"}, method="POST", **fields)
        assert (sent.body, sent.headers) == (b"q=a%26b", {"Content-Type": FORM})
    sent = request({"rows": [1], "dry": True}, method="PUT", layout={"body": "rows"})
    assert (sent.url, sent.body) == (BASE + "/t?dry=true", b"[1]")
    assert request({"a": 1}, method="DELETE").body is request({}, method="PUT", layout={"body": "rows"}).body is None


def test_a_multipart_body_carries_fields_objects_and_files():
    layout = {"content_type": "multipart/form-data", "arguments": {"logo": {"in": "body", "file": True}}}
    arguments = {"tags": ["a", "订单"], "meta": {"n": 1}, "logo": "data:image/png;name=a.png;base64,iVBORw=="}
    sent = request(arguments, method="POST", layout=layout)
    raw = f"Content-Type: {sent.headers['Content-Type']}\r\n\r\n".encode() + sent.body
    parts = email.message_from_bytes(raw, policy=email.policy.HTTP).iter_parts()
    assert [(p.get_filename(), p.get_content_type(), p.get_payload(decode=True)) for p in parts] == [
        (None, "text/plain", b"a"),
        (None, "text/plain", "订单".encode()),
        (None, "application/json", b'{"n":1}'),
        ("a.png", "image/png", b"\x89PNG"),
    ]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(min_size=1), st.text(min_size=1).filter(lambda key: key != "id"), st.text())
def test_any_text_is_read_back_as_it_was_given(segment, key, value):
    try:
        url = urlsplit(build(tool_of(endpoint=BASE + "/a/{id}/b"), {"id": segment, key: value}).url)
    except InvalidArguments:
        assert "." in segment
        return
    assert [unquote(part) for part in url.path.split("/")] == ["", "a", segment, "b"]
    assert parse_qsl(url.query, keep_blank_values=True) == [(key, value)]
