from reach_core.errors import ReachError


class CredentialError(ReachError):
    """The call cannot be authenticated, and nothing was sent to the tool. No message holds a secret."""

    code = "credential_missing"
    status = 503


class TokenServerUnavailable(CredentialError):
    code = "token_server_unavailable"

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"The token server of the credential `{name}` gave no token. {reason}", retry_after=1)


class NeedsReconnecting(CredentialError):
    code = "needs_reconnecting"

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"The credential `{name}` needs reconnecting by its owner. {reason}")
        self.reason = reason
