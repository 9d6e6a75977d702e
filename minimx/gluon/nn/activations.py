"""Activation layers. Each works element by element, and so keeps its input's shape."""

from typing import Any

from ...base.errors import check_argument
from ...initializer import Constant
from ..block import HybridBlock

_QUARTER = Constant(0.25)


class Activation(HybridBlock):
    """Applies a function to each element.

    Args:
        activation: "relu" for max(x, 0), "sigmoid" for 1 / (1 + exp(-x)), "tanh",
            "softrelu" for log(1 + exp(x)), or "softsign" for x / (1 + |x|).
    """

    def __init__(self, activation: str, **kwargs: Any) -> None:
        self._act_type = activation
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    _settings = _alias

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(x, act_type=self._act_type, name="fwd")


class LeakyReLU(HybridBlock):
    """x where x > 0, and alpha * x elsewhere, for each element. `alpha` must not be negative."""

    def __init__(self, alpha: float, **kwargs: Any) -> None:
        check_argument(alpha >= 0, f"alpha is {alpha}, which is negative")
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")

    def _settings(self) -> str:
        return str(self._alpha)


class PReLU(HybridBlock):
    """x where x > 0, and alpha * x elsewhere, with a learnt alpha (He et al., 2015).

    Args:
        alpha_initializer: The first value of alpha: by default 0.25.
        in_channels: 1 for one slope, or the size of axis 1 for a slope in each channel.
    """

    def __init__(
        self, alpha_initializer: Any = _QUARTER, in_channels: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.alpha = self.params.get("alpha", shape=(in_channels,), init=alpha_initializer)

    def hybrid_forward(self, F: Any, x: Any, alpha: Any) -> Any:
        return F.LeakyReLU(x, gamma=alpha, act_type="prelu", name="fwd")


class ELU(HybridBlock):
    """x where x > 0, and alpha * (exp(x) - 1) elsewhere, for each element."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="elu", slope=self._alpha)


class SELU(HybridBlock):
    """1.0507 * ELU(x) with alpha = 1.6733, which preserves a mean of 0 and a variance of 1."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="selu", name="fwd")


class GELU(HybridBlock):
    """x * (1 + erf(x / sqrt(2))) / 2, for each element."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="gelu", name="fwd")


class Swish(HybridBlock):
    """x * sigmoid(beta * x), for each element. With `beta` 1 it is also known as SiLU."""

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x * F.sigmoid(self._beta * x, name="fwd")
