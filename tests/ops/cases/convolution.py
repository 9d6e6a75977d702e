from .kit import FLOATS, Draw, Error, OpCase, Sample

# Unequal sides catch swapped axes.
CASES = [
    OpCase(
        "Convolution",
        [
            Sample("padded", (2, 4, 7, 5), kernel=(3, 2), pad=(1, 0), num_filter=6, dtypes=FLOATS),
            Sample("1-D", (2, 3, 9), kernel=(3,), stride=(2,), dilate=(2,), num_filter=2),
            Sample("3-D", (1, 2, 4, 5, 3), kernel=(2, 3, 2), stride=(1, 2, 1), num_filter=3),
            Sample(
                "stride equals kernel", (1, 3, 8, 6), kernel=(2, 2), stride=(2, 2), num_filter=1
            ),
            Sample(
                "grouped, channel-last",
                (2, 6, 5, 4),
                kernel=(3, 2),
                pad=(2, 1),
                num_filter=6,
                num_group=2,
                layout="NHWC",
                dtypes=FLOATS,
            ),
            Sample("depthwise", (2, 4, 7, 5), kernel=(3, 3), num_filter=4, num_group=4),
            Sample(
                "a place at a time",
                (2, 2, 4, 3),
                kernel=(2, 2),
                num_filter=3,
                workspace=0,
                cudnn_off=True,
                dtypes=FLOATS,
            ),
            Sample("tuned", (2, 4, 6, 5), kernel=(3, 3), num_filter=4, cudnn_tune="fastest"),
            Sample("empty batch", (0, 4, 7, 5), kernel=(3, 3), num_filter=2),
        ],
        [
            Error(
                "5 input channels do not split",
                (1, 5, 7, 7),
                (2, 2, 3, 3),
                (2,),
                kernel=(3, 3),
                num_filter=2,
                num_group=2,
            ),
            Error(
                r"weight has shape \(2, 4, 3, 3\), but must have \(2, 3, 3, 3\)",
                (1, 3, 7, 7),
                (2, 4, 3, 3),
                (2,),
                kernel=(3, 3),
                num_filter=2,
            ),
            Error(
                "larger than the input",
                (1, 1, 2, 7),
                (1, 1, 3, 3),
                (1,),
                kernel=(3, 3),
                num_filter=1,
            ),
            Error(
                "stride .* at least 1",
                (1, 1, 4),
                (1, 1, 3),
                (1,),
                kernel=(3,),
                stride=(0,),
                num_filter=1,
            ),
            Error(
                "num_group must be int",
                (1, 1, 4),
                (1, 1, 3),
                (1,),
                kernel=(3,),
                num_group=0,
                num_filter=1,
            ),
            Error(
                "did you mean 'stride'",
                (1, 1, 4),
                (1, 1, 3),
                (1,),
                kernel=(3,),
                strides=(1,),
                num_filter=1,
            ),
            Error(
                "only the batch", (1, 1, 0), (1, 1, 1), (1,), kernel=(1,), pad=(1,), num_filter=1
            ),
        ],
    ),
    OpCase(
        "Deconvolution",
        [
            Sample(
                "strided",
                (2, 3, 4, 3),
                kernel=(3, 2),
                stride=(2, 3),
                adj=(1, 2),
                pad=(1, 0),
                num_filter=2,
                no_bias=False,
                dtypes=FLOATS,
            ),
            Sample(
                "dilated 3-D", (1, 2, 3, 2, 3), kernel=(2, 2, 2), dilate=(2, 1, 3), num_filter=2
            ),
            Sample(
                "target shape",
                (1, 4, 3, 2),
                kernel=(4, 3),
                stride=(2, 2),
                target_shape=(7, 5),
                num_filter=4,
                num_group=2,
                layout="NHWC",
            ),
            Sample("empty batch", (0, 2, 3, 3), kernel=(2, 2), num_filter=2),
        ],
        [
            Error(
                "must be less than stride",
                (1, 1, 3),
                (1, 1, 2),
                kernel=(2,),
                adj=(1,),
                num_filter=1,
            ),
        ],
    ),
    OpCase(
        "Pooling",
        [
            Sample("max", (2, 3, 7, 6), kernel=(3, 2), stride=(2, 1), pad=(1, 0)),
            Sample(
                "max of ties", Draw((2, 2, 5, 5), 0, 2, whole=True), kernel=(3, 3), dtypes=FLOATS
            ),
            Sample(
                "avg, full",
                (2, 6, 7, 3),
                kernel=(3, 3),
                stride=(2, 2),
                pad=(1, 1),
                pool_type="avg",
                pooling_convention="full",
                layout="NHWC",
                dtypes=FLOATS,
            ),
            Sample(
                "avg inside",
                (1, 2, 4, 5, 3),
                kernel=(3, 3, 2),
                pad=(1, 1, 0),
                pool_type="avg",
                count_include_pad=False,
            ),
            Sample(
                "sum, same",
                (2, 2, 7),
                kernel=(3,),
                stride=(2,),
                pool_type="sum",
                pooling_convention="same",
            ),
            Sample("lp", (1, 2, 5, 4), kernel=(2, 2), pool_type="lp", p_value=2),
            Sample(
                "global max",
                (2, 3, 4, 5),
                global_pool=True,
                expect=lambda x: x.max((2, 3), keepdims=True),
            ),
            Sample(
                "global avg",
                (2, 3, 4, 5),
                global_pool=True,
                pool_type="avg",
                expect=lambda x: x.mean((2, 3), keepdims=True),
            ),
        ],
        [Error("did you mean 'max'", (1, 1, 4, 4), kernel=(2, 2), pool_type="maxx")],
    ),
]
