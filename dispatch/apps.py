from importlib import import_module

from django.apps import AppConfig


class DispatchConfig(AppConfig):
    name = "dispatch"

    def ready(self) -> None:
        # Every process that changes a route must announce it, whether or not it routes.
        import_module("dispatch.routing.plans")
