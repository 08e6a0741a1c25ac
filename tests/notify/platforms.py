"""Local stand-ins for the chat platforms. Each refuses what its platform documents that it refuses."""

import base64
import hashlib
import hmac
import importlib.util
import json
import os
import sys
import time
from collections import defaultdict
from pathlib import Path

from aiohttp import web
from Crypto.Cipher import AES
from Crypto.Util.Padding import pad
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier

from notify.models import Bot

ROBOT_SECRET = "robot-secret"


def lark(module):
    """A module of Lark's SDK. Its packages are left empty, or they would import its whole API for ten seconds."""
    root = Path(importlib.util.find_spec("lark_oapi").origin).parent
    for folder in (root, root / "api", *(start.parent for start in root.glob("api/*/**/__init__.py"))):
        name = ".".join(folder.relative_to(root.parent).parts)
        spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
        sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    return importlib.import_module(f"lark_oapi.{module}")


def strings(value):
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings(item)]
    return [value] if isinstance(value, str) else []


def base64_hmac(key, message):
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


class Platform:
    rates = ()

    def __init__(self, upstream, settings):
        self.upstream, self.url = upstream, upstream.url
        self.posted, self.refused = [], []  # (conversation, payload); reasons
        self._times = defaultdict(list)
        for name in ("SLACK_API", "FEISHU_API", "LARK_API", "DINGTALK_API", "DINGTALK_ROBOT"):
            setattr(settings, f"REACH_{name}_URL", self.url)
        upstream.on("*", self._handle)

    async def _handle(self, request):
        body = await request.read()
        try:
            return self.answer(request, body, json.loads(body.decode()))
        except Exception as error:
            self.refused.append(repr(error))
            return web.Response(status=400, text=repr(error))

    def accept(self, conversation, payload):
        now, earlier = time.monotonic(), self._times[conversation]
        if any(sum(now - moment < seconds for moment in earlier) >= count for count, seconds in self.rates):
            return False
        earlier.append(now)
        self.posted.append((conversation, payload))
        return True

    def texts(self):
        return ["\n".join(strings(payload)) for _, payload in self.posted]

    def bot(self, tenant, **fields):
        bot = Bot(tenant=tenant, name="helper", type=self.type, **{"skills": ["help"], **self.secrets, **fields})
        bot.full_clean()
        bot.save()
        return bot


class Slack(Platform):
    type = "slack"
    rates = ((1, 1),)
    secrets = {"secret": "planted-signing", "token": "xoxb-planted"}
    hook = "/services/T0/B0/planted-hook"
    conversation = "C1/1.0"

    def answer(self, request, body, payload):
        assert len(payload["blocks"]) <= 50 and not payload.get("link_names")
        for given, block in zip(payload["blocks"], Block.parse_all(payload["blocks"]), strict=True):
            assert block.to_dict() == given  # The models check each block's limits.
            for text in [given["text"]] if "text" in given else given["elements"]:
                assert text["text"] and (text["type"] == "plain_text" or text["verbatim"])
        assert not any("<!" in text or "<@" in text for text in strings(payload))
        by_app = request.path == "/chat.postMessage"
        assert request.headers["Authorization"] == "Bearer xoxb-planted" if by_app else request.path == self.hook
        if not self.accept(f"{payload['channel']}/{payload.get('thread_ts')}" if by_app else "hook", payload):
            return web.Response(status=429, headers={"Retry-After": "1"})
        return {"ok": True} if by_app else web.Response(text="ok")

    def signed(self, event, age=0, secret="planted-signing"):
        body, timestamp = json.dumps(event), str(int(time.time() - age))
        signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
        return {"content": body, "headers": {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}}

    def message(self, text, number=1, own=False):
        event = {"type": "app_mention", "user": "U1", "channel": "C1", "ts": f"{number}.0", "text": f"<@UBOT> {text}"}
        event |= {"bot_id": "B1"} if own else {}
        return {"type": "event_callback", "token": "planted-token", "event_id": os.urandom(4).hex(), "event": event}


class Feishu(Platform):
    type = "feishu"
    rates = ((5, 1), (100, 60))
    secrets = {"secret": "planted-key", "token": "planted-token", "app_id": "cli_1", "app_secret": "planted-app"}
    hook = "/open-apis/bot/v2/hook/planted-hook"
    conversation = "om_1"

    def answer(self, request, body, payload):
        if request.path == "/open-apis/auth/v3/tenant_access_token/internal":
            assert payload == {"app_id": "cli_1", "app_secret": "planted-app"}
            return {"code": 0, "tenant_access_token": "t-planted", "expire": 7200}
        assert payload["msg_type"] == "interactive"
        if request.path == self.hook:
            assert len(body) <= 20_000 and abs(int(payload["timestamp"]) - time.time()) < 3600
            if payload["sign"] != base64_hmac(f"{payload['timestamp']}\n{ROBOT_SECRET}", ""):
                return {"code": 19021, "msg": "sign match fail"}
            conversation, card = "hook", payload["card"]
        else:
            assert request.headers["Authorization"] == "Bearer t-planted"
            assert len(body) <= 30_000 and len(payload["uuid"]) <= 50
            conversation = request.path.removeprefix("/open-apis/im/v1/messages/").removesuffix("/reply")
            card = json.loads(payload["content"])
        assert card["schema"] == "2.0" and 0 < len(card["body"]["elements"]) <= 200
        assert all(element["text"]["tag"] == "plain_text" for element in card["body"]["elements"])
        assert not any("<at" in text for text in strings(card))
        return {"code": 0, "msg": "success"} if self.accept(conversation, card) else {"code": 11232, "msg": "limited"}

    def signed(self, event, age=0, secret="planted-key"):
        iv, key = os.urandom(16), hashlib.sha256(secret.encode()).digest()
        sealed = iv + AES.new(key, AES.MODE_CBC, iv).encrypt(pad(json.dumps(event).encode(), 16))
        body, timestamp = json.dumps({"encrypt": base64.b64encode(sealed).decode()}), str(int(time.time() - age))
        signature = hashlib.sha256(f"{timestamp}nonce{secret}{body}".encode()).hexdigest()
        names = ("X-Lark-Request-Timestamp", "X-Lark-Request-Nonce", "X-Lark-Signature")
        return {"content": body, "headers": dict(zip(names, (timestamp, "nonce", signature), strict=True))}

    def message(self, text, number=1, own=False):
        header = {"event_id": os.urandom(4).hex(), "event_type": "im.message.receive_v1", "token": "planted-token"}
        message = {"message_id": f"om_{number}", "chat_id": "oc_1", "chat_type": "group", "message_type": "text"}
        message |= {"content": json.dumps({"text": f"@_user_1 {text}"}), "mentions": [{"key": "@_user_1", "name": "b"}]}
        sender = {"sender_type": "app" if own else "user", "sender_id": {"open_id": "U1"}}
        return {"schema": "2.0", "header": header, "event": {"sender": sender, "message": message}}


class DingTalk(Platform):
    type = "dingtalk"
    rates = ((20, 60),)
    secrets = {"app_id": "ding1", "app_secret": "planted-app"}
    hook = "/robot/send?access_token=planted-hook"
    conversation = "planted-session"

    def answer(self, request, body, payload):
        assert len(body) <= 20_000
        if request.path == "/v1.0/oauth2/accessToken":
            assert payload == {"appKey": "ding1", "appSecret": "planted-app"}
            return {"accessToken": "t-planted", "expireIn": 7200}
        if request.path.startswith("/v1.0/robot/"):
            assert request.headers["x-acs-dingtalk-access-token"] == "t-planted" and payload["robotCode"] == "ding1"
            self.accept(payload.get("openConversationId") or payload["userIds"][0], json.loads(payload["msgParam"]))
            return {"processQueryKey": "1"}
        assert payload["msgtype"] == "text" and not any(payload["at"].values()) and payload["msgUuid"]
        if request.path == "/robot/send":
            timestamp = request.query["timestamp"]
            assert request.query["access_token"] == "planted-hook" and abs(int(timestamp) / 1000 - time.time()) < 3600
            if request.query["sign"] != base64_hmac(ROBOT_SECRET, f"{timestamp}\n{ROBOT_SECRET}"):
                return {"errcode": "310000", "errmsg": "sign match fail"}
        accepted = self.accept(request.query.get("session", "hook"), payload)
        return {"errcode": 0, "errmsg": "ok"} if accepted else {"errcode": 410100, "errmsg": "too fast"}

    def signed(self, event, age=0, secret="planted-app"):
        timestamp = str(int((time.time() - age) * 1000))
        headers = {"timestamp": timestamp, "sign": base64_hmac(secret, f"{timestamp}\n{secret}")}
        return {"content": json.dumps(event), "headers": headers}

    def message(self, text, number=1, own=False):
        return {
            "msgId": f"msg{number}",
            "msgtype": "text",
            "text": {"content": f" {text}"},
            "conversationId": "cid1",
            "conversationType": "2",
            "chatbotUserId": "$:bot",
            "senderId": "$:bot" if own else "$:person",
            "senderStaffId": "U1",
            "sessionWebhook": f"{self.url}/robot/sendBySession?session=planted-session",
            "sessionWebhookExpiredTime": int(time.time() + 5400) * 1000,
        }
