"""The log, and streams whose reader may go away."""

import logging
import os
import sys
from typing import Any, TextIO


class Unbreakable:
    """A stream for progress and logs. If its pipe closes, as under `| head`, work goes on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except BrokenPipeError:
            discard(self._stream)


def discard(stream: TextIO) -> None:
    """Send the rest nowhere, so that Python's last flush cannot fail either."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        Unbreakable(sys.stderr).write(f"{self.format(record)}\n")


def show_logs(unless_configured: bool = False) -> None:
    """The log says what the input was taken to be, so Python's callers see it too."""
    logger = logging.getLogger("rnng")
    if not (unless_configured and logger.hasHandlers()):
        logger.handlers, logger.propagate = [_StandardError()], False
        logger.setLevel(logger.level or logging.INFO)
