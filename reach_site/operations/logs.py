"""Log lines, as JSON or for a terminal. A record's `fields` extra adds to either."""

import logging
import re
from datetime import UTC, datetime

from reach_core import jsonio

# No code logs a secret on purpose. This covers what a library's exception may quote.
_SECRETS = re.compile(r"\b(r[tals]_|whsec_)[\w+/=.-]{24,}|(://)[^\s/@]+(?=@)")
_LINE_BREAKS = str.maketrans({"\n": r"\n", "\r": r"\r", "\x1b": r"\x1b"})


def _masked(text: str) -> str:
    return _SECRETS.sub(r"\1\2[redacted]", text)


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _masked(record.getMessage()),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = _masked(self.formatException(record.exc_info))
        return jsonio.dumps(line).decode()


class Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", {})
        shown = [f"{name}={value}" for name, value in fields.items() if value not in (None, [])]
        words = [self.formatTime(record), record.levelname, f"{record.name}:", record.getMessage(), *shown]
        line = " ".join(words).translate(_LINE_BREAKS)  # So that nobody's text can pose as another line.
        return _masked(f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line)
