from hypothesis import HealthCheck, settings

pytest_plugins = [
    "tests.support.stores",
    "tests.support.roles",
    "tests.support.upstream",
    "tests.support.corpus",
    "tests.gateway.calling",
    "tests.support.browser",
    "tests.support.processes",
    "tests.support.skips",
]

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
