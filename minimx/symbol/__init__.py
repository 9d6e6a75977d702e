"""`mx.sym`: symbols, and a function for every operator."""

from typing import TYPE_CHECKING

from ..faces import Namespace
from . import _internal, contrib, image, linalg, op, random
from .creation import (
    Group,
    Variable,
    arange,
    binary_function,
    eye,
    full,
    linspace,
    load,
    ones,
    var,
    zeros,
)
from .symbol import Symbol, load_json, make_function

if TYPE_CHECKING:
    from .op import *  # noqa: F403

maximum, minimum, hypot, power = map(binary_function, ("maximum", "minimum", "hypot", "power"))
pow = power

_OWN = """
Group Symbol Variable arange contrib eye full hypot image linalg linspace load load_json maximum
minimum ones op pow power random var zeros
"""
Namespace(globals(), make_function, "Symbol", own=_OWN.split())
