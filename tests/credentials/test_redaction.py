import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gateway.credentials.redaction import Redactor

SECRET = 'sk_9f/Qx+7é&"<a b>\\Zk42=😀'
FORMS = {
    "plain": str,
    "json": lambda s: json.dumps(s)[1:-1],
    "json in json": lambda s: json.dumps(json.dumps(s)[1:-1])[1:-1],
    "json with escaped slashes": lambda s: json.dumps(s, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    "json of every character": lambda s: "".join(f"\\u{u}" for u in s.encode("utf-16-be").hex(" ", 2).split()),
    "percent": quote,
    "form": quote_plus,
    "percent twice": lambda s: quote(quote(s, safe="")),
    "percent of every byte": lambda s: "".join(f"%{byte:02X}" for byte in s.encode()),
    "html": html.escape,
    "html in go's json": lambda s: json.dumps(html.escape(s))[1:-1].replace("&", "\\u0026"),
    "html of every character": lambda s: "".join(f"&#{ord(char)};" for char in s),
    "hex": lambda s: s.encode().hex(),
    "upper hex": lambda s: s.encode().hex().upper(),
}
secrets = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=8, max_size=40)


@pytest.mark.parametrize("form", FORMS)
def test_an_echo_is_removed(form):
    assert Redactor([SECRET])(f"bad key: {FORMS[form](SECRET)}.".encode()) == b"bad key: [redacted]."


@given(secrets, st.binary(max_size=70), st.binary(max_size=7), st.data())
def test_base64_is_removed_at_any_alignment(secret, before, after, data):
    encode = data.draw(st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes]))
    wrap = data.draw(st.sampled_from([str, json.dumps, quote_plus]))
    echo = wrap(encode(before + secret.encode() + after).decode()).encode()
    clean = Redactor([secret])(echo)
    assert b"[redacted]" in clean
    assert len(echo) - len(clean.replace(b"[redacted]", b"")) >= len(secret.encode()) * 4 // 3 - 1


@given(secrets, st.text(max_size=5), st.text(max_size=5), st.booleans())
def test_json_stays_valid(secret, before, after, ascii_only):
    assume(secret not in "[redacted]")
    reply = json.dumps({"echo": before + secret + after, secret: 1.5}, ensure_ascii=ascii_only)
    clean = json.loads(Redactor([secret])(reply.encode()))
    assert secret not in clean
    assert secret not in clean["echo"]


@pytest.mark.parametrize(
    ("secret", "reply", "expected"),
    [
        ("12345678", b'{"pin":12345678,"price":1.10}', b'{"pin":"[redacted]","price":1.10}'),
        ("nabcdefgh", b'["\\nabcdefgh","nabcdefgh"]', b'["\\nabcdefgh","[redacted]"]'),
        ("pass", b'{"password":"pass","passed":1}', b'{"password":"[redacted]","passed":1}'),
        ("x", b'{"x":"box"}', b'{"x":"box"}'),
    ],
)
def test_the_rest_of_a_reply_is_untouched(secret, reply, expected):
    assert Redactor([secret])(reply) == expected


def test_a_clean_reply_is_not_copied():
    reply = json.dumps([{"id": n, "note": "50% off #1\n"} for n in range(1000)]).encode()
    assert Redactor([SECRET])(reply) is reply
