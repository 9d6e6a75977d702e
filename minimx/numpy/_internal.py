"""MXNet's operators `_npi_NAME`, by that name and with their own parameters."""

from typing import Any

from ..base.unsupported import missing
from ..ops.core.registry import find
from .face import function_of


def __getattr__(name: str) -> Any:
    if cls := find(f"_npi_{name}"):
        return function_of(cls, name)
    raise missing(__name__, name)
