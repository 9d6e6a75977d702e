"""The idx format of MNIST."""

import gzip
import math
import os
import zlib
from typing import Any

import numpy as np

from ..base.errors import MXNetError
from .access import Path, read_bytes


def read_idx(path: Path) -> Any:
    """An array of bytes from a file, gzipped or not."""
    content = read_bytes(path)
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        if not content.startswith(b"\0\0\x08") or len(content) < 4:
            raise ValueError("it does not start as one")
        shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
        return np.frombuffer(content, np.uint8, math.prod(shape), 4 + 4 * len(shape)).reshape(shape)
    except (ValueError, EOFError, OSError, OverflowError, zlib.error) as error:
        raise MXNetError(f"{os.fspath(path)} is not a whole idx file of bytes: {error}") from None
