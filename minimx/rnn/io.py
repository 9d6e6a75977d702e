"""Sentences as numbers, in batches of like lengths."""

import bisect
import collections
import itertools
import logging
import random
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.errors import check_argument
from ..io import DataBatch, DataDesc, DataIter


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Replace words by numbers. Returns the list of numbers for each sentence, and the vocabulary.

    Args:
        sentences: Lists of words.
        vocab: The number of each word. Without it, words are numbered as they come.
        invalid_label, invalid_key: The number of padding, and its word in a new vocabulary.
        start_label: The first number for new words.
        unknown_token: What stands for a word that a given `vocab` lacks. It is added to `vocab`
            under the first free number. Without it, such a word is an error.
    """
    is_fixed = vocab is not None
    known = {invalid_key: invalid_label} if vocab is None else vocab
    taken = {invalid_label, *known.values()}
    free = (label for label in itertools.count(start_label) if label not in taken)

    def encode(word: Hashable) -> int:
        if word not in known and is_fixed:
            check_argument(
                unknown_token, f"{word!r} is not in vocab, and there is no unknown_token"
            )
            word = unknown_token
        if word not in known:
            known[word] = next(free)
        return known[word]

    return [list(map(encode, sentence)) for sentence in sentences], known


class BucketSentenceIter(DataIter):
    """Shuffled batches for a language model and a BucketingModule: a word's label is the next word.

    Data and labels are (batch_size, length), where the length is the batch's `bucket_key`. Each
    epoch leaves out what does not fill a bucket's last batch.

    Args:
        sentences: Lists of numbers, as from `encode_sentences`.
        batch_size: The number of sentences in a batch.
        buckets: The lengths. A sentence goes to the shortest that holds it, or else is left out.
            By default they are the lengths that at least `batch_size` sentences have.
        invalid_label: What pads a sentence, and is the label of its last word.
        data_name, label_name, dtype: Those of the two arrays.
        layout: "NT", or "TN" for (length, batch_size).
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        check_argument(layout in ("NT", "TN"), f"layout must be NT or TN, not {layout!r}")
        counts = collections.Counter(map(len, sentences))
        lengths = sorted(buckets or [n for n, count in counts.items() if n and count >= batch_size])
        rows = collections.defaultdict(list)
        for sentence in sentences:
            if (place := bisect.bisect_left(lengths, len(sentence))) < len(lengths):
                padding = [invalid_label] * (lengths[place] - len(sentence))
                rows[lengths[place]].append([*sentence, *padding])
        check_argument(rows, f"no sentence fits any of the buckets {lengths}")
        if too_long := len(sentences) - sum(map(len, rows.values())):
            logging.warning("%d sentences are longer than %d, and left out", too_long, lengths[-1])
        self.buckets = sorted(rows)
        self.data = [np.array(rows[length]) for length in self.buckets]
        for words in self.data:
            check_argument((words.astype(dtype) == words).all(), f"{dtype} cannot hold every word")
        self.data_name, self.label_name, self.invalid_label = data_name, label_name, invalid_label
        self.dtype, self.layout, self.default_bucket_key = dtype, layout, self.buckets[-1]
        self.provide_data, self.provide_label = self._described(self.default_bucket_key)
        # Each batch's bucket and first row.
        self.idx = [
            (bucket, start)
            for bucket, words in enumerate(self.data)
            for start in range(0, len(words) - batch_size + 1, batch_size)
        ]
        self.reset()

    def _described(self, length: int) -> list[list[DataDesc]]:
        shape = (self.batch_size, length) if self.layout == "NT" else (length, self.batch_size)
        names = self.data_name, self.label_name
        return [[DataDesc(name, shape, self.dtype, self.layout)] for name in names]

    def reset(self) -> None:
        """Shuffle the sentences and the batches, and start a new epoch."""
        self.curr_idx = 0
        random.shuffle(self.idx)
        for words in self.data:
            np.random.shuffle(words)

    def next(self) -> DataBatch:
        """The next batch, with its `bucket_key`. Raises StopIteration at the end of the epoch."""
        if self.curr_idx == len(self.idx):
            raise StopIteration
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words, length = self.data[bucket][start : start + self.batch_size], self.buckets[bucket]
        following = np.pad(words[:, 1:], ((0, 0), (0, 1)), constant_values=self.invalid_label)
        data, label = (
            [nd.array(rows if self.layout == "NT" else rows.T, dtype=self.dtype)]
            for rows in (words, following)
        )
        return DataBatch(data, label, 0, None, length, *self._described(length))
