from importlib import import_module

from django.apps import AppConfig
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured


class OperationsConfig(AppConfig):
    name = "reach_site.operations"

    def ready(self) -> None:
        if not settings.REACH_OTLP_ENDPOINT:
            return
        try:
            spans = import_module("reach_site.operations.spans")
        except ModuleNotFoundError as error:
            raise ImproperlyConfigured(
                "REACH_OTLP_ENDPOINT needs the server installed with its `otel` extra."
            ) from error
        spans.Export(settings.REACH_OTLP_ENDPOINT).connect()
