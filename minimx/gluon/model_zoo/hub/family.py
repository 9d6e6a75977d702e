"""What is known of an architecture beyond its weights."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from ....base.errors import check
from ... import nn
from .weights import Weights


class Family:
    """A subclass holds what the weights do not show, such as strides and activations."""

    head: ClassVar[str]  # timm's name for the last layer

    def configured(self, arguments: Mapping[str, Any]) -> Self:
        """With the arguments that timm made the model with. Those it cannot honour are refused."""
        for name, value in arguments.items():
            is_default = (name, value) == ("global_pool", "avg")
            check(is_default, f"it was made with {name!r} = {value!r}, which is not supported")
        return self

    def features(self, weights: Weights, size: int) -> nn.HybridSequential:
        """The layers before the head, from (batch, 3, size, size) to (batch, features)."""
        raise NotImplementedError
