"""The log's format: one JSON object a line, or plain lines for a person at a terminal."""

from __future__ import annotations

import json
import logging
import re
import sys
from datetime import datetime, timezone
from typing import Any

# A net under code that logs no secret by design: a client can still put its token into a path.
_SECRETS = re.compile(r"\b(kg|whsec)_[A-Za-z0-9+/_=-]{32,}")


class LogFormatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, timezone.utc).isoformat(timespec="milliseconds")
        fields: dict[str, Any] = getattr(record, "fields", {})
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        if self._as_json:
            head = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            line = json.dumps({**head, "message": record.getMessage(), **fields, **trace}, default=str)
        else:
            words = [time, record.levelname, record.getMessage(), *(f"{key}={value}" for key, value in fields.items())]
            line = "\n".join([" ".join(words), *trace.values()])
        return _SECRETS.sub(r"\1_[hidden]", line)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(as_json=not sys.stderr.isatty()))
    # Libraries stay at WARNING: at INFO httpx logs each URL, and a Slack webhook's URL is its secret.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("kernelgauge_service").setLevel(logging.INFO)
