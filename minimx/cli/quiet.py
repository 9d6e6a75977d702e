"""Keeping the picture decoders' own complaints, which name no file, out of the output."""

import contextlib
import os
from collections.abc import Iterator

_STDERR = 2


@contextlib.contextmanager
def quiet_decoders() -> Iterator[None]:
    """What C libraries write to standard error is dropped. `sys.stderr` still reaches it."""
    with (
        open(os.dup(_STDERR), "w", errors="backslashreplace") as kept,
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stderr(kept),
    ):
        try:
            os.dup2(nowhere.fileno(), _STDERR)
            yield
        finally:
            os.dup2(kept.fileno(), _STDERR)
