"""Log lines on stderr, as text or JSON. They never hold audio, words heard or tokens."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

from avq.server.core.settings import Settings

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if settings.log_format == "json" else _TextFormatter())
    # Libraries stay at warnings: at lower levels some of them log the messages that they carry.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("avq").setLevel(settings.log_level.upper())
    logging.getLogger("avq.access").setLevel(logging.INFO)  # It has an option of its own.
    logging.captureWarnings(True)


def _describe(record: logging.LogRecord) -> dict[str, Any]:
    """A record's fields, with those that it was given as `extra`."""
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": record.getMessage(),
        "pid": record.process,
        **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
    }
    if record.exc_info and record.exc_info[0]:
        # Where it was raised, but not what it said, which may quote a caller.
        kind, _, trace = record.exc_info
        fields["exception"] = "".join(traceback.format_tb(trace)) + kind.__name__
    return fields


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_describe(record), default=str)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _describe(record)
        message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in fields["message"])
        line = f"{fields['time']} {fields['level']} {message}"
        return f"{line}\n{fields['exception']}" if "exception" in fields else line
