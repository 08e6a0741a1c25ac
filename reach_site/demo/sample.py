"""The sample helpdesk's tickets and knowledge base."""

import random
import re
from datetime import datetime, timedelta
from typing import Any

TICKETS = 300

# Each team's troubles, and the runbook passage that answers each.
_TROUBLES = {
    "billing-team": {
        "Invoice charged twice": "Void the later invoice, then refund the second charge to the original card.",
        "Refund stuck in pending": "Look the refund up at the payment provider and replay its last notification.",
        "Wrong tax rate on invoice": "Correct the billing country, issue a credit note and send a new invoice.",
    },
    "identity-team": {
        "Single sign-on loops at login": "Compare the clocks and renew the identity provider's signing certificate.",
        "Password reset email never arrives": "Remove the address from the bounce list and send the reset again.",
        "Account locked after password change": "End the sessions that still use the old password, then unlock.",
    },
    "platform-team": {
        "API requests time out": "Check the connection pool first, then add a replica if it is saturated.",
        "Export job never finishes": "Cancel the export and run it again one month at a time.",
        "Search index is out of date": "Restart the indexer from its last checkpoint and watch the lag fall.",
    },
    "mobile-team": {
        "App crashes on launch": "Halt the staged rollout and turn off the newest feature flag.",
        "Push notifications are delayed": "Renew the push certificate and drain the retry queue.",
        "Photo upload fails on slow networks": "Turn on resumable uploads for the affected app version.",
    },
}
_REGIONS = ("eu-west", "us-east", "us-west", "ap-south")
_COMMENTS = (
    "Thanks for the report. We can reproduce this and have attached the request logs from the affected period.",
    "The customer confirms that it still happens after clearing the cache and trying from another network.",
    "Nothing unusual on the dashboards so far. Asked the customer for the exact time and a screenshot.",
    "Two more accounts in the same region have reported what looks like the same problem.",
)


def tickets(now: datetime) -> list[dict[str, Any]]:
    """Three weeks of tickets, newest first, and as wordy as a real helpdesk's."""
    dice = random.Random(7)
    made = []
    for age in range(TICKETS):
        owner = dice.choice(list(_TROUBLES))
        title = dice.choice(list(_TROUBLES[owner]))
        customer, region = f"customer-{dice.randrange(1000, 9999)}", dice.choice(_REGIONS)
        opened = now - timedelta(minutes=30 + age * 100)
        made.append(
            {
                "id": f"T-{1000 + TICKETS - age}",
                "title": title,
                "state": dice.choice(("open", "open", "closed")),
                "priority": dice.choices(("high", "normal", "low"), (1, 5, 3))[0],
                "owner": owner,
                "opened_at": opened.isoformat(timespec="seconds"),
                "customer": {"id": customer, "region": region, "plan": dice.choice(("free", "team", "business"))},
                "description": f"{title}. Reported by {customer} in {region}, who says that it began without any "
                "change on their side, affects several of their users and blocks their daily work.",
                "comments": [
                    {"id": f"{dice.getrandbits(64):016x}", "author": "support-desk", "text": text}
                    for text in dice.sample(_COMMENTS, 3)
                ],
            }
        )
    return made


def passages(query: str) -> list[dict[str, Any]]:
    """The runbook passages that share words with `query`, best first, with a vector store's usual baggage."""
    asked = _words(query)
    found: list[dict[str, Any]] = []
    for team, troubles in _TROUBLES.items():
        for number, (title, advice) in enumerate(troubles.items(), 1):
            if shared := asked & _words(f"{title} {advice}"):
                dice = random.Random(title)
                found.append(
                    {
                        "source": f"runbooks/{team}#{number}",
                        "title": title,
                        "text": advice,
                        "score": round(len(shared) / len(asked), 2),
                        "embedding": [round(dice.uniform(-1, 1), 4) for _ in range(64)],
                    }
                )
    return sorted(found, key=lambda passage: -passage["score"])


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower()))
