from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "reach_site.console"

    def ready(self) -> None:
        from reach_site.console import audited

        audited.watch_all()
