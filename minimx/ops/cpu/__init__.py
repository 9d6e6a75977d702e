"""The CPU's kernels, which go ahead of the reference ones: oneDNN's, generated ones, NumPy's."""

# Each puts its kernels at the head of the lists, so the order matters.
# isort: off
from . import conv, erase, pointwise, reduction, resampling, taps  # noqa: F401
from . import loops  # noqa: F401
from . import onednn  # noqa: F401
