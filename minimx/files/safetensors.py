"""`.safetensors` files: dense arrays by name, which other frameworks read too."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.dtypes import as_dtype
from ..base.errors import MXNetError, check, check_argument, import_extra, printable
from .access import Path, read_bytes

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def is_safetensors(path: Path) -> bool:
    return os.fsdecode(path).lower().endswith(".safetensors")


def encode(arrays: Mapping[str, Any]) -> bytes:
    """The content of a file of these NumPy arrays."""
    check_argument("__metadata__" not in arrays, "safetensors reserves the name __metadata__")
    # The library copies an array's memory as it lies, whatever the strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content: bytes = import_extra("safetensors.numpy", "hub").save(dense)
    return content


def read(path: Path) -> dict[str, Any]:
    """A file's NumPy arrays, in the order of their names."""
    library = import_extra("safetensors", "hub")
    cannot_load = f"cannot load {printable(os.fspath(path))}"
    try:
        # Not its loader for NumPy, which lacks bfloat16.
        entries = dict(library.deserialize(read_bytes(path)))
    except library.SafetensorError as error:
        raise MXNetError(f"{cannot_load}: it is damaged ({printable(error)})") from None
    arrays = {}
    for name, entry in sorted(entries.items()):
        kind = entry["dtype"]
        check(kind in _DTYPES, f"{cannot_load}: {name!r} is of type {kind}, which minimx lacks")
        arrays[name] = np.frombuffer(entry["data"], as_dtype(_DTYPES[kind])).reshape(entry["shape"])
    return arrays
