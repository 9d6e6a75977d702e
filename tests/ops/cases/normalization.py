import numpy as np

from .kit import FLOATS, Error, OpCase, Sample


def standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def by_channel(x, gamma, beta, axes):
    return standardized(x, axes, 1e-3) * gamma[:, None] + beta[:, None]


def unit_length(x, axes):
    return x / np.sqrt((x * x).sum(axes, keepdims=True) + 1e-10)


def local_response_norm(x):
    sums = np.apply_along_axis(np.convolve, 1, x * x, np.ones(3), "same")
    return x / (2 + sums / 3) ** 0.75


CASES = [
    OpCase(
        "LayerNorm",
        [
            Sample("last axis", (2, 3, 7), dtypes=FLOATS,
                   expect=lambda x, g, b: standardized(x, 2, 1e-5) * g + b),
            Sample("statistics", (2, 5, 3), axis=1, output_mean_var=True, dtypes=FLOATS),
            Sample("empty batch", (0, 4)),
        ],
        [Error("gamma has shape", (2, 3), (2,), (3,))],
    ),
    OpCase(
        "InstanceNorm",
        [
            Sample("plain", (2, 3, 7), dtypes=FLOATS,
                   expect=lambda x, g, b: by_channel(x, g, b, 2)),
            Sample("one example", (1, 2, 4, 3)),
            Sample("empty batch", (0, 3, 4)),
        ],
        [Error("data needs at least 3 axes", (2, 3), (3,), (3,))],
    ),
    OpCase(
        "GroupNorm",
        [
            Sample("three groups", (2, 6, 5), num_groups=3, eps=1e-3, dtypes=FLOATS,
                   expect=lambda x, g, b: by_channel(x.reshape(2, 3, 10), g, b, 2)
                   .reshape(x.shape)),
            Sample("statistics", (2, 4, 3, 2), output_mean_var=True, dtypes=FLOATS),
        ],
        [Error("5 channels do not split into 2", (2, 5, 3), (2,), (2,), num_groups=2)],
    ),
    OpCase(
        "L2Normalization",
        [
            *(
                Sample(mode, (2, 3, 4, 5), mode=mode, dtypes=FLOATS,
                       expect=lambda x, axes=axes: unit_length(x, axes))
                for mode, axes in {"instance": (1, 2, 3), "channel": 1, "spatial": (2, 3)}.items()
            ),
            Sample("empty batch", (0, 3)),
        ],
        [Error("data needs at least 3 axes", (2, 3), mode="spatial")],
    ),
    OpCase(
        "LRN",
        [
            Sample("plain", (2, 5, 3, 2), nsize=3, alpha=1,
                   expect=local_response_norm, dtypes=FLOATS),
            Sample("wider than the channels", (1, 2, 3, 2), nsize=7, alpha=1),
            Sample("empty batch", (0, 5, 3, 2), nsize=3),
        ],
    ),
    OpCase(
        "_contrib_BatchNormWithReLU",
        [Sample("training", (4, 3, 5), fix_gamma=False,
                expect=lambda x, g, b, *_: by_channel(x, g, b, (0, 2)).clip(0))],
    ),
    OpCase(
        "_contrib_SyncBatchNorm",
        [
            Sample("training", (4, 3, 5), key="a", fix_gamma=False, output_mean_var=True,
                   expect=lambda x, g, b, *_: (
                       by_channel(x, g, b, (0, 2)), x.mean((0, 2)), x.var((0, 2)))),
            Sample("frozen, for two devices", (4, 3, 5), key="a", ndev=2, use_global_stats=True),
        ],
    ),
]  # fmt: skip
