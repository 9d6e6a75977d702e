"""`mx.sym.contrib`: operators that MXNet kept apart from its stable ones."""

from ..ops.core.namespaces import Namespace
from .control_flow import cond as cond, foreach as foreach, while_loop as while_loop
from .creation import boolean_mask as boolean_mask
from .symbol import make_function
from .wrappers import (
    adamw_update as adamw_update,
    mp_adamw_update as mp_adamw_update,
    rand_zipfian as rand_zipfian,
)

_OWN = "adamw_update boolean_mask cond foreach mp_adamw_update rand_zipfian while_loop"
Namespace(globals(), make_function, "Symbol", prefix="_contrib_", own=_OWN.split())
