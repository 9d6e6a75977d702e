"""Linear algebra, optimizers' operators, densities, and small operators that few networks use."""

from __future__ import annotations

import numpy as np

from harness.case import Suite
from harness.operators import MAIN_MODES, as_list, check, check_formula, operator
from harness.trial import Trial

suite = Suite("algebra", floor=0.5)
BOTH = [False, True]


def dominant(t: Trial, batch: tuple[int, ...], size: int) -> np.ndarray:
    """Well-conditioned matrices, whose eigenvalues lie apart."""
    return t.normal((*batch, size, size), "float64", 0.2) + np.diag(2.0 + np.arange(size))


@suite.case(op=["potrf", "syevd"], batch=[0, 2], mode=MAIN_MODES)
def symmetric(t: Trial, op: str, batch: int, mode: str) -> None:
    a = dominant(t, t.integers(batch, 2, 3), t.integer(2, 5))
    check(t, f"linalg.{op}", [a + a.swapaxes(-1, -2)], None, mode)


@suite.case(op=["potri", "inverse", "det", "slogdet", "sumlogdiag"], batch=[0, 1])
def square(t: Trial, op: str, batch: int) -> None:
    check(t, f"linalg.{op}", [dominant(t, t.integers(batch, 2, 3), t.integer(2, 5))])


@suite.case(op=["potrf", "potri"])
def upper_factor(t: Trial, op: str) -> None:
    check(t, f"linalg.{op}", [dominant(t, (2,), 4)], {"lower": False})


@suite.case(op=["trmm", "trsm"], transpose=BOTH, rightside=BOTH, lower=BOTH)
def triangular(t: Trial, op: str, **flags: bool) -> None:
    b = t.normal((2, 3, 4) if flags["rightside"] else (2, 4, 3), "float64")
    check(t, f"linalg.{op}", [dominant(t, (2,), 4), b], {"alpha": 1.5, **flags})


@suite.case(op=["gelqf", "syrk"], mode=MAIN_MODES)
def wide(t: Trial, op: str, mode: str) -> None:
    attrs = {"transpose": t.flag(), "alpha": 0.5} if op == "syrk" else None
    check(t, f"linalg.{op}", [t.normal((2, 3, 5), "float64")], attrs, mode)


@suite.case(op=["extractdiag", "makediag", "extracttrian", "maketrian"], offset=[-1, 0, 2])
def parts(t: Trial, op: str, offset: int) -> None:
    attrs = {"offset": offset, **({"lower": False} if op.endswith("trian") else {})}
    check(t, f"linalg.{op}", [t.normal((2, 6) if "make" in op else (2, 5, 5))], attrs)


# For each input a letter: w a weight or gradient, n any numbers, p positive ones, s small ones,
# and 1 one positive number.
STEPS = {
    "mp_sgd_update": ("wwn", {"lr": 0.1}),
    "mp_sgd_mom_update": ("wwnn", {"lr": 0.1, "momentum": 0.9}),
    "nag_mom_update": ("wwn", {"lr": 0.1, "momentum": 0.9}),
    "mp_nag_mom_update": ("wwnn", {"lr": 0.1, "momentum": 0.9}),
    "signsgd_update": ("ww", {"lr": 0.1}),
    "signum_update": ("wwn", {"lr": 0.1, "momentum": 0.9, "wd_lh": 0.2}),
    "ftml_update": ("wwppn", {"lr": 0.1, "t": 3, "beta2": 0.9}),
    "ftrl_update": ("wwnp", {"lr": 0.1, "lamda1": 0.5}),
    "rmsprop_update": ("wwp", {"lr": 0.1, "clip_weights": 1}),
    "rmspropalex_update": ("wwpsn", {"lr": 0.1}),
    "lamb_update_phase1": ("wwnp", {"t": 3, "beta2": 0.9}),
    "mp_lamb_update_phase1": ("wwnpn", {"t": 3, "bias_correction": False}),
    "contrib.adamw_update": ("wwnp1", {"lr": 0.1, "eta": 0.5}),
    "contrib.mp_adamw_update": ("wwnpn1", {"lr": 0.1, "eta": 0.5}),
}


def step_inputs(t: Trial, op: str, letters: str) -> list:
    shape = t.shape(2)
    draws = {
        "w": lambda: t.normal(shape, "float16" if "mp_" in op else "float32"),
        "n": lambda: t.normal(shape),
        "p": lambda: t.uniform(shape, 0.5, 2),
        "s": lambda: t.uniform(shape, -0.1, 0.1),
        "1": lambda: t.uniform((1,), 0.5, 2),
    }
    return [t.nd(draws[letter]()) for letter in letters]


@suite.case(op=list(STEPS))
def step(t: Trial, op: str) -> None:
    letters, attrs = STEPS[op]
    arrays = step_inputs(t, op, letters)
    attrs = {**attrs, "wd": 0.1, "clip_grad" if op == "ftml_update" else "clip_gradient": 0.7}
    if "adamw" not in op:
        attrs["rescale_grad"] = 0.8
    out = None if "phase1" in op else arrays[0]
    t.expect("output", operator(op, out=out, **attrs)(t.mx.nd, *arrays))
    t.expect_each("state", arrays[2:])


@suite.case(bounds=[(-1, -1), (3, -1), (-1, 0.25)])
def lamb_move(t: Trial, bounds: tuple[float, float]) -> None:
    arrays = step_inputs(t, "", "ww11")
    t.expect("output", t.mx.nd.lamb_update_phase2(*arrays, 0.1, *bounds))


@suite.case(source=["", "preloaded_"], precision=["", "mp_"], momentum=["", "mom_"])
def multi_sgd(t: Trial, source: str, precision: str, momentum: str) -> None:
    op = f"{source}multi_{precision}sgd_{momentum}update"
    groups = [step_inputs(t, op, "ww" + "n" * (bool(precision) + bool(momentum))) for _ in "ab"]
    lists = {"lrs": [0.1, 0.2], "wds": [0.3, 0.0]}
    arrays = [*groups[0], *groups[1]]
    attrs = {"num_weights": 2, "rescale_grad": 0.5, **({"momentum": 0.9} if momentum else {})}
    if source:
        arrays += [t.nd(np.array(lists.pop(name), "float32")) for name in ("lrs", "wds")]
    operator(op, out=[group[0] for group in groups], **attrs, **lists)(t.mx.nd, *arrays)
    t.expect_each("array", arrays)


@suite.case(rule=["adamw", "lamb"], precision=["", "mp_"])
def multi_adam(t: Trial, rule: str, precision: str) -> None:
    op = f"multi_{precision}{rule}_update"
    lists = list(zip(*(step_inputs(t, op, "wwnp") for _ in "ab")))
    if precision:
        lists.append([weight.astype("float32") for weight in lists[0]])
    own = {"etas": [1, 0.5]} if rule == "adamw" else {"step_count": [1, 4], "upper_bound": 2}
    attrs = {"rescale_grad": 0.5, "lrs": [0.1, 0.2], "wds": [0.3, 0.0], "beta2": 0.9, **own}
    getattr(t.mx.nd.contrib, op)(*lists, out=list(lists[0]), **attrs)
    t.expect_each("array", [array for arrays in lists for array in arrays])


@suite.case()
def lars_rates(t: Trial) -> None:
    weights = [t.nd(t.normal(t.shape(2))), t.nd(np.zeros(3, "float32"))]
    sums = t.mx.nd.multi_sum_sq(*weights, num_arrays=2)
    lrs, grads, wds = (t.nd(t.uniform((2,), 0.5, 2)) for _ in range(3))
    t.expect("sums", sums)
    t.expect("rates", t.mx.nd.multi_lars(lrs, sums, grads, wds, eta=0.5, eps=0.1, rescale_grad=2))


OPTIMIZERS = {
    "lars": ("lars", {"eta": 0.5, "wd": 0.1, "clip_gradient": 0.4}),
    "lars momentum": ("lars", {"eta": 0.5, "wd": 0.1, "momentum": 0.9}),
    "dcasgd": ("dcasgd", {"lamda": 0.5, "wd": 0.1, "clip_gradient": 0.4}),
    "groupadagrad": ("groupadagrad", {"clip_gradient": 0.4}),
    "test": ("test", {}),
    **{
        f"lbsgd {way}": (
            "lbsgd",
            {"momentum": 0.9, "batch_scale": 2, "updates_per_epoch": 1, "warmup_strategy": way},
        )
        for way in ("linear", "sqrt", "lars")
    },
}


@suite.case(kind=list(OPTIMIZERS), name=["fc_weight", "bn_gamma"])
def optimizer(t: Trial, kind: str, name: str) -> None:
    rule, options = OPTIMIZERS[kind]
    made = t.mx.optimizer.create(rule, rescale_grad=0.5, param_idx2name={0: name}, **options)
    updater, weight = t.mx.optimizer.get_updater(made), t.nd(t.normal((3, 4)))
    for count in range(6):
        made.set_learning_rate(0.3 / (1 + count // 2))
        updater(0, t.nd(t.normal((3, 4))), weight)
    t.expect("weight", weight)


DENSITIES = {
    "uniform": [(-1, 0), (3, 4)],
    "normal": [(-1, 1), (0.5, 2)],
    "gamma": [(0.5, 2), (0.5, 2)],
    "exponential": [(0.5, 2)],
    "poisson": [(0.5, 2)],
    "negative_binomial": [(1, 4), (0.2, 0.8)],
    "generalized_negative_binomial": [(0.5, 2), (0.5, 2)],
}


@suite.case(name=list(DENSITIES), is_log=BOTH)
def density(t: Trial, name: str, is_log: bool) -> None:
    parameters = [t.uniform((2, 3), *span) for span in DENSITIES[name]]
    check(t, f"random_pdf_{name}", [t.whole((2, 3, 4), 1, 3), *parameters], {"is_log": is_log})


@suite.case(shape=[(3,), (2, 3), (2, 4, 3)])
def dirichlet(t: Trial, shape: tuple[int, ...]) -> None:
    alpha = t.uniform((*shape[:-1][:1], 3), 0.5, 2)
    check(t, "random_pdf_dirichlet", [t.probabilities(shape), alpha], {"is_log": True})


PROJECTIONS = {
    "selfatt_qk": [(5, 3, 24)],
    "selfatt_valatt": [(5, 3, 24), (6, 5, 5)],
    "encdec_qk": [(2, 3, 8), (5, 3, 16)],
    "encdec_valatt": [(5, 3, 16), (6, 2, 5)],
}


@suite.case(op=list(PROJECTIONS))
def attention(t: Trial, op: str) -> None:
    inputs = [t.normal(shape) for shape in PROJECTIONS[op]]
    check(t, f"contrib.interleaved_matmul_{op}", inputs, {"heads": 2})


POINTWISE = {
    "div_sqrt_dim": {},
    "round_ste": {},
    "sign_ste": {},
    "gradientmultiplier": {"scalar": -0.5},
    "quadratic": {"a": 2, "b": -1, "c": 0.5},
}


@suite.case(op=list(POINTWISE), mode=MAIN_MODES)
def pointwise(t: Trial, op: str, mode: str) -> None:
    check(t, f"contrib.{op}", [t.off_grid((3, 4))], POINTWISE[op], mode)


@suite.case(is_multiply=BOTH, kernel_size=[1, 3], stride=[1, 2])
def correlation(t: Trial, is_multiply: bool, kernel_size: int, stride: int) -> None:
    attrs = {"is_multiply": is_multiply, "kernel_size": kernel_size, "max_displacement": stride + 1}
    attrs |= {"stride1": stride, "stride2": stride, "pad_size": t.integer(1, 3)}
    check(t, "Correlation", [t.normal((2, 3, 8, 7)) for _ in range(2)], attrs)


@suite.case(ndim=[2], repeat=3)  # MXNet fails on this for other numbers of axes
def patches(t: Trial, ndim: int) -> None:
    sizes = t.integers(ndim, 5, 6)
    spans = {"kernel": (2, 3), "stride": (1, 2), "dilate": (1, 2), "pad": (0, 1)}
    attrs = {name: t.integers(ndim, *span) for name, span in spans.items()}

    def there_and_back(F, x):
        columns = F.im2col(x, **attrs)
        return [columns, F.col2im(columns * columns, output_size=sizes, **attrs)]

    check_formula(t, there_and_back, [t.normal((2, 2, *sizes))])


@suite.case(dtype=["float32", "int32"])
def positions(t: Trial, dtype: str) -> None:
    coordinates = t.mx.nd.unravel_index(t.nd(t.whole((7,), 0, 59, dtype)), shape=(-1, 4, 5))
    t.expect("coordinates", coordinates)
    t.expect("places", t.mx.nd.ravel_multi_index(coordinates, shape=(3, 6, 7)))
    t.expect("own", t.mx.nd.contrib.index_array(coordinates, axes=(-1, 0)))


@suite.case(bins=["range", "edges", "span"])
def histogram(t: Trial, bins: str) -> None:
    edges = t.nd(np.array([-2, -1, 0.5, 2.5], "float32"))
    given = {"range": (4, (-2, 2)), "edges": (edges,), "span": (5,)}[bins]
    t.expect_each("result", as_list(t.mx.nd.histogram(t.nd(t.whole((5, 6), -3, 3)), *given)))


@suite.case(mode=MAIN_MODES)
def index_copy(t: Trial, mode: str) -> None:
    inputs = [t.normal((5, 3)), np.array(t.permutation(5)[:2], "int64"), t.normal((2, 3))]
    check(t, "contrib.index_copy", inputs, None, mode, wrt=[0, 2])


@suite.case()
def forward_only(t: Trial) -> None:
    nd, a, b = t.mx.nd, t.nd(t.normal((2, 3))), t.nd(t.normal((4, 3)))
    t.expect("khatri_rao", nd.khatri_rao(a, b))
    t.expect("fill", nd.fill_element_0index(a, t.nd(t.normal((2,))), t.nd(t.whole((2,), 0, 2))))
    t.expect("allclose", nd.contrib.allclose(a, a + 1e-3, atol=1e-2))
    t.expect("all_finite", nd.multi_all_finite(a, b / 0, num_arrays=2))


@suite.case(sampling_ratio=[-1, 2], repeat=2)
def rotated_regions(t: Trial, sampling_ratio: int) -> None:
    rois = [t.whole((5, 1), 0, 1), t.uniform((5, 4), 1, 18), t.uniform((5, 1), -180, 180)]
    attrs = {"pooled_size": (2, 3), "spatial_scale": 0.5, "sampling_ratio": sampling_ratio}
    check(t, "contrib.RROIAlign", [t.normal((2, 3, 8, 9)), np.hstack(rois)], attrs, wrt=[])
