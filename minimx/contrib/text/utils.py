"""Counting tokens."""

import re
from collections import Counter

__all__ = ["count_tokens_from_str"]


def count_tokens_from_str(
    source_str: str,
    token_delim: str = " ",
    seq_delim: str = "\n",
    to_lower: bool = False,
    counter_to_update: Counter[str] | None = None,
) -> Counter[str]:
    """How often each token occurs in a text.

    Args:
        source_str: The text.
        token_delim, seq_delim: Regular expressions for what separates tokens, and sequences.
        to_lower: Count the tokens in lower case.
        counter_to_update: A Counter to add to and return, in the place of a new one.
    """
    counter = Counter[str]() if counter_to_update is None else counter_to_update
    tokens = filter(None, re.split(f"{token_delim}|{seq_delim}", source_str))
    counter.update(map(str.lower, tokens) if to_lower else tokens)
    return counter
