"""Corpora for language models. Files under `root` are used as they are, or else downloaded."""

import os
from typing import Any

import numpy as np

from .... import ndarray as nd
from ....base import data_dir
from ....base.errors import check_argument
from ....context import cpu
from ....files.access import Path, read_text
from ....files.archives import extract
from ....files.downloads import download, repository_url
from ...data import Dataset

__all__ = ["WikiText2", "WikiText103"]

_END = "<eos>"
_SEGMENTS = {"train": "train", "validation": "valid", "test": "test"}


class _WikiText(Dataset):
    """What both corpora share. `WikiText2` describes the arguments."""

    _name: str
    _archive_sha1: str

    def __init__(
        self, root: Path | None = None, segment: str = "train", vocab: Any = None, seq_len: int = 35
    ) -> None:
        from ....contrib import text  # importing mx.contrib imports Gluon

        check_argument(segment in _SEGMENTS, f"segment must be one of {', '.join(_SEGMENTS)}")
        check_argument(seq_len > 0, f"seq_len must be positive, not {seq_len}")
        folder = os.path.expanduser(root or os.path.join(data_dir(), "datasets", self._name))
        path = os.path.join(folder, f"wiki.{_SEGMENTS[segment]}.tokens")
        if not os.path.exists(path):
            name = f"{self._name}-v1.zip"
            url = repository_url(f"gluon/dataset/{self._name}/{name}")
            extract(download(url, os.path.join(folder, name), sha1_hash=self._archive_sha1), path)
        content = read_text(path)
        self.frequencies = text.utils.count_tokens_from_str(content, seq_delim="[\r\n]")
        self.vocabulary = vocab or text.vocab.Vocabulary(self.frequencies, reserved_tokens=[_END])
        lines = filter(None, map(str.split, content.splitlines()))
        words = [word for line in lines for word in (*line, _END)]
        numbers = np.array(self.vocabulary.to_indices(words), np.int32)
        count = max(len(numbers) - 1, 0) // seq_len
        self._data, self._label = (
            nd.array(numbers[shift:][: count * seq_len].reshape(count, seq_len), cpu(), "int32")
            for shift in (0, 1)
        )

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx], self._label[idx]


class WikiText2(_WikiText):
    """Two million words of Wikipedia (Merity et al., 2016), under CC BY-SA.

    A sample is two int32 arrays (seq_len,): the numbers of consecutive words, and of their
    successors. Each line ends with the word `<eos>`.

    Args:
        root: The folder with the `.tokens` files. A missing one is downloaded.
        segment: "train", "validation" or "test".
        vocab: A Vocabulary. By default one is made of this segment's words, as `vocabulary`.
        seq_len: The number of words in a sample.
    """

    _name, _archive_sha1 = "wikitext-2", "3c914d17d80b1459be871a5039ac23e752a53cbe"


class WikiText103(_WikiText):
    """Like `WikiText2`, with a hundred million words (Merity et al., 2016), under CC BY-SA."""

    _name, _archive_sha1 = "wikitext-103", "0aec09a7537b58d4bb65362fee27650eeaba625a"
