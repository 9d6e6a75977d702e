"""Operators' documentation, from their docstrings and a glossary of the common names."""

import inspect
import re
import textwrap
from typing import Any

from ...base.attributes import describe
from ...ir import REQUIRED
from .registry import NamedOperator, declared_inputs, parameter_types

GLOSSARY = {
    "data": "The input.",
    "lhs": "The left operand.",
    "rhs": "The right operand.",
    "A": "The matrices, in the last two axes.",
    "lower": "Whether the lower triangle of A is the one that is read, and not the upper.",
    "offset": "How far above the main diagonal it lies.",
    "weight": "The weights.",
    "bias": "One value to add to each output channel.",
    "gamma": "The scale.",
    "beta": "The shift.",
    "label": "The targets.",
    "scalar": "The number.",
    "axis": "The axis to work along; a negative one counts from the end.",
    "keepdims": "Whether the reduced axes stay, with size one.",
    "exclude": "Whether to reduce all the axes that `axis` does not name.",
    "shape": "The shape of the result.",
    "dtype": "The type of the result's elements.",
    "ctx": "The device of the result, in an imperative call.",
    "kernel": "The window's size along each spatial axis.",
    "stride": "The window's step along each spatial axis; 1 if empty.",
    "dilate": "The distance between the window's taps along each spatial axis; 1 if empty.",
    "pad": "The padding at both ends of each spatial axis; 0 if empty.",
    "layout": "The order of the axes; channel-first if None.",
    "no_bias": "Whether to do without a bias.",
    "cudnn_off": "Whether to keep away from cuDNN.",
    "eps": "Added to the variance, against division by zero.",
    "grad": "The gradient of the weights.",
    "mom": "The momentum, updated in place.",
    "momentum": "The share of the last step that carries over.",
    "lr": "The learning rate.",
    "wd": "The weight decay.",
    "rescale_grad": "A factor for the gradient.",
    "clip_gradient": "The largest magnitude of a gradient's elements; none if negative.",
    "lazy_update": "Whether a `row_sparse` gradient leaves alone the rows that it lacks.",
}
_ENTRY = re.compile(r"^(\w+): (.*(?:\n    .*)*)", re.MULTILINE)


def summary(cls: type[NamedOperator]) -> str:
    return _ENTRY.sub("", inspect.cleandoc(cls.__doc__ or "")).strip()


def explanations(cls: type[NamedOperator]) -> dict[str, str]:
    """What each input and parameter means; empty where nobody says."""
    texts = dict(GLOSSARY)
    for owner in reversed(cls.__mro__):
        entries = _ENTRY.findall(inspect.cleandoc(owner.__doc__ or ""))
        texts.update((name, " ".join(text.split())) for name, text in entries)
    names = [item.name for item in declared_inputs(cls)] + list(cls.defaults)
    return {name: texts.get(name, "") for name in names}


def docstring(cls: type[NamedOperator], array_type: str) -> str:
    lines = [summary(cls), "", "Parameters", "----------"]
    for name, text in explanations(cls).items():
        if name in cls.defaults:
            default = cls.defaults[name]
            note = "required" if default is REQUIRED else f"default {_spelt(default)}"
            lines.append(f"{name} : {describe(parameter_types(cls)[name])}, {note}")
        else:
            lines.append(f"{name} : {array_type}")
        lines += textwrap.wrap(text, 90, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


def signature(cls: type[NamedOperator], array_type: str) -> inspect.Signature:
    """That of the generated function. What must be given has the default `...`."""
    Parameter = inspect.Parameter
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    listed = []
    for item in declared_inputs(cls):
        if item.kind is item.VAR_POSITIONAL:
            listed.append(Parameter(item.name, item.kind))
            kind = Parameter.KEYWORD_ONLY
        else:
            listed.append(Parameter(item.name, kind, default=None))
    for name, default in cls.defaults.items():
        if name != "options":
            shown = ... if default is REQUIRED else getattr(default, "name", default)
            listed.append(Parameter(name, kind, default=shown))
    for name in ("name", "out" if array_type == "NDArray" else "attr"):
        listed.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None))
    return inspect.Signature([*listed, Parameter("kwargs", Parameter.VAR_KEYWORD)])


def _spelt(default: object) -> str:
    return repr(getattr(default, "name", default))
