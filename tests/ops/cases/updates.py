"""The suite `algebra` of the conformance cases has MXNet's results for these."""

import numpy as np

from .kit import Draw, Error, OpCase, Sample, positive

SHAPE = (2, 3)
W, P, ONE = Draw(SHAPE), positive(*SHAPE), positive(1)
SMALL = Draw(SHAPE, -0.1, 0.1)
RATE = {"lr": 0.1, "wd": 0.01}
LISTS = {"lrs": (0.1, 0.2), "wds": (0.01, 0.0), "num_weights": 2}
LAMB = {"learning_rates": (0.1, 0.2), "wds": (0, 0.1), "step_count": (1, 3), "num_tensors": 2}


def case(name, *inputs, errors=(), **attrs):
    dtypes = ("float16",) if "mp_" in name else ("float32",)
    sample = Sample("plain", *inputs, wrt=(), why="MXNet has none", dtypes=dtypes, **attrs)
    return OpCase(name, [sample], list(errors))


def twice(*inputs):
    """For two weights of unequal shapes."""
    return [*inputs, *(Draw((4,), draw.low, draw.high) for draw in inputs)]


CASES = [
    case("mp_sgd_update", W, W, W, **RATE, expect=lambda w, g, m: m - 0.1 * (g + 0.01 * m)),
    case("mp_sgd_mom_update", W, W, W, W, momentum=0.9, **RATE),
    case("nag_mom_update", W, W, W, momentum=0.9, **RATE),
    case("mp_nag_mom_update", W, W, W, W, momentum=0.9, **RATE),
    case("signsgd_update", W, W, lr=0.1, expect=lambda w, g: w - 0.1 * np.sign(g)),
    case("signum_update", W, W, W, momentum=0.9, wd_lh=0.1, **RATE),
    case("ftml_update", W, W, P, P, W, t=2, **RATE),
    case("ftrl_update", W, W, W, P, **RATE),
    case("_sparse_adagrad_update", W, W, P, **RATE),
    case("rmsprop_update", W, W, P, clip_weights=1, **RATE),
    case("rmspropalex_update", W, W, P, SMALL, W, **RATE),
    case(
        "_contrib_group_adagrad_update",
        *(W, W, positive(2, 1)),
        lr=0.1,
        expect=lambda w, g, h: w - 0.1 * g / np.sqrt(h + (g * g).mean(1, keepdims=True) + 1e-5),
        errors=[Error("not a number for each row", SHAPE, SHAPE, SHAPE, lr=0.1)],
    ),
    case("_adamw_update", W, W, W, P, ONE, eta=0.5, **RATE),
    case("_mp_adamw_update", W, W, W, P, W, ONE, eta=0.5, **RATE),
    case("_lamb_update", W, W, W, P, t=2, **RATE),
    case("_mp_lamb_update", W, W, W, P, W, t=2, **RATE),
    case("lamb_update_phase1", W, W, W, P, t=2, wd=0.1),
    case("mp_lamb_update_phase1", W, W, W, P, W, t=2, wd=0.1),
    case("lamb_update_phase2", W, W, ONE, ONE, lr=1, expect=lambda w, g, a, b: w - a / b * g),
    case("mp_lamb_update_phase2", W, W, ONE, ONE, W, lr=0.1, upper_bound=0.3),
    case(
        "multi_sgd_update",
        *twice(W, W),
        **LISTS,
        expect=lambda w, g, v, h: (w - 0.1 * (g + 0.01 * w), v - 0.2 * h),
        errors=[
            Error("lrs has shape", SHAPE, SHAPE, lrs=(1, 2), wds=(0,)),
            Error("grad_0 must have shape", SHAPE, (3,), lrs=1, wds=0),
        ],
    ),
    case("multi_sgd_mom_update", *twice(W, W, W), momentum=0.9, **LISTS),
    case("multi_mp_sgd_update", *twice(W, W, W), **LISTS),
    case("multi_mp_sgd_mom_update", *twice(W, W, W, W), momentum=0.9, **LISTS),
    case("preloaded_multi_sgd_update", *twice(W, W), (2,), (2,), num_weights=2),
    case("preloaded_multi_sgd_mom_update", W, W, W, ONE, ONE, momentum=0.9),
    case("preloaded_multi_mp_sgd_update", W, W, W, ONE, ONE),
    case("preloaded_multi_mp_sgd_mom_update", W, W, W, W, ONE, ONE, momentum=0.9),
    case("_multi_adamw_update", *twice(W, W, W, P), ONE, etas=(1, 0.5), **LISTS),
    case("_multi_mp_adamw_update", *twice(W, W, W, P, W), ONE, etas=(1, 0.5), **LISTS),
    case("_multi_lamb_update", *twice(W, W, W, P), **LAMB),
    case("_multi_mp_lamb_update", *twice(W, W, W, P, W), **LAMB),
    case(
        "multi_sum_sq",
        *twice(W),
        num_arrays=2,
        expect=lambda *arrays: np.array([(x * x).sum() for x in arrays]),
        errors=[Error("num_arrays is 2", SHAPE, num_arrays=2)],
    ),
    case(
        "multi_lars",
        *(P, P, P, P),
        eta=0.1,
        eps=0,
        expect=lambda lr, w, g, wd: 0.1 * lr / (np.sqrt(g / w) + wd),
    ),
    case("all_finite", W, expect=lambda x: np.ones(1)),
    case("multi_all_finite", W, [1, np.inf], num_arrays=2, expect=lambda *x: np.zeros(1)),
]
