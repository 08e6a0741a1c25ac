from importlib import import_module

from django.apps import AppConfig


class RegistryConfig(AppConfig):
    name = "registry"

    def ready(self) -> None:
        # Every process that writes must announce changes, whether or not it reads the cache.
        import_module("registry.lookups")
