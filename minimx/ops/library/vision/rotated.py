"""Pooling regions of interest that are rotated, as lines of text in a photograph are."""

from ....base.attributes import Few
from ....base.dtypes import check_float
from ....base.errors import check
from ....ir import Value
from ...core.registry import composite
from ...primitives.rotated import RotatedBins
from .checks import map_shape


@composite("_contrib_RROIAlign")
def rotated_roi_align(
    data: Value,
    rois: Value,
    *,
    pooled_size: tuple[Few, ...],
    spatial_scale: float,
    sampling_ratio: int = -1,
) -> Value:
    """The mean of a grid of bilinear samples in each bin of each rotated region.

    Maps of shape (batch, channels, height, width) give (regions, channels, *pooled_size).

    rois: Rows of (sample, x and y of the centre, width, height, degrees counterclockwise).
    pooled_size: The number of bins along the height and the width.
    spatial_scale: The size of the maps over that of the image which the regions refer to.
    sampling_ratio: The samples along each side of a bin; its length rounded up unless positive.
    """
    map_shape(data.shape)
    check_float(data.dtype)
    check(rois.shape[1:] == (6,), f"rois must have shape (regions, 6), not {rois.shape}")
    check(len(pooled_size) == 2, f"pooled_size {pooled_size} must be 2 positive sizes")
    return RotatedBins(data.shape, pooled_size, spatial_scale, sampling_ratio)(data, rois)
