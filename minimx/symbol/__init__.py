"""`mx.sym`: symbols, and a function for every operator."""

from typing import TYPE_CHECKING, Any

from ..ops.core.namespaces import Namespace
from . import (
    _internal as _internal,
    contrib as contrib,
    image as image,
    linalg as linalg,
    op as op,
    random as random,
    sparse as sparse,
)
from .creation import (
    Group as Group,
    Variable as Variable,
    arange as arange,
    eye as eye,
    full as full,
    hypot as hypot,
    linspace as linspace,
    load as load,
    maximum as maximum,
    minimum as minimum,
    ones as ones,
    power as power,
    var as var,
    zeros as zeros,
)
from .erasing import erase as erase
from .symbol import Symbol as Symbol, load_json as load_json, make_function
from .wrappers import histogram as histogram

if TYPE_CHECKING:
    from .op import *  # noqa: F403

pow = power


def split_v2(ary: Symbol, *args: Any, **kwargs: Any) -> Symbol:
    """Cut `ary` into parts along an axis: see `Symbol.split_v2`."""
    return ary.split_v2(*args, **kwargs)


_OWN = """
erase histogram split_v2
Group Symbol Variable arange contrib eye full hypot image linalg linspace load load_json maximum
minimum ones op pow power random sparse var zeros
"""
Namespace(globals(), make_function, "Symbol", own=_OWN.split())
