"""Choose operations, and turn them into a plan of tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from gateway import bodies, imports
from gateway.imports import Offer, Plan, Progress, Skipped
from gateway.openapi.description import Description, Operation, Unusable, plain
from gateway.openapi.signature import Signature
from gateway.openapi.translation import Translator
from reach_core import jsonio
from reach_core.errors import InvalidRequest
from reach_core.shapes import did_you_mean
from registry.lookups import own_or_shared
from registry.models import Credential, Tenant, Tool
from registry.models.base import validate_http_url, validate_name

MAX_DESCRIPTION_CHARS = 2000
MAX_TOTAL_BYTES = 300_000_000
_FIELDS = ("description", "endpoint", "method", "headers", "layout", "request_schema", "credential")


@dataclass(frozen=True, slots=True)
class Selection:
    """An operation must match one entry of each list that is not empty. Names may hold `*`."""

    tags: Sequence[str] = ()
    methods: Sequence[str] = ()
    names: Sequence[str] = ()

    def choose(self, operations: list[Operation]) -> list[Operation]:
        chosen = operations
        for what, wanted, words_of in (
            ("tag", self.tags, lambda operation: operation.tags),
            ("method", self.methods, lambda operation: [operation.method]),
            ("name", self.names, lambda operation: [operation.name]),
        ):
            known = {word for operation in operations for word in words_of(operation)}
            matched = set()
            for pattern in wanted:
                found = {pattern} & known or {word for word in known if fnmatchcase(word.lower(), pattern.lower())}
                if not found:
                    raise InvalidRequest(f"No operation has the {what} `{pattern}`.{did_you_mean(pattern, known)}")
                matched |= found
            chosen = [operation for operation in chosen if not wanted or matched.intersection(words_of(operation))]
        if operations and not chosen:
            raise InvalidRequest("No operation matches the tags, methods and names all together.")
        return chosen


def preview(
    description: Description,
    prefix: str,
    *,
    tenant: Tenant | None = None,
    base_url: str | None = None,
    credential: str | None = None,
    without: Sequence[str] | None = None,
    selection: Selection | None = None,
    progress: Progress = imports.no_progress,
) -> Plan:
    """What an import would change. An option left as None is as in the last import under this prefix.

    `without` names parameters to leave out, such as a token that the credential supplies.
    """
    imports.check_prefix(prefix)
    given: dict[str, Any] = {"base_url": base_url, "credential": credential, "without": without}
    options = imports.remembered(prefix, tenant) | {name: value for name, value in given.items() if value is not None}
    options["without"] = list(options.get("without", []))
    _check(options)
    chosen = (selection or Selection()).choose(description.operations)
    translator = Translator(description)
    offers, skipped, size = [], list(description.skipped), 0
    for done, operation in enumerate(chosen, 1):
        try:
            tool = _tool(description, translator, operation, prefix, options)
        except Unusable as error:
            skipped.append(Skipped(operation.key, str(error)))
        except (TypeError, AttributeError, LookupError, ValueError, RecursionError) as error:
            skipped.append(Skipped(operation.key, f"A part of it is not in the form that OpenAPI gives it ({error})."))
        else:
            offers.append(Offer(operation.key, tool))
            if (size := size + len(jsonio.dumps(tool.request_schema))) > MAX_TOTAL_BYTES:
                raise InvalidRequest(
                    f"The schemas come to over {MAX_TOTAL_BYTES // 10**6} MB. Select fewer operations."
                )
        progress("Reading", done, len(chosen))
    plan = imports.plan(
        prefix,
        tenant,
        offers,
        source=f"openapi {description.title}",
        fields=_FIELDS,
        present=[operation.key for operation in description.operations],
        gone=not description.skipped,  # An operation in a part that cannot be read may still be there.
        options=options,
        progress=progress,
    )
    plan.skipped[:0] = skipped
    plan.notes += _notes(description, plan, tenant, options.get("credential"))
    plan.notes += [f"Not checked, as it is no regular expression: {text}" for text in sorted(translator.bad_patterns)]
    return plan


def _check(options: dict[str, Any]) -> None:
    for name, validate in (("base_url", validate_http_url), ("credential", validate_name)):
        try:
            if options.get(name):
                validate(options[name])
        except ValidationError as error:
            raise InvalidRequest(f"The {name.replace('_url', ' URL')} is not valid. {error.messages[0]}") from None


def _tool(
    description: Description, translator: Translator, operation: Operation, prefix: str, options: dict[str, Any]
) -> Tool:
    if operation.method not in Tool.METHODS:
        raise Unusable(f"A tool cannot use the method {operation.method}.")
    if not (server := options.get("base_url") or description.server(operation)):
        raise InvalidRequest(f"The description names no server for {operation.key}. Give a base URL (--base-url).")
    signature = Signature(description, translator, operation, options["without"])
    base, _, query = server.partition("#")[0].partition("?")
    endpoint = f"{base.rstrip('/')}/{operation.path.partition('#')[0].removeprefix('/')}"
    return Tool(
        name=imports.tool_name(prefix, operation.name),
        description=_describe(operation),
        endpoint=f"{endpoint}{'&' if '?' in endpoint else '?'}{query}" if query else endpoint,
        method=operation.method,
        headers=_accept(description, operation),
        layout=signature.layout,
        request_schema=signature.schema,
        credential=options.get("credential", ""),
    )


def _describe(operation: Operation) -> str:
    summary, details = (plain(operation.source.get(key)) for key in ("summary", "description"))
    text = details if details.startswith(summary) else f"{summary}\n\n{details}".strip()
    text = f"{'Deprecated. ' if operation.source.get('deprecated') else ''}{text or plain(operation.key)}"
    return text if len(text) <= MAX_DESCRIPTION_CHARS else text[: MAX_DESCRIPTION_CHARS - 3] + "..."


def _accept(description: Description, operation: Operation) -> dict[str, str]:
    """Ask for JSON where the operation can also answer in something else."""
    if description.is_swagger:
        offered = operation.source.get("produces", description.document.get("produces")) or []
    else:
        offered = []
        for status, response in (operation.source.get("responses") or {}).items():
            try:
                offered += description.follow(response, "A response").get("content") or [] if status[:1] == "2" else []
            except Unusable:
                continue  # Replies need no description.
    wanted = [kind for kind in offered if bodies.is_json(kind) and "*" not in kind]
    return {"Accept": wanted[0]} if wanted and len(wanted) < len(offered) else {}


def _notes(description: Description, plan: Plan, tenant: Tenant | None, credential: str | None) -> list[str]:
    origins = {"://".join(urlsplit(change.tool.endpoint)[:2]) for change in plan.changes if change.tool.enabled}
    notes = [f"Calls go to {', '.join(sorted(origins))}."] if origins else []
    secured = description.document.get("security") or any(op.source.get("security") for op in description.operations)
    if secured and not any(change.tool.credential for change in plan.changes):
        notes.append("The API asks for authentication, and the tools have no credential.")
    usable = Credential.objects.filter(own_or_shared(tenant.pk)) if tenant else Credential.objects.all()
    if credential and not usable.filter(name=credential).exists():
        notes.append(f"There is no credential named `{credential}` yet. Calls fail until there is.")
    return notes
