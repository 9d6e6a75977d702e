"""`mx.npx`: what neural networks need beside NumPy's functions, on the arrays of `mx.np`."""

from ..context import (
    Context as Context,
    cpu as cpu,
    cpu_pinned as cpu_pinned,
    current_context as current_context,
    gpu as gpu,
    gpu_memory_info as gpu_memory_info,
    num_gpus as num_gpus,
)
from ..ndarray import waitall as waitall
from ..util import (
    get_cuda_compute_capability as get_cuda_compute_capability,
    is_np_array as is_np_array,
    is_np_shape as is_np_shape,
    reset_np as reset_np,
    set_np as set_np,
)
from . import image as image, random as random, utils as utils
from .operators import *  # noqa: F403
from .random import seed as seed
from .utils import load as load, save as save
