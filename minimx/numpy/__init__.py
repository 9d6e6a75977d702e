"""`mx.np`: NumPy's interface, as another face of the same operators."""

# ruff: noqa: F403

import builtins

from numpy import (  # noqa: F401
    bool_,
    dtype,
    e,
    euler_gamma,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    promote_types,
    set_printoptions,
    uint8,
    uint16,
    uint32,
    uint64,
)  # fmt: skip

from . import (
    _internal as _internal,
    elementwise,
    linalg as linalg,
    random as random,
    reductions,
)
from .creation import *
from .dynamic import *
from .editing import *
from .elementwise import *
from .hosted import *
from .inspection import *
from .joining import *
from .manipulation import *
from .ndarray import ndarray as ndarray
from .products import *
from .reductions import *
from .selection import *
from .series import *
from .sorting import *
from .statistics import *
from .symbol import _Symbol as _Symbol

NAN = NaN = nan
PINF, NINF, PZERO, NZERO = inf, -inf, 0.0, -0.0

# In their own modules these would hide Python's.
abs, divmod, round = elementwise.abs_, elementwise.divmod_, elementwise.around
all, any, sum = reductions.all_, reductions.any_, reductions.sum_
max, min, bool = reductions.max_, reductions.min_, builtins.bool
