"""schemathesis against the API's own description. No worker runs, so no URL that it registers is contacted."""

import os
import socket

import hypothesis
import pytest
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from notify.models import Delivery
from tests.security.routes import api_routes

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EXAMPLES = int(os.environ.get("REACH_TEST_EXAMPLES", 4))  # For each operation.
INVALID_TOO = "REACH_TEST_EXAMPLES" in os.environ  # Generating invalid requests takes most of the time.


@pytest.fixture(autouse=True)
def no_name_is_looked_up(monkeypatch):
    look_up = socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "No such host")
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


def without_waiting(value):
    if not isinstance(value, dict):
        return value
    return {key: without_waiting(inner) for key, inner in value.items() if key != "wait"}


def cases(operation, mode):
    made = []

    @hypothesis.settings(max_examples=EXAMPLES, phases=[hypothesis.Phase.generate])
    @hypothesis.given(operation.as_strategy(generation_mode=mode))
    def collect(case):
        made.append(case)

    try:
        collect()
    except hypothesis.errors.Unsatisfiable:
        assert mode.is_negative, operation.label  # Nothing that it takes can be wrong.
    return made


def test_no_server_error_and_no_departure_from_the_description(api, server, victim):
    schema = schemathesis.openapi.from_dict(api().get("/api/schema").json())
    schema.config.generation.update(with_security_parameters=False)
    takes = {(route.method, route.template.replace("{pk}", "{id}")): route.tokens for route in api_routes()}
    own_call = api(victim.tokens["agent"]).post("/api/v1/tools/own/call").json()["id"]
    real = {
        "tasks": {"lease": victim.held.id, "": victim.failed.id},
        "calls": {"agent": own_call, "": victim.call.pk},
        "deliveries": {"": Delivery.objects.get().pk},
        "endpoints": {"": victim.endpoint.pk},
    }
    operations = [found.ok() for found in schema.get_all_operations()]
    # Last come those that end the lease or remove what the others use.
    operations.sort(key=lambda op: op.method.upper() == "DELETE" or op.path.endswith(("complete", "fail", "cancel")))
    failures = {}
    for operation in operations:
        made = cases(operation, schemathesis.GenerationMode.POSITIVE)
        if INVALID_TOO and (len(operation.body) or len(operation.query)):
            made += cases(operation, schemathesis.GenerationMode.NEGATIVE)
        ids = real.get(operation.path.split("/")[3], {"": "own"})
        for kind in ("tenant", "agent", "lease"):
            headers = {"Authorization": f"Bearer {victim.tokens[kind]}"}
            allowed = kind in takes[operation.method.upper(), operation.path]
            for number, case in enumerate(made if allowed else made[:1]):
                case.query, case.body = without_waiting(case.query), without_waiting(case.body)
                # Most get an id that exists. An unknown call is waited for, in case its row is on its way.
                if number % 4 != 3 or "/calls/" in operation.path:
                    case.path_parameters = dict.fromkeys(case.path_parameters or {}, str(ids.get(kind, ids[""])))
                try:
                    case.call_and_validate(base_url=server, headers=headers, checks=CHECKS, allow_redirects=False)
                except FailureGroup as found:
                    failures.setdefault(operation.label, f"{operation.label}, {kind}: {found.message}")
    assert not failures, "\n\n".join(failures.values())
