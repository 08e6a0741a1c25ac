"""From a tool's credential name to what is added to the request. A call in the steady state reads no row."""

import asyncio
import functools
from dataclasses import dataclass

from gateway.credentials import grants
from gateway.credentials.auth import Auth, SecretAuth, of_fixed_secret
from gateway.credentials.errors import CredentialError, TokenServerUnavailable
from reach_core import db, runtime
from reach_core.crypto import UnreadableSecret
from registry import lookups
from registry.models import Credential, Grant

_NO_AUTH = Auth()
_MAX_READY = 20_000

_Key = tuple[int, int | None]  # A credential, and the tenant that holds its grant.


@dataclass(slots=True)
class _Ready:
    credential: Credential  # The cache hands out another object once any credential has changed.
    auth: Auth
    grant: Grant | None = None


_ready: dict[tuple[int | None, str], _Ready] = {}
_renewing: dict[_Key, asyncio.Task[Grant | Exception]] = {}


async def resolve(tenant_id: int | None, name: str, *, seconds: float) -> Auth:
    """The tenant's credential of that name. No tenant means the operator, as when importing shared tools."""
    if not name:
        return _NO_AUTH
    credential = await lookups.credential(tenant_id, name)
    if credential is None:
        raise CredentialError(
            f"There is no credential named `{name}` for this tenant. The tenant can add one, or the operator "
            "can mark one as shared."
            if tenant_id
            else f"There is no credential named `{name}` that belongs to no tenant. Name the tenant that owns it."
        )
    ready = _ready.get((tenant_id, name))
    if ready is None or ready.credential is not credential or (ready.grant and not grants.is_fresh(ready.grant)):
        try:
            ready = await _prepare(credential, tenant_id, seconds)
        except UnreadableSecret as error:
            raise CredentialError(error.message, code=error.code) from None
        if len(_ready) >= _MAX_READY:
            _ready.clear()
        _ready[tenant_id, name] = ready
    return ready.auth


async def _prepare(credential: Credential, tenant_id: int | None, seconds: float) -> _Ready:
    if not credential.is_oauth:
        return _Ready(credential, of_fixed_secret(credential))
    key = (credential.pk, grants.holder(credential, tenant_id))
    if key not in _renewing:
        _renewing[key] = runtime.spawn(_renew(key))
    try:
        grant = await asyncio.wait_for(asyncio.shield(_renewing[key]), seconds)
    except TimeoutError:
        raise TokenServerUnavailable(credential.name, f"It did not answer within {seconds:.3g} s.") from None
    if isinstance(grant, Exception):
        raise grant
    token = grant.access_token.reveal()
    secrets = [token, grants.refresh_token(credential, grant), credential.secret.reveal().strip()]
    on_rejected = functools.partial(_rejected, (tenant_id, credential.name), grant)
    return _Ready(credential, SecretAuth(credential, "Authorization", f"Bearer {token}", secrets, on_rejected), grant)


async def _renew(key: _Key) -> Grant | Exception:
    """A refusal is returned for the waiting calls to raise: it is no failure of background work."""
    try:
        return await grants.fresh(*key)
    except (CredentialError, UnreadableSecret) as error:
        return error
    finally:
        del _renewing[key]


async def _rejected(ready_key: tuple[int | None, str], grant: Grant) -> bool:
    dropped = await db.run(grants.drop_access_token, grant)
    if dropped and (ready := _ready.get(ready_key)) and ready.grant is grant:
        del _ready[ready_key]
    return dropped
