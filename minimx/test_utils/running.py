"""The surroundings that a test runs in."""

import contextlib
import functools
import io
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from typing import ParamSpec, TypeVar

from ..base.errors import check_argument
from ..util import getenv, setenv

P = ParamSpec("P")
R = TypeVar("R")


@contextlib.contextmanager
def environment(name: str | Mapping[str, str | None], value: str | None = None) -> Iterator[None]:
    """A scope with one environment variable set, or a dict of them. None unsets one."""
    values = {name: value} if isinstance(name, str) else name
    before = {key: getenv(key) for key in values}
    try:
        for key, text in values.items():
            setenv(key, text)
        yield
    finally:
        for key, text in before.items():
            setenv(key, text)


def discard_stderr() -> contextlib.AbstractContextManager[object]:
    """A scope that drops what is written to `sys.stderr`."""
    return contextlib.redirect_stderr(io.StringIO())


def retry(n: int) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate a test that may fail by chance, so that it has `n` tries at its assertions."""
    check_argument(n > 0, f"a test needs at least one try, not {n}")

    def decorate(test: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(test)
        def tries(*args: P.args, **kwargs: P.kwargs) -> R:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return tries

    return decorate


def is_aarch64_run() -> bool:
    """Whether this machine has a 64-bit ARM processor that calls itself aarch64."""
    return platform.machine() == "aarch64"


def is_cd_run() -> bool:
    """Whether CD_JOB marks this as a release pipeline's run, in which some tests are skipped."""
    return os.environ.get("CD_JOB") == "1"
