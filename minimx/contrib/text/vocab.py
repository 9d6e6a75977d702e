"""Numbering tokens."""

import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from ...base.errors import check_argument, check_precondition

__all__ = ["Vocabulary"]

UNKNOWN = 0  # the unknown token's number


class Vocabulary:
    """Numbers tokens: the unknown one is 0, then come the reserved ones, and then those counted.

    `idx_to_token` lists them, and `token_to_idx` has their numbers. A token may be anything that
    can be hashed and compared.

    Args:
        counter: How often each token occurs. The most frequent come first, and ties are sorted.
        most_freq_count: The largest number of tokens to take from `counter`.
        min_freq: Rarer tokens are left out.
        unknown_token: What stands for all tokens that are left out.
        reserved_tokens: Tokens that are always there, such as one for padding.
    """

    def __init__(
        self,
        counter: Counter[Any] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Hashable = "<unk>",
        reserved_tokens: Sequence[Hashable] | None = None,
    ) -> None:
        check_precondition(min_freq > 0, f"min_freq must be positive, not {min_freq}")
        check_precondition(isinstance(counter, Counter | None), "counter must be a Counter")
        special = [unknown_token, *(reserved_tokens or ())]
        check_precondition(
            len(set(special)) == len(special),
            "reserved_tokens must differ from each other and from unknown_token",
        )
        self.unknown_token = unknown_token
        self.reserved_tokens = None if reserved_tokens is None else list(reserved_tokens)
        counted = sorted((counter or {}).items(), key=lambda item: (-item[1], item[0]))
        common = [token for token, count in counted if count >= min_freq and token not in special]
        self._index([*special, *common[:most_freq_count]])

    def _index(self, tokens: Iterable[Any]) -> None:
        self.idx_to_token = list(tokens)
        self.token_to_idx = {token: index for index, token in enumerate(self.idx_to_token)}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def to_indices(self, tokens: Any) -> Any:
        """The number of a token, or those of a list. It is 0 for one that is unknown."""
        if isinstance(tokens, list):
            return [self.token_to_idx.get(token, UNKNOWN) for token in tokens]
        return self.token_to_idx.get(tokens, UNKNOWN)

    def to_tokens(self, indices: Any) -> Any:
        """The token of a number, or those of a list."""
        if isinstance(indices, list):
            return list(map(self.to_tokens, indices))
        is_valid = isinstance(indices, numbers.Integral) and 0 <= int(indices) < len(self)
        check_argument(is_valid, f"none of the {len(self)} tokens has the number {indices!r}")
        return self.idx_to_token[indices]
