"""The built-in optimizers. `Optimizer` has their shared keywords and the formulas' notation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..base.faces import in_nd
from ..base.modes import mode_scope
from ..ir import Value
from ..lr_scheduler import DefaultRate
from ..ndarray import NDArray
from ..ops.library.updates import formulas
from ..ops.library.updates.formulas import blend, decayed, moments, scaled
from ..ops.primitives.pointwise import equal, identity, maximum, sqrt, where
from .formula import TracedOptimizer, with_numbers
from .optimizer import registry


class _WithMomentum(TracedOptimizer):
    momentum: float

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return weight.detach().zeros_like() if self.momentum else None

    def _numbers(self, count: int) -> dict[str, float]:
        return {"momentum": self.momentum}


@registry.register
class SGD(_WithMomentum):
    """Stochastic gradient descent, with optional momentum.

        m = momentum * m - lr * (g + wd * w)
        w += m

    See `Optimizer` for the notation.

    Args:
        momentum: The share of the last step that is kept. With 0 there is no state.
        lazy_update: Whether a `row_sparse` gradient updates only the rows that it has.
    """

    step = staticmethod(formulas.sgd_step)
    _master_first = False

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update = momentum, lazy_update


@registry.register
class ccSGD(SGD):
    """SGD under its old name."""


@registry.register
class DCASGD(_WithMomentum):
    """SGD with delay compensation (Zheng et al., 2017).

        m = momentum * m - lr * (g + wd * w + lamda * g * g * (w - the w before the last step))
        w += m

    See `Optimizer` for the notation.
    """

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return super().create_state(index, weight), weight.detach().copy()

    def _numbers(self, count: int) -> dict[str, float]:
        return {"momentum": self.momentum, "lamda": self.lamda}

    @staticmethod
    def step(hyper: Any, weight: Value, grad: Value, *states: Value) -> Sequence[Value]:
        *mom, previous = states
        grad = scaled(hyper, grad)
        grad = grad + hyper.lamda * grad * grad * (weight - previous)
        new = formulas.sgd_step(with_numbers(hyper, rescale=1, clip=-1), weight, grad, *mom)
        return *new, identity(weight)  # a copy, since the weight's own array is written first


@registry.register
class SGLD(TracedOptimizer):
    """Stochastic gradient Langevin dynamics (Welling and Teh, 2011).

        w += -lr / 2 * (g + wd * w) + normal noise with the variance lr

    See `Optimizer` for the notation.
    """

    @staticmethod
    def step(hyper: Any, weight: Value, grad: Value) -> Sequence[Value]:
        return [weight - hyper.lr / 2 * (scaled(hyper, grad) + hyper.wd * weight)]

    @in_nd
    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        super().update(index, weight, grad, state)
        deviation = math.sqrt(self._get_lr(index))
        with mode_scope(recording=False):
            weight += nd.random.normal(0, deviation, weight.shape, weight.dtype, weight.context)


@registry.register
class NAG(_WithMomentum):
    """SGD with Nesterov's momentum.

        w += momentum ** 2 * m - (1 + momentum) * lr * (g + wd * w)
        m = momentum * m - lr * (g + wd * w), with the new w, as in MXNet

    See `Optimizer` for the notation.
    """

    step = staticmethod(formulas.nag_step)
    _master_first = False

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum


@registry.register
class Signum(_WithMomentum):
    """Steps by the sign of the momentum (Bernstein et al., 2018).

        m = momentum * m + (1 - momentum) * (g + wd * w)
        w = (1 - lr * wd_lh) * w - lr * sign(m)



        With a `momentum` of 0 it is signSGD: w = (1 - lr * (wd + wd_lh)) * w - lr * sign(g).

    See `Optimizer` for the notation.
    """

    step = staticmethod(formulas.signum_step)

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.01),
        momentum: float = 0.9,
        wd_lh: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh

    def _numbers(self, count: int) -> dict[str, float]:
        return {"momentum": self.momentum, "wd_lh": self.wd_lh}


class _WithMoments(TracedOptimizer):
    """Keeps moving averages of the gradient, by `beta1`, and of its size, by `beta2`."""

    _states = 2

    def __init__(self, beta1: float, beta2: float, epsilon: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _numbers(self, count: int) -> dict[str, float]:
        # The divisors of the bias correction: the averages start from zero.
        weights = {"weight1": 1 - self.beta1**count, "weight2": 1 - self.beta2**count}
        return {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon} | weights


@registry.register
class Adam(_WithMoments):
    """Adam (Kingma and Ba, 2015).

        m = beta1 * m + (1 - beta1) * gw
        v = beta2 * v + (1 - beta2) * gw ** 2
        w -= lr * sqrt(1 - beta2 ** t) / (1 - beta1 ** t) * m / (sqrt(v) + epsilon)

    See `Optimizer` for the notation.

    Args:
        beta1, beta2: The shares of the two moving averages that a step keeps.
        epsilon: Keeps the divisor above zero.
        lazy_update: Whether a `row_sparse` gradient updates only the rows that it has.
    """

    step = staticmethod(formulas.adam_step)

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.lazy_update = lazy_update

    def _numbers(self, count: int) -> dict[str, float]:
        numbers = super()._numbers(count)
        # MXNet's averages round the betas to float32, which moves 1 - 0.999 by a part in 10^5.
        betas = {name: float(np.float32(numbers[name])) for name in ("beta1", "beta2")}
        return numbers | betas | {"correction": math.sqrt(numbers["weight2"]) / numbers["weight1"]}


@registry.register
class AdamW(Adam):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

    The arguments are those of `Adam`, and so are m and v, but from g in the place of gw.

        w -= lr * (sqrt(1 - beta2 ** t) / (1 - beta1 ** t) * m / (sqrt(v) + epsilon) + wd * w)
    """

    step = staticmethod(formulas.adamw_step)


@registry.register
class Adamax(_WithMoments):
    """Adam with the infinity norm (Kingma and Ba, 2015).

        m = beta1 * m + (1 - beta1) * gw
        u = max(beta2 * u, |gw|)
        w -= lr / (1 - beta1 ** t) * m / u

    See `Optimizer` for the notation.
    """

    epsilon = 0.0

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.002),
        beta1: float = 0.9,
        beta2: float = 0.999,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, 0.0, learning_rate=learning_rate, **kwargs)

    @staticmethod
    def step(hyper: Any, weight: Value, grad: Value, mean: Value, peak: Value) -> Sequence[Value]:
        grad = decayed(hyper, weight, grad)
        mean, peak = blend(mean, grad, hyper.beta1), maximum(hyper.beta2 * peak, abs(grad))
        return weight - hyper.lr / hyper.weight1 * where(equal(peak, 0), 0, mean / peak), mean, peak


@registry.register
class Nadam(_WithMoments):
    """Adam with Nesterov's momentum (Dozat, 2016). With m and v as in `Adam`:

        mu(t) = beta1 * (1 - 0.96 ** (t * schedule_decay) / 2)
        P *= mu(t), from 1; as in MXNet, all parameters share and advance one P
        d = (1 - mu(t)) / (1 - P) * gw + mu(t + 1) / (1 - P * mu(t + 1)) * m
        w -= lr * d / (sqrt(v / (1 - beta2 ** t)) + epsilon)

    See `Optimizer` for the notation.
    """

    _shares_numbers = False

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.schedule_decay, self.m_schedule = schedule_decay, 1.0

    def _numbers(self, count: int) -> dict[str, float]:
        now, ahead = (
            self.beta1 * (1 - 0.96 ** (t * self.schedule_decay) / 2) for t in (count, count + 1)
        )
        self.m_schedule *= now  # as in MXNet, every parameter's step advances it
        return super()._numbers(count) | {
            "of_grad": (1 - now) / (1 - self.m_schedule),
            "of_mean": ahead / (1 - self.m_schedule * ahead),
        }

    @staticmethod
    def step(hyper: Any, weight: Value, grad: Value, mean: Value, var: Value) -> Sequence[Value]:
        grad = decayed(hyper, weight, grad)
        mean, var = moments(hyper, grad, mean, var)
        direction = (hyper.of_grad * grad + hyper.of_mean * mean) / (
            sqrt(var / hyper.weight2) + hyper.epsilon
        )
        return weight - hyper.lr * direction, mean, var


@registry.register
class FTML(_WithMoments):
    """Follow the moving leader (Zheng and Kwok, 2017).

        v = beta2 * v + (1 - beta2) * gw ** 2
        d' = (1 - beta1 ** t) / lr * (sqrt(v / (1 - beta2 ** t)) + epsilon)
        z = beta1 * z + (1 - beta1) * gw - (d' - beta1 * d) * w
        w, d = -z / d', d'

    See `Optimizer` for the notation.
    """

    step = staticmethod(formulas.ftml_step)
    _states = 3

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, epsilon, **kwargs)


@registry.register
class LAMB(_WithMoments):
    """Adam with a trust ratio for each layer, for large batches (You et al., 2020).

    With m and v as in `Adam`, but from g in the place of gw:

        r = m / (1 - beta1 ** t) / (sqrt(v / (1 - beta2 ** t)) + epsilon) + wd * w
        w -= lr * norm(w) / norm(r) * r, where the ratio is 1 if either norm is 0

    Args:
        lower_bound, upper_bound: Limits for norm(w), or None.
        bias_correction: Whether m and v are divided by 1 - beta ** t.
    """

    step = staticmethod(formulas.lamb_step)
    _is_pointwise = False

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.lower_bound, self.upper_bound = lower_bound, upper_bound
        self.bias_correction = bias_correction

    def _numbers(self, count: int) -> dict[str, float]:
        uncorrected = {} if self.bias_correction else {"weight1": 1.0, "weight2": 1.0}
        bounds = {"lower_bound": self.lower_bound or -1, "upper_bound": self.upper_bound or -1}
        return super()._numbers(count) | uncorrected | bounds


@registry.register
class AdaGrad(TracedOptimizer):
    """AdaGrad (Duchi et al., 2011).

        h += g ** 2
        w -= lr * (g / sqrt(h + eps) + wd * w)

    See `Optimizer` for the notation. A `row_sparse` gradient updates only its rows.
    """

    step = staticmethod(formulas.adagrad_step)
    _states = 1
    lazy_update = True

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def _numbers(self, count: int) -> dict[str, float]:
        return {"epsilon": self.float_stable_eps}


@registry.register
class AdaDelta(TracedOptimizer):
    """AdaDelta (Zeiler, 2012), which uses no learning rate.

        v = rho * v + (1 - rho) * g ** 2
        d = sqrt(u + epsilon) / sqrt(v + epsilon) * g
        u = rho * u + (1 - rho) * d ** 2
        w -= d + wd * w

    See `Optimizer` for the notation.
    """

    _states = 2

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _get_lr(self, index: Any) -> float:
        """There is no rate for `lr_mult` to scale, but a factor of 0 freezes a parameter."""
        return float(self._factors(index)[0] != 0)

    def _numbers(self, count: int) -> dict[str, float]:
        return {"rho": self.rho, "epsilon": self.epsilon}

    @staticmethod
    def step(hyper: Any, weight: Value, grad: Value, var: Value, moves: Value) -> Sequence[Value]:
        grad = scaled(hyper, grad)
        var = blend(var, grad * grad, hyper.rho)
        move = sqrt(moves + hyper.epsilon) / sqrt(var + hyper.epsilon) * grad
        return (
            weight - hyper.lr * (move + hyper.wd * weight),
            var,
            blend(moves, move * move, hyper.rho),
        )


@registry.register
class RMSProp(TracedOptimizer):
    """RMSProp (Tieleman and Hinton, 2012).

        v = gamma1 * v + (1 - gamma1) * gw ** 2
        w -= lr * gw / sqrt(v + epsilon)

    See `Optimizer` for the notation.

    If `centered`, it divides by the standard deviation, and has momentum (Graves, 2013):

        m = gamma1 * m + (1 - gamma1) * gw
        d = gamma2 * d - lr * gw / sqrt(v - m ** 2 + epsilon)
        w += d

    Args:
        clip_weights: The largest magnitude of a weight after a step, or None.
    """

    step = staticmethod(formulas.rmsprop_step)

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return tuple(weight.detach().zeros_like() for _ in range(3 if self.centered else 1))

    def _numbers(self, count: int) -> dict[str, float]:
        rates = {"gamma1": self.gamma1, "gamma2": self.gamma2, "epsilon": self.epsilon}
        return rates | {"clip_weights": self.clip_weights or -1}


@registry.register
class Ftrl(TracedOptimizer):
    """Follow the regularized leader (McMahan et al., 2013).

        z += g - (sqrt(n + g ** 2) - sqrt(n)) * w / lr
        n += g ** 2
        w = (sign(z) * lamda1 - z) / ((beta + sqrt(n)) / lr + wd), or 0 where |z| <= lamda1



        So `lamda1` is the strength of an L1 penalty. A `row_sparse` gradient updates only its rows.

    See `Optimizer` for the notation.
    """

    step = staticmethod(formulas.ftrl_step)
    _states = 2
    lazy_update = True

    def __init__(
        self,
        lamda1: float = 0.01,
        learning_rate: float = DefaultRate(0.1),
        beta: float = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.lamda1, self.beta = lamda1, beta

    def _numbers(self, count: int) -> dict[str, float]:
        return {"lamda1": self.lamda1, "beta": self.beta}


@registry.register
class Test(TracedOptimizer):
    """w += rescale_grad * gradient, with the result as its state: for trying out a KVStore."""

    __test__ = False  # pytest goes by the name
    _states = 1

    @staticmethod
    def step(hyper: Any, weight: Value, grad: Value, state: Value) -> Sequence[Value]:
        return [weight + grad * hyper.rescale] * 2
