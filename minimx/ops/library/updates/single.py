"""MXNet's operators that take an optimizer's step for one weight.

Each gives the new weight, and updates its states in place. One that starts with `mp_` takes the
step on `weight32`, a copy in float32 of a weight that has 16 bits, and has its states in float32.
"""

import inspect
import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

from ....base.attributes import Shape
from ....base.dtypes import DType, check_float, widened
from ....base.errors import check
from ....ir import REQUIRED, Value, write_back
from ...core.registry import Composite, Scalar, operator
from ...primitives.pointwise import not_equal, where
from ...primitives.views import as_value
from . import formulas
from .formulas import Step

_RENAMED = {"rescale_grad": "rescale", "clip_gradient": "clip", "clip_grad": "clip"}


class Update(Composite):
    """The inputs and parameters that these operators share.

    weight: The weights, which change only with `out=weight`. The result has their shape.
    weight32: The weights in float32, updated in place.
    mean: The moving mean of the gradient, updated in place.
    var: The moving mean of its square, updated in place.
    beta1: The share of the gradient's moving mean that each step keeps.
    beta2: The share of its square's moving mean that each step keeps.
    gamma1: The share of the moving means that each step keeps.
    epsilon: Added to a divisor, against division by zero.
    t: The number of this step, from 1.
    eta: The schedule's factor for the whole step, with its weight decay.
    bias_correction: Whether to make up for the moving means' start from zero.
    lower_bound: The least that the weight's norm is taken to be; none if negative.
    upper_bound: The most that the weight's norm is taken to be; none if negative.
    clip_weights: The largest magnitude of a weight; none if negative.
    """

    step: ClassVar[Step]
    operands: ClassVar[tuple[str, ...]]  # the inputs that `step` takes

    def input_dtype(self, name: str, shared: DType) -> DType:
        is_wide = "weight32" in (self.input_names() or ()) and name not in ("weight", "grad")
        return widened(shared) if is_wide else shared

    def input_shapes(self, data: Shape) -> dict[str, Shape]:
        names = self.input_names() or ()
        return {name: (1,) if name in ("rescale_grad", "r1", "r2") else data for name in names}

    def _numbers(self) -> SimpleNamespace:
        """The parameters, as the formulas name them."""
        given: dict[str, Any] = {"wd_lh": 0, "correction": 1, "bias_correction": True}
        given |= self.parameters()
        hyper = SimpleNamespace(**{_RENAMED.get(n, n): as_value(x) for n, x in given.items()})
        if "t" in given:
            hyper.weight1, hyper.weight2 = (
                1 - beta**hyper.t if given["bias_correction"] else 1
                for beta in (hyper.beta1, hyper.beta2)
            )
        return hyper

    def update(self, inputs: Sequence[Value]) -> Value:
        named, hyper = dict(zip(self.input_names() or (), inputs)), self._numbers()
        weight = named["weight"]
        check_float(weight.dtype)
        wide = {name: x.astype(widened(weight.dtype)) for name, x in named.items()}
        wide["weight"] = wide.get("weight32", wide["weight"])
        if "rescale_grad" in named:
            hyper.rescale = wide["rescale_grad"].reshape(())
        results = type(self).step(hyper, *(wide[name] for name in self.operands))
        new = dict(zip(("weight", *self.operands[2:]), results))
        if "rescale_grad" in named:  # after an overflow, a loss scale makes it 0 or not finite
            is_usable = not_equal(hyper.rescale, 0) & (abs(hyper.rescale) < math.inf)
            new = {name: where(is_usable, x, wide[name]) for name, x in new.items()}
        new["weight32"] = new["weight"]
        for name in self.states:
            write_back(named[name], new[name].astype(named[name].dtype))
        return new["weight"].reshape(weight.shape).astype(self.output_dtypes(weight.dtype)[0])


def _register(
    name: str, step: Step, inputs: str, doc: str, parameters: dict[str, Any], **traits: Any
) -> None:
    """`inputs` are those after the weight. A star marks each that is updated in place."""
    names = ("weight", *inputs.replace("*", "").split())

    def lower(self: Update, *values: Value) -> Value:
        return self.update(values)

    # The inputs of an operator are those in its signature.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    vars(lower)["__signature__"] = inspect.Signature([inspect.Parameter(x, kind) for x in names])
    hints = {n: bool if isinstance(x, bool) else Scalar for n, x in parameters.items()}
    members = {
        "__doc__": doc,
        "__module__": __name__,
        "__annotations__": hints,
        "lower": lower,
        "step": step,
        "operands": tuple(n for n in names if n not in ("weight32", "rescale_grad")),
        "states": tuple(word[1:] for word in inputs.split() if word.startswith("*")),
        "any_dtype": ("rescale_grad",),
        "same_shape": len(set(names) & {"rescale_grad", "r1", "history"}) == 0,
    }
    operator(name)(type(name, (Update,), members | parameters | traits))


def _register_both(
    name: str, step: Step, inputs: str, doc: str, parameters: dict[str, Any]
) -> None:
    """Also register the form with `weight32`."""
    _register(name, step, inputs, doc, parameters)
    mixed = f"_mp{name}" if name.startswith("_") else f"mp_{name}"
    states, scale, _ = inputs.partition(" rescale_grad")
    doc = f"`{name}`, on a copy of the weight in float32.\n" + doc.partition("\n")[2]
    _register(mixed, step, f"{states} *weight32{scale}", doc, parameters)


_RATE = {"lr": REQUIRED}
_GRADIENT = {"rescale_grad": 1.0, "clip_gradient": -1.0}
_DECAY = {"wd": 0.0} | _GRADIENT
_MOMENTUM = _RATE | {"momentum": 0.0} | _DECAY
_LAZY = {"lazy_update": True}
_BETAS = {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
_BOUNDS = {"lower_bound": -1.0, "upper_bound": -1.0}
_LAMB = _BETAS | {"epsilon": 1e-6, "t": REQUIRED, "bias_correction": True, "wd": REQUIRED}

_register_both(
    "sgd_update",
    formulas.sgd_step,
    "grad",
    """The weight after a step of plain gradient descent.

        g = clip(rescale_grad * grad)
        result = weight - lr * (g + wd * weight)

    Here `clip` applies `clip_gradient`.
    """,
    _RATE | _DECAY | _LAZY,
)
_register_both(
    "sgd_mom_update",
    formulas.sgd_step,
    "grad *mom",
    """The weight after a step of gradient descent with momentum.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - lr * (g + wd * weight)
        result = weight + mom

    Here `clip` applies `clip_gradient`.
    """,
    _MOMENTUM | _LAZY,
)
_register_both(
    "nag_mom_update",
    formulas.nag_step,
    "grad *mom",
    """The weight after a step of gradient descent with Nesterov's momentum.

        g = clip(rescale_grad * grad)
        result = weight + momentum ** 2 * mom - (1 + momentum) * lr * (g + wd * weight)
        mom = momentum * mom - lr * (g + wd * result)

    Here `clip` applies `clip_gradient`.
    """,
    _MOMENTUM,
)
_register(
    "signsgd_update",
    formulas.signum_step,
    "grad",
    """The weight after a step against the sign of the gradient.

        result = (1 - lr * wd) * weight - lr * sign(rescale_grad * grad)

    Only the sign counts, so `clip_gradient` changes nothing.
    """,
    _RATE | _DECAY,
)
_register(
    "signum_update",
    formulas.signum_step,
    "grad *mom",
    """The weight after a step by the sign of the momentum.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - (1 - momentum) * (g + wd * weight)
        result = (1 - lr * wd_lh) * weight + lr * sign(mom)

    wd_lh: A weight decay that bypasses the momentum.
    """,
    _MOMENTUM | {"wd_lh": 0.0},
)
_register(
    "adam_update",
    formulas.adam_step,
    "grad *mean *var",
    """The weight after a step of Adam, without its correction for the start.

        g = clip(rescale_grad * grad + wd * weight)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g * g
        result = weight - lr * mean / (sqrt(var) + epsilon)

    Here `clip` applies `clip_gradient`.
    """,
    _RATE | _BETAS | _DECAY | _LAZY,
)


def _adamw_step(hyper: Any, *values: Value) -> Sequence[Value]:
    """Here `eta` is the rate of the whole step, and `lr` scales only Adam's part."""
    hyper.lr, hyper.correction = hyper.eta, hyper.lr
    return formulas.adamw_step(hyper, *values)


_register_both(
    "_adamw_update",
    _adamw_step,
    "grad *mean *var rescale_grad",
    """The weight after a step of Adam, with the weight decay kept out of the moving means.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g * g
        result = weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)

    rescale_grad: A factor for the gradient. If it is 0 or not finite, nothing changes.
    """,
    _RATE | _BETAS | {"wd": 0.0, "eta": REQUIRED, "clip_gradient": -1.0},
)
_register(
    "ftml_update",
    formulas.ftml_step,
    "grad *d *v *z",
    """The weight after a step of FTML, which follows the moving leader.

        g = clip(rescale_grad * grad + wd * weight)
        v = beta2 * v + (1 - beta2) * g * g
        new_d = (1 - beta1 ** t) / lr * (sqrt(v / (1 - beta2 ** t)) + epsilon)
        z = beta1 * z + (1 - beta1) * g - (new_d - beta1 * d) * weight
        d = new_d
        result = -z / d

    d: The last step's divisor, updated in place.
    v: The moving mean of the squared gradient, updated in place.
    z: The moving mean of the gradient less its correction, updated in place.
    clip_grad: The largest magnitude of a gradient's elements; none if negative.
    """,
    _RATE | _BETAS | {"beta1": 0.6, "t": REQUIRED, "wd": 0.0, "rescale_grad": 1.0, "clip_grad": -1},
)
_register(
    "ftrl_update",
    formulas.ftrl_step,
    "grad *z *n",
    """The weight after a step of FTRL, which follows the regularized leader.

        g = clip(rescale_grad * grad)
        z = z + g - (sqrt(n + g * g) - sqrt(n)) * weight / lr
        n = n + g * g
        result = (sign(z) * lamda1 - z) / ((beta + sqrt(n)) / lr + wd), or 0 if |z| <= lamda1

    z: The sum of the gradients less their corrections, updated in place.
    n: The sum of the squared gradients, updated in place.
    lamda1: The strength of the L1 penalty.
    beta: Added to the root of `n`.
    """,
    _RATE | {"lamda1": 0.01, "beta": 1.0} | _DECAY,
)
_register(
    "rmsprop_update",
    formulas.rmsprop_step,
    "grad *n",
    """The weight after a step of RMSProp.

        g = clip(rescale_grad * grad + wd * weight)
        n = gamma1 * n + (1 - gamma1) * g * g
        result = weight - lr * g / sqrt(n + epsilon)

    n: The moving mean of the squared gradient, updated in place.
    """,
    _RATE | {"gamma1": 0.95, "epsilon": 1e-8} | _DECAY | {"clip_weights": -1.0},
)
_register(
    "rmspropalex_update",
    formulas.rmsprop_step,
    "grad *n *g *delta",
    """The weight after a step of centred RMSProp with momentum (Graves, 2013).

        u = clip(rescale_grad * grad + wd * weight)
        n = gamma1 * n + (1 - gamma1) * u * u
        g = gamma1 * g + (1 - gamma1) * u
        delta = gamma2 * delta - lr * u / sqrt(n - g * g + epsilon)
        result = weight + delta

    n: The moving mean of the squared gradient, updated in place.
    g: The moving mean of the gradient, updated in place.
    delta: The last step, updated in place.
    gamma2: The share of the last step that carries over.
    """,
    _RATE | {"gamma1": 0.95, "gamma2": 0.9, "epsilon": 1e-8} | _DECAY | {"clip_weights": -1.0},
)
_register(
    "_sparse_adagrad_update",
    formulas.adagrad_step,
    "grad *history",
    """The weight after a step of AdaGrad.

        g = clip(rescale_grad * grad)
        history = history + g * g
        result = weight - lr * (g / sqrt(history + epsilon) + wd * weight)

    history: The sum of the squared gradients, updated in place.
    """,
    _RATE | {"epsilon": 1e-7} | _DECAY,
)


def _group_adagrad_step(hyper: Any, weight: Value, grad: Value, history: Value) -> Sequence[Value]:
    fits = weight.ndim and history.shape[:1] == weight.shape[:1] == (history.size,)
    check(fits, f"history has shape {history.shape}, not a number for each row of {weight.shape}")
    column = history.reshape((history.size,) + (1,) * (weight.ndim - 1))
    weight, column = formulas.group_adagrad_step(hyper, weight, grad, column)
    return weight, column.reshape(history.shape)


_register(
    "_contrib_group_adagrad_update",
    _group_adagrad_step,
    "grad *history",
    """The weight after a step of AdaGrad that has one rate for each row.

        g = clip(rescale_grad * grad)
        history[row] = history[row] + mean(g[row] ** 2)
        result = weight - lr * g / sqrt(history + epsilon)

    history: For each row, the sum over all steps of its mean squared gradient, updated in place.
    """,
    _RATE | _GRADIENT | {"epsilon": 1e-5},
    input_shapes=lambda op, weight: {"grad": weight, "history": (*weight[:1], 1)},
    any_shape=("history",),
)
_register_both(
    "_lamb_update",
    formulas.lamb_step,
    "grad *mean *var",
    "The weight after a step of LAMB: both of its phases.",
    _RATE | _LAMB | _GRADIENT | _BOUNDS,
)
_register(
    "lamb_update_phase1",
    formulas.lamb_direction,
    "grad *mean *var",
    """The direction of a step of LAMB: Adam's, and the weight decay.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g * g
        m, v = mean / (1 - beta1 ** t), var / (1 - beta2 ** t)
        result = m / (sqrt(v) + epsilon) + wd * weight

    Here `clip` applies `clip_gradient`.
    """,
    _LAMB | _GRADIENT,
)
_register(
    "mp_lamb_update_phase1",
    formulas.lamb_direction,
    "grad *mean *var weight32",
    """`lamb_update_phase1` in float32.

    weight32: The weights in float32.
    """,
    _LAMB | _GRADIENT,
    output_dtypes=lambda op, shared: [widened(shared)],
)
_register_both(
    "lamb_update_phase2",
    lambda *arguments: [formulas.lamb_move(*arguments)],
    "g r1 r2",
    """The weight after a step of LAMB, whose length is in proportion to the weight's norm.

        result = weight - lr * (r1 / r2) * g, where the quotient is 1 if either norm is 0

    g: The direction, from the first phase.
    r1: The norm of the weight.
    r2: The norm of the direction.
    """,
    _RATE | _BOUNDS,
)
