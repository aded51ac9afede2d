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
