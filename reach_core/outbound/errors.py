class OutboundError(Exception):
    """`sent` is false only if the other side cannot have seen the request. No message holds the URL."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message)
        self.message = message
        self.sent = sent


class TimedOut(OutboundError):
    pass


class ReplyTooLarge(OutboundError):
    @classmethod
    def over(cls, max_bytes: int) -> "ReplyTooLarge":
        return cls(f"The reply is larger than the limit of {max_bytes:,} bytes.", sent=True)


class AddressRefused(OutboundError):
    pass
