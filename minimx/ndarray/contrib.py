"""`mx.nd.contrib`: operators that MXNet kept apart from its stable ones."""

from ..ops.core.namespaces import Namespace
from .control_flow import cond as cond, foreach as foreach, while_loop as while_loop
from .creation import isfinite as isfinite, isinf as isinf, isnan as isnan
from .masking import boolean_mask as boolean_mask
from .ndarray import make_function
from .random import rand_zipfian as rand_zipfian
from .updates import (
    adamw_update as adamw_update,
    mp_adamw_update as mp_adamw_update,
    multi_adamw_update as multi_adamw_update,
    multi_lamb_update as multi_lamb_update,
    multi_mp_adamw_update as multi_mp_adamw_update,
    multi_mp_lamb_update as multi_mp_lamb_update,
)
from .wrappers import allclose as allclose

_OWN = """
allclose boolean_mask cond foreach isfinite isinf isnan rand_zipfian while_loop
adamw_update mp_adamw_update multi_adamw_update multi_mp_adamw_update
multi_lamb_update multi_mp_lamb_update
"""
Namespace(globals(), make_function, "NDArray", prefix="_contrib_", own=_OWN.split())
