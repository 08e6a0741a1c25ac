"""Every route of the web process, found in its own tables, and a tenant with something behind each."""

import itertools
import re
from dataclasses import dataclass
from importlib import import_module

from django.apps import apps
from django.urls import URLResolver, get_resolver
from django.utils.regex_helper import normalize

from dispatch import reporting
from dispatch.models import Event, Task
from notify import actions as notify
from notify.models import Bot, Delivery, PushConfig
from notify.sockets import tokens
from reach_core import runtime
from reach_core.hot.table import TABLE
from registry import keys
from registry.models import Agent, Credential, Key
from tests.console.world import World

PRIVATE = "acme-eyes-only"


@dataclass(frozen=True)
class Route:
    method: str
    template: str  # With `{name}` for each parameter.
    pattern: str
    tokens: tuple = ()

    def __str__(self):
        return f"{self.method} {self.template}"

    def paths(self, values, tenant=""):
        """Its paths with every choice of values that it accepts."""
        pieces = re.split(r"\{\w+\}", self.template.replace("{tenant}", tenant))
        for chosen in itertools.product(values, repeat=len(pieces) - 1):
            path = "".join(itertools.chain(*zip(pieces, [*chosen, ""], strict=True)))
            if re.match(self.pattern, path):
                yield path


def _leaves(patterns, start="/"):
    for entry in patterns:
        regex = start + entry.pattern.regex.pattern.removeprefix("^")
        if isinstance(entry, URLResolver):
            yield from _leaves(entry.url_patterns, regex)
        else:
            yield re.sub(r"%\((\w+)\)s", r"{\1}", normalize(regex)[0][0]) or regex, regex, entry.callback


def api_routes():
    import_module("reach_site.asgi")
    routes = [Route(hot.method, hot.path, hot.pattern.pattern + "$", hot.tokens) for hot in TABLE]
    for template, regex, view in _leaves(get_resolver().url_patterns):
        if hasattr(view, "cls"):
            methods = getattr(view, "actions", None) or [m for m in view.cls.http_method_names if hasattr(view.cls, m)]
            kinds = getattr(view.cls, "tokens", ())
            routes += [Route(m.upper(), template, regex, kinds) for m in methods if m not in ("head", "options")]
    return routes


def pages():
    leaves = [leaf for leaf in _leaves(get_resolver().url_patterns) if not hasattr(leaf[2], "cls")]
    return [Route(method, template, regex) for template, regex, _ in leaves for method in ("GET", "POST")]


def sockets():
    router = import_module("reach_site.asgi").application.application_mapping["websocket"]
    return [Route("GET", template, regex) for template, regex, _ in _leaves(router.routes)]


class Tenancy:
    """A tenant's tokens of each kind. Its lease is held by an agent that all tenants share."""

    def __init__(self, world, tenant, text="nothing"):
        self.agent = Agent.objects.create(name=f"{tenant}-own", tenant=tenant, tools=["*"], skills=[text])
        self.held = world.start(tenant=tenant, input=text, user_id="u1", session_id=text)
        self.key = Key(tenant=tenant, name=text)
        self.tokens = {
            "tenant": keys.issue(self.key),
            "agent": keys.issue(Key(agent=self.agent)),
            "lease": self.held.lease,
            "socket": tokens.issue(tenant.pk, tokens.TokenRequest(user_id="u1")).token,
        }


class Victim(Tenancy):
    def __init__(self, tenant, upstream):
        self.tenant, self.world = tenant, World(tenant, upstream)
        super().__init__(self.world, tenant, PRIVATE)
        self.endpoint = notify.create_endpoint(tenant, name=PRIVATE, url=f"{upstream.url}/{PRIVATE}")
        self.tool = self.world.tool("own", [PRIVATE] * 9, tenant=tenant, description=PRIVATE, trim={"max_items": 2})
        self.call = self.world.call(self.tool, {"note": PRIVATE}, self.held)
        self.failed = self.world.start(input=PRIVATE, user_id="u1")
        self.world.report(self.failed, reporting.Fail(error=PRIVATE))
        Delivery.objects.update(state="failed", last_error=PRIVATE, due_at=None)
        Task.objects.filter(pk=self.held.id).update(entry="a2a")
        PushConfig.objects.create(task_id=self.held.id, name="push", url=f"{upstream.url}/{PRIVATE}")
        credential = Credential.objects.create(name="own", tenant=tenant, type="basic", username=PRIVATE, secret="x9")
        self.bot = Bot.objects.create(name=PRIVATE, tenant=tenant, type="slack", secret="signing", token="token")
        rows = [self.held, self.failed, self.call, Delivery.objects.get(), self.endpoint, credential, self.key]
        self.ids = list(dict.fromkeys([*(str(row.id) for row in rows), "own"]))

    def rows(self):
        """All that the tenant owns, but for when a key was last used."""
        runtime.run(runtime.settle())  # Deferred writes, of the set-up or of an intruder.
        found = [list(Event.objects.filter(task__tenant=self.tenant).values()), list(PushConfig.objects.values("pk"))]
        for model in apps.get_models():
            names = [field.name for field in model._meta.fields if "last_used" not in field.name]
            if "tenant" in names:
                found.append(list(model.objects.filter(tenant=self.tenant).order_by("pk").values(*names)))
        return found
