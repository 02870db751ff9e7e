"""One JSON object a line on standard error, and never a caller's data."""

import asyncio
import logging
import sys
import traceback
from datetime import UTC, datetime

import orjson

# One write serves many requests, and a line still seems to appear at once.
_FLUSH_SECONDS = 0.1


def configure(level: str) -> None:
    """Send every library's records and warnings through the JSON formatter."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
        }
        if record.exc_info and record.exc_info[1]:
            fields["fault"] = describe_fault(record.exc_info[1])
        return orjson.dumps(fields).decode()


def describe_fault(error: BaseException) -> str:
    """The kind of an exception and its stack. Its message may quote data, and is left out."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    places = (f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)
    return "\n".join([type(error).__name__, *places])


class RequestLog:
    """Writes its lines in batches: `logging` would cost as much as a small estimate does."""

    def __init__(self, level: str) -> None:
        least = logging.getLevelNamesMapping()[level.upper()]
        self._levels = {
            name.lower() for name, rank in logging.getLevelNamesMapping().items() if rank >= least
        }
        self._lines: list[bytes] = []

    def write(self, fields: dict[str, object]) -> None:
        if fields["level"] not in self._levels:
            return
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        self._lines.append(orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE))

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        sys.stderr.write(b"".join(lines).decode())
        sys.stderr.flush()
