"""A credential made ready for requests."""

import base64
from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import quote, unquote_plus

from gateway.credentials.errors import CredentialError
from gateway.credentials.redaction import Redactor
from reach_core import outbound
from registry.models import Credential


class Auth:
    """This one adds nothing: it serves a tool that has no credential."""

    def apply(self, request: outbound.Request) -> outbound.Request:
        """The request with the secret, which no argument can override. The original is left as it is."""
        return request

    def redact(self, data: bytes) -> bytes:
        """The data without the credential's secrets. JSON stays valid."""
        return data

    async def rejected(self) -> bool:
        """Report a 401. True if resolving the credential again is worth one more try."""
        return False


class SecretAuth(Auth):
    def __init__(
        self,
        credential: Credential,
        name: str,
        value: str,
        secrets: Iterable[str],
        on_rejected: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        self._credential = credential
        self._name = name
        self._value = value
        self._redactor = Redactor(secrets)
        self._on_rejected = on_rejected
        self._in_query = credential.type == Credential.Type.QUERY

    def apply(self, request: outbound.Request) -> outbound.Request:
        name = self._name.lower()
        if self._in_query:
            path, _, query = request.url.partition("#")[0].partition("?")
            pairs = query.split("&") if query else []
            kept = [pair for pair in pairs if unquote_plus(pair.partition("=")[0]).lower() != name]
            # A redirect's target often repeats the query, and the secret with it.
            replaces = any(unquote_plus(pair.partition("=")[2]) != self._value for pair in {*pairs} - {*kept})
            kept.append(f"{quote(self._name, safe='')}={quote(self._value, safe='')}")
            url, headers = f"{path}?{'&'.join(kept)}", dict(request.headers)
        else:
            headers = {key: value for key, value in request.headers.items() if key.lower() != name}
            replaces = len(headers) < len(request.headers)
            url, headers[self._name] = request.url, self._value
        if replaces and self._credential.set_by_tenant and self._credential.parameter:
            # Otherwise a tenant could overwrite an argument or header that the operator fixed.
            raise CredentialError(
                f"The credential `{self._credential.name}` sets `{self._name}`, which this call sets too.",
                code="credential_conflict",
            )
        return outbound.Request(request.method, url, headers, request.body)

    def redact(self, data: bytes) -> bytes:
        return self._redactor(data)

    async def rejected(self) -> bool:
        return self._on_rejected is not None and await self._on_rejected()


def basic(pair: str) -> str:
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def of_fixed_secret(credential: Credential) -> Auth:
    # A secret read from a file or pasted often brings a line break along.
    secret = credential.secret.reveal().strip("\r\n" if credential.type == Credential.Type.BASIC else None)
    if not secret:
        raise CredentialError(f"The credential `{credential.name}` has no secret yet.")
    match credential.type:
        case Credential.Type.BEARER:
            token = secret.removeprefix("Bearer ")
            return SecretAuth(credential, "Authorization", f"Bearer {token}", [token])
        case Credential.Type.BASIC:
            pair = f"{credential.username}:{secret}" if credential.username else secret
            pair += "" if ":" in pair else ":"
            secrets = [pair, secret] if credential.username else [pair, *pair.split(":", 1)]
            return SecretAuth(credential, "Authorization", basic(pair), secrets)
    # An upstream may echo the key without its scheme, as in `Token abc`.
    return SecretAuth(credential, credential.parameter, secret, [secret, secret.split()[-1]])
