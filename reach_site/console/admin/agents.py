from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from reach_site.console.admin.base import ConfigAdmin, deed, page
from reach_site.console.figures import load, previews
from reach_site.console.site import site
from reach_site.console.templatetags.console import NOTHING, ago, pill, share, tags
from registry.models import Agent


@admin.register(Agent, site=site)
class AgentAdmin(ConfigAdmin):
    intro = "The programs that do tasks."
    when_empty = "Register an agent with its skills and tools, then give it a key."
    list_display = ["name", "status", "owner", "skill_tags", "instances_online", "slots_in_use", "last_heartbeat"]
    list_select_related = ["tenant"]
    list_filter = ["state", "transport", "tenant"]
    search_fields = ["name", "description", "tenant__name"]
    sections = {
        "": ["name", "tenant", "description", "state"],
        "Work": ["skills", "max_concurrency", "priority"],
        "Tools": ["tools", "tool_listing"],
        "How it gets tasks": ["transport", "address", "secret"],
    }

    @page("Overview")
    def show(self, request: HttpRequest, agent: Agent) -> HttpResponse:
        [busy] = load.of_agents([agent])
        held = previews.tasks().filter(instance__in=[each.instance for each in busy.instances if each.held])
        tasks = held.prefetch_related("tenant").order_by("started_at")[:50]
        return self.render(request, "agent", agent, agent=agent, load=busy, tasks=tasks)

    @deed
    def drain(self, request: HttpRequest, agent: Agent) -> str:
        agent.state = Agent.State.DRAINING
        agent.save(update_fields=["state"])
        return "It finishes the tasks that it holds, and gets no more."

    @deed
    def activate(self, request: HttpRequest, agent: Agent) -> str:
        agent.state = Agent.State.ACTIVE
        agent.save(update_fields=["state"])
        return "It gets tasks again."

    def add_figures(self, rows: list[Any]) -> None:
        for agent, busy in zip(rows, load.of_agents(rows), strict=True):
            agent.load = busy

    def status(self, agent: Any) -> str:
        return pill(agent.load.state)

    @admin.display(description="skills")
    def skill_tags(self, agent: Agent) -> str:
        return tags(agent.skills, 3)

    @admin.display(description="instances")
    def instances_online(self, agent: Any) -> int:
        return agent.load.online

    def slots_in_use(self, agent: Any) -> str:
        return share(agent.load.held, agent.load.slots) if agent.load.slots else NOTHING

    def last_heartbeat(self, agent: Any) -> str:
        return ago(agent.load.seen_at)
