from .kit import FLOATS, OpCase, Sample


def depthwise(title, shape, kernel, stride=1, pad=0, **attrs):
    """A sample with a filter for each channel. A number stands for a value on both axes."""
    channels = shape[-1 if attrs.get("layout", "").endswith("C") else 1]
    window = {"kernel": kernel, "stride": stride, "pad": pad}
    ndim = len(shape) - 2
    attrs |= {name: (n,) * ndim if isinstance(n, int) else n for name, n in window.items()}
    return Sample(f"depthwise {title}", shape, num_filter=channels, num_group=channels, **attrs)


# A row's length, or with the channels last their number, decides how wide the GPU's loads are.
# With `cudnn_off`, the tiled kernels take every type in both layouts.
CASES = [
    OpCase(
        "Convolution",
        [
            depthwise("3x3", (2, 5, 9, 8), 3, pad=1, cudnn_off=True, dtypes=FLOATS),
            depthwise("3x3, odd", (3, 3, 5, 7), 3, pad=1, dtypes=("float16", "float32")),
            depthwise("3x3, stride 2", (2, 3, 7, 12), 3, stride=2, pad=1),
            depthwise("3x3, a row unused", (2, 3, 10, 9), 3, stride=2),
            depthwise("5x5", (2, 2, 7, 6), 5, pad=2),
            depthwise("5x5, stride 2", (2, 3, 11, 6), 5, stride=2, pad=2),
            depthwise("3x3, NHWC", (2, 7, 5, 8), 3, pad=1, layout="NHWC", cudnn_off=True,
                      dtypes=FLOATS),
            depthwise("3x3, NHWC, stride 2", (3, 9, 6, 67), 3, stride=2, pad=1, layout="NHWC",
                      dtypes=("bfloat16", "float32")),
            depthwise("5x5, NHWC", (2, 3, 6, 6), 5, pad=2, layout="NHWC", dtypes=("float16",)),
            depthwise("5x5, NHWC, stride 2", (2, 8, 11, 4), 5, stride=2, pad=1, layout="NHWC",
                      dtypes=("float16",)),
            depthwise("many tiles", (5, 2, 37, 41), 3, pad=1),
            depthwise("uneven", (2, 3, 9, 7), (2, 4), stride=(3, 1), pad=(2, 1), dilate=(1, 2),
                      dtypes=FLOATS),
            depthwise("1-D", (3, 11, 5), 4, stride=2, pad=3, layout="NWC"),
            depthwise("3-D", (2, 2, 4, 5, 3), (2, 3, 2), stride=(1, 2, 1), pad=1),
            depthwise("without workspace", (2, 3, 4, 5), 3, pad=1, workspace=0, cudnn_off=True),
        ],
    ),
    OpCase(
        "Deconvolution",
        [
            depthwise("3x3", (2, 3, 5, 4), 3, stride=2, pad=1, adj=(1, 1)),
            depthwise("5x5, NHWC", (2, 3, 4, 6), 5, stride=2, pad=2, adj=(0, 1), layout="NHWC",
                      dtypes=("bfloat16",)),
            depthwise("upsampling", (2, 3, 3, 5), 4, stride=2, pad=1),
            depthwise("target shape", (1, 2, 4, 3), 3, stride=2, target_shape=(8, 6)),
        ],
    ),
]  # fmt: skip
