"""Vocabularies with a vector for each token."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any, ClassVar, TypeVar

import numpy as np

from ... import ndarray as nd
from ...base import data_dir
from ...base.class_registry import ClassRegistry
from ...base.errors import check, check_argument, check_precondition, suggestion
from ...base.faces import in_current_face, in_nd
from ...base.lists import as_list
from ...files.access import Path
from ...files.archives import extract
from ...files.downloads import check_sha1, download, repository_url
from ...files.vectors import read_vectors
from ...ndarray import NDArray
from .vocab import UNKNOWN, Vocabulary

__all__ = [
    "CompositeEmbedding", "CustomEmbedding", "FastText", "GloVe", "create",
    "get_pretrained_file_names", "register",
]  # fmt: skip

C = TypeVar("C", bound=type)

# The SHA-1 of each file in MXNet's repository, and of the archives that hold them.
_CHECKSUMS: dict[str, dict[str, dict[str, str]]] = json.loads(
    (resources.files(__package__) / "checksums.json").read_bytes()
)


class _TokenEmbedding(Vocabulary):
    """`idx_to_vec` has a row for each token. A subclass that is registered lists its files."""

    idx_to_vec: NDArray
    pretrained_file_name_sha1: ClassVar[Mapping[str, str]] = {}
    pretrained_archive_name_sha1: ClassVar[Mapping[str, str]] = {}

    @property
    def vec_len(self) -> int:
        """The length of each token's vector."""
        return self.idx_to_vec.shape[1]

    @classmethod
    def _check_pretrained_file_names(cls, name: str) -> None:
        if name not in (known := cls.pretrained_file_name_sha1):
            raise KeyError(f"{cls.__name__} has no file {name!r}{suggestion(name, known)}")

    @classmethod
    def _get_download_file_name(cls, name: str) -> str:
        return name

    @classmethod
    def _get_pretrained_file(cls, root: Path | None, name: str) -> str:
        """The path of a file, which is downloaded unless it is there and intact."""
        kind, packed = cls.__name__.lower(), cls._get_download_file_name(name)
        folder = os.path.join(os.path.expanduser(root or f"{data_dir()}/embeddings"), kind)
        path, sha1 = os.path.join(folder, name), cls.pretrained_file_name_sha1[name]
        if not (os.path.exists(path) and check_sha1(path, sha1)):
            url = repository_url(f"gluon/embeddings/{kind}/{packed}")
            packed_sha1 = cls.pretrained_archive_name_sha1.get(packed, sha1)
            fetched = download(url, os.path.join(folder, packed), sha1_hash=packed_sha1)
            if packed != name:
                extract(fetched, path)
                check(check_sha1(path, sha1), f"{name} from {url} has the wrong SHA-1")
        return path

    def _load_embedding(
        self, path: Path, separator: str, init_unknown_vec: Any, encoding: str = "utf8"
    ) -> None:
        """Add a file's tokens. Those it has already, if the file lacks them, start as unknown."""
        path = os.path.expanduser(path)
        check_argument(os.path.isfile(path), f"there is no file {path}")
        vectors = read_vectors(path, separator, encoding)
        width = len(next(iter(vectors.values())))
        self._index(dict.fromkeys([*self.idx_to_token, *vectors]))
        rows = [
            vectors[token] if token in vectors else np.asarray(init_unknown_vec(shape=width))
            for token in self.idx_to_token
        ]
        self.idx_to_vec = in_current_face(nd.array(np.stack(rows)))

    def _adopt(self, vocabulary: Vocabulary, embeddings: Sequence["_TokenEmbedding"]) -> None:
        """Take a vocabulary's tokens, each with its vectors from these embeddings joined."""
        check_precondition(isinstance(vocabulary, Vocabulary), "vocabulary must be a Vocabulary")
        tokens = vocabulary.idx_to_token
        parts = [each._rows([UNKNOWN, *each.to_indices(tokens[1:])]) for each in embeddings]
        self.idx_to_vec = in_nd(nd.concat)(*parts, dim=1)
        self.unknown_token, reserved = vocabulary.unknown_token, vocabulary.reserved_tokens
        self.reserved_tokens = None if reserved is None else list(reserved)
        self._index(tokens)

    def _build_embedding_for_vocabulary(self, vocabulary: Vocabulary | None) -> None:
        if vocabulary is not None:
            self._adopt(vocabulary, [self])

    def _rows(self, indices: list[int]) -> Any:
        return nd.take(
            self.idx_to_vec.as_nd_ndarray(), nd.array(indices, self.idx_to_vec.context, "int32")
        )

    @in_nd
    def get_vecs_by_tokens(self, tokens: Any, lower_case_backup: bool = False) -> Any:
        """A token's vector of (vec_len,), or for a list of tokens a matrix of (tokens, vec_len).

        With `lower_case_backup`, a token that is unknown is tried in lower case.
        """
        if not isinstance(tokens, list):
            return self.get_vecs_by_tokens([tokens], lower_case_backup)[0]
        if lower_case_backup:
            tokens = [token if token in self.token_to_idx else token.lower() for token in tokens]
        return self._rows(self.to_indices(tokens))

    @in_nd
    def update_token_vectors(self, tokens: Any, new_vectors: NDArray) -> None:
        """Replace the vector of a token, or those of a list. None of them may be unknown."""
        tokens = tokens if isinstance(tokens, list) else [tokens]
        shape = len(tokens), self.vec_len
        check_precondition(isinstance(new_vectors, NDArray), "new_vectors must be an NDArray")
        fits = shape in (new_vectors.shape, (1, *new_vectors.shape))
        check_precondition(fits, f"new_vectors must be {shape}, not {new_vectors.shape}")
        for token in tokens:
            check_argument(
                token in self.token_to_idx,
                f"{token!r} is unknown; the vector of all such is that of {self.unknown_token!r}",
            )
        rows = nd.array(self.to_indices(tokens), self.idx_to_vec.context, "int32")
        self.idx_to_vec.as_nd_ndarray()[rows] = new_vectors.reshape(shape)


_registry = ClassRegistry(_TokenEmbedding, "token embedding")


def register(embedding_cls: C) -> C:
    """Decorate a class of embeddings, so that `create` knows it by its name in lower case."""
    return _registry.register(embedding_cls)


def create(embedding_name: str, **kwargs: Any) -> _TokenEmbedding:
    """A registered embedding by name, such as "glove" or "fasttext", made with these keywords."""
    return _registry.create(embedding_name, **kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> Any:
    """The files of one embedding; or, without a name, those of each in a dict."""
    files = {name: list(cls.pretrained_file_name_sha1) for name, cls in _registry.classes.items()}
    if embedding_name is not None and embedding_name not in files:
        raise KeyError(f"there is no embedding {embedding_name!r}; there are {', '.join(files)}")
    return files if embedding_name is None else files[embedding_name]


class CustomEmbedding(_TokenEmbedding):
    """A Vocabulary with vectors from a text file. `idx_to_vec` is (tokens, vec_len).

    Args:
        pretrained_file_path: On each line a token and its numbers.
        elem_delim, encoding: What separates those, and the file's encoding.
        init_unknown_vec: Makes the unknown token's vector from `shape=`, unless the file has one.
        vocabulary: The tokens to keep, with their numbers. By default, all those of the file.
        kwargs: The keywords of `Vocabulary`.
    """

    def __init__(
        self,
        pretrained_file_path: Path,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Callable[..., NDArray] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        self._build_embedding_for_vocabulary(vocabulary)


class _Pretrained(CustomEmbedding):
    """From a file of MXNet's repository, kept under `embedding_root` or else MXNET_HOME."""

    _usual_file: str

    def __init__(
        self,
        pretrained_file_name: str | None = None,
        embedding_root: Path | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        name = pretrained_file_name or self._usual_file
        self._check_pretrained_file_names(name)
        path = self._get_pretrained_file(embedding_root, name)
        super().__init__(path, " ", "utf8", *args, **kwargs)


@register
class GloVe(_Pretrained):
    """Global vectors (Pennington, Socher and Manning, 2014), under the PDDL.

    Args:
        pretrained_file_name: One of `get_pretrained_file_names("glove")`; by default
            "glove.840B.300d.txt". It is downloaded if it is not there.
        embedding_root: The folder to keep it under; by default `embeddings` in MXNET_HOME.
        args, kwargs: Those of `CustomEmbedding`, from `init_unknown_vec` on.
    """

    _usual_file = "glove.840B.300d.txt"
    pretrained_file_name_sha1 = _CHECKSUMS["glove"]["files"]
    pretrained_archive_name_sha1 = _CHECKSUMS["glove"]["archives"]

    @classmethod
    def _get_download_file_name(cls, name: str) -> str:
        """One archive has a corpus's vectors of every width."""
        return next(
            a for a in cls.pretrained_archive_name_sha1 if name.startswith(a[: -len("zip")])
        )


@register
class FastText(_Pretrained):
    """Vectors for many languages (Bojanowski et al., 2017), under CC BY-SA 3.0.

    It takes the arguments of `GloVe`. The default file is "wiki.simple.vec".
    """

    _usual_file = "wiki.simple.vec"
    pretrained_file_name_sha1 = _CHECKSUMS["fasttext"]["files"]
    pretrained_archive_name_sha1 = _CHECKSUMS["fasttext"]["archives"]

    @classmethod
    def _get_download_file_name(cls, name: str) -> str:
        return f"{os.path.splitext(name)[0]}.zip"


class CompositeEmbedding(_TokenEmbedding):
    """For each token of `vocabulary`, its vectors from one embedding or a list of them, joined.

    `vec_len` is the sum of those of `token_embeddings`.
    """

    def __init__(self, vocabulary: Vocabulary, token_embeddings: Any) -> None:
        embeddings = as_list(token_embeddings)
        are_valid = embeddings and all(isinstance(each, _TokenEmbedding) for each in embeddings)
        check_precondition(are_valid, "token_embeddings must be an embedding, or a list of them")
        self._adopt(vocabulary, embeddings)
