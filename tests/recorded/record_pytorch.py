"""Record, with PyTorch in float64, the convolutions that MXNet cannot give an answer for."""

from pathlib import Path

import numpy as np

PATH = Path(__file__).with_name("pytorch.npz")
# name: the operator, the shapes of data and weight, and the attributes
PROBLEMS = {
    "2-D": (
        "Convolution",
        (2, 4, 7, 6),
        (6, 2, 3, 2),
        {"stride": (2, 1), "pad": (1, 0), "num_group": 2},
    ),
    "1-D": ("Convolution", (3, 3, 11), (2, 3, 3), {"dilate": (2,)}),
    "3-D": (
        "Convolution",
        (1, 2, 5, 4, 6),
        (3, 2, 2, 3, 2),
        {"dilate": (2, 1, 3), "pad": (1, 1, 0)},
    ),
    "depthwise": ("Convolution", (2, 8, 9, 7), (8, 1, 3, 3), {"pad": (1, 1), "num_group": 8}),
    "multiplier": ("Convolution", (2, 3, 6, 5), (6, 1, 3, 3), {"stride": (2, 2), "num_group": 3}),
    "transposed": ("Deconvolution", (2, 4, 3, 4), (4, 3, 3, 2), {"stride": (2, 3), "adj": (1, 2)}),
    "transposed, dilated 3-D": (
        "Deconvolution",
        (2, 4, 3, 2, 3),
        (4, 2, 2, 3, 2),
        {
            "dilate": (2, 3, 2),
            "stride": (2, 1, 3),
            "pad": (1, 2, 0),
            "adj": (1, 0, 2),
            "num_group": 2,
        },
    ),
}


def values(shape, salt):
    """Sixteenths, which every float type holds exactly."""
    return np.random.default_rng([salt, *shape]).integers(-16, 17, shape) / 16


def filters(name):
    op, _, weight, attrs = PROBLEMS[name]
    return weight[0] if op == "Convolution" else weight[1] * attrs.get("num_group", 1)


def record(name):
    """y; the gradients of sum(y * y * dy); and the gradients of their sum of squares."""
    import torch

    op, data, weight, attrs = PROBLEMS[name]
    shapes = data, weight, (filters(name),)
    inputs = [
        torch.tensor(values(shape, at), requires_grad=True) for at, shape in enumerate(shapes)
    ]
    spelt = {"pad": "padding", "dilate": "dilation", "num_group": "groups", "adj": "output_padding"}
    kind = "conv" if op == "Convolution" else "conv_transpose"
    function = getattr(torch.nn.functional, f"{kind}{len(data) - 2}d")
    y = function(*inputs, **{spelt.get(key, key): value for key, value in attrs.items()})
    loss = (y * y * torch.tensor(values(y.shape, 3))).sum()
    first = torch.autograd.grad(loss, inputs, create_graph=True)
    second = torch.autograd.grad(sum((grad * grad).sum() for grad in first), inputs)
    return {f"{name}/{at}": t.detach().numpy() for at, t in enumerate((y, *first, *second))}


if __name__ == "__main__":
    np.savez_compressed(PATH, **{k: v for name in PROBLEMS for k, v in record(name).items()})
