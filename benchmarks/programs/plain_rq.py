"""The baseline for webhooks: one RQ job for each delivery, which signs and posts it and records nothing."""

import datetime

import httpx
from standardwebhooks import Webhook

client = httpx.Client()


def deliver(url, secret, message_id, body):
    now = datetime.datetime.now(datetime.UTC)
    headers = {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body),
    }
    client.post(url, content=body, headers=headers).raise_for_status()
