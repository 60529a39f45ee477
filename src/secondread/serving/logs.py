"""JSON logs. They hold events, codes and ids that we made, and never a caller's text."""

import json
import logging
import threading
import traceback
from datetime import UTC, datetime
from pathlib import Path

from secondread.errors import Code, SecondreadError
from secondread.files import NO_ROOM

_logger = logging.getLogger("secondread")
_logger.addHandler(logging.NullHandler())


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


def as_error(error: BaseException, **fields: object) -> SecondreadError:
    """Any exception as the one error type. A fault's own message may quote data, so it is cut."""
    if isinstance(error, SecondreadError):
        return error
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return SecondreadError(
            f"A temporary file cannot be written: {error.strerror}. Free some space, or set "
            "TMPDIR to a larger disk.",
            Code.INTERNAL,
        )
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
    log("fault", logging.ERROR, kind=type(error).__name__, stack=places, **fields)
    return SecondreadError(
        f"secondread met a fault of its own ({type(error).__name__} at {' < '.join(places[:-4:-1])}"
        "). Please report it.",
        Code.INTERNAL,
    )


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        ours = record.name == _logger.name
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # A library's message may quote a file's content or a signed address.
            "event": record.msg if ours else f"message from {record.name}:{record.lineno}",
        }
        return json.dumps(line | getattr(record, "fields", {}))


def log_json_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    threading.excepthook = lambda fault: fault.exc_value and as_error(fault.exc_value)
    _logger.setLevel(logging.INFO)
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # It warns of each retry.
