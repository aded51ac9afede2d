"""Faults in what a user supplied, and the limits past which input is refused."""

from decoding.errors import (
    InputError,
    require_choice,
    require_positive,
    require_rate,
    require_whole,
)

__all__ = ["InputError", "require_choice", "require_positive", "require_rate", "require_whole"]

MAX_SENTENCE_TOKENS = 1000
MAX_TOKEN_CHARACTERS = 500
MAX_TREE_DEPTH = 500
MOST_PICTURED_TOKENS = 60


class Stopped(BaseException):
    """A signal ended training early. Like KeyboardInterrupt, it passes `except Exception`."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(signal_number, message)
        self.signal_number, self.message = signal_number, message

    def __str__(self) -> str:
        return self.message
