"""The CPU's kernels, which go ahead of the reference ones: oneDNN's, generated ones and NumPy's."""

# Each puts its kernels at the head of the lists, so the order matters.
# isort: off
from . import conv, erase, pointwise, reduction, resampling, taps  # noqa: F401
from . import loops, recurrence  # noqa: F401
from . import onednn  # noqa: F401
from . import depthwise  # noqa: F401
