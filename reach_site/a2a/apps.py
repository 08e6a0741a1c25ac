from importlib import import_module

from django.apps import AppConfig


class A2AConfig(AppConfig):
    name = "reach_site.a2a"

    def ready(self) -> None:
        import_module("dispatch.transports").register("a2a", "reach_site.a2a.transport")
        # Any process may end a task, and so must know its push configurations.
        import_module("reach_site.a2a.push")
