"""Logs on stderr, as text or as one JSON object a line."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

FORMAT_VARIABLE = "STREAMGRAD_LOG_FORMAT"

log = logging.getLogger("streamgrad")


def start_logging(log_format: str, quiet: bool) -> None:
    os.environ[FORMAT_VARIABLE] = log_format  # for the workers that `run` starts
    handler = _CurrentStderr()
    if log_format == "json":
        handler.setFormatter(_JsonLines())
        logging.captureWarnings(True)
        sys.excepthook = lambda *raised: log.critical("Unexpected error", exc_info=raised)
    logging.basicConfig(format="%(message)s", handlers=[handler])
    log.setLevel(logging.WARNING if quiet else logging.INFO)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


class _CurrentStderr(logging.Handler):
    """Looks stderr up each time, since a progress bar replaces it to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(f"{self.format(record)}\n")  # at once, as processes may share the stream
