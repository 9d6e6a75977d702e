"""The help of operators, from their docstrings and a glossary of the common names.

An operator's docstring has its summary, any paragraphs and indented formulas, and last an entry
"name: text" for each input or parameter that the glossary does not explain well enough.
"""

import inspect
import re
import textwrap
from typing import Any

from ...base.attributes import describe
from ...ir import REQUIRED
from .registry import NamedOperator, declared_inputs, parameter_types

_WIDTH = 92

GLOSSARY = {
    "data": "The input.",
    "a": "The input.",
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
    "ctx": "The device of the result; by default, the current context. Symbols ignore it.",
    "kernel": "The window's size along each spatial axis.",
    "stride": "The window's step along each spatial axis; 1 if empty.",
    "dilate": "The distance between the window's taps along each spatial axis; 1 if empty.",
    "pad": "The padding at both ends of each spatial axis; 0 if empty.",
    "layout": "The order of the data's axes: N is the batch, C the channels. C is second if None.",
    "no_bias": "Whether to do without a bias.",
    "cudnn_off": "Whether to avoid cuDNN's kernels on a GPU.",
    "eps": "Added to the variance, against division by zero.",
    "grad": "The gradient of the weights.",
    "mom": "The momentum, updated in place.",
    "momentum": "The share of the last step that carries over.",
    "lr": "The learning rate.",
    "wd": "The weight decay.",
    "rescale_grad": "A factor for the gradient.",
    "clip_gradient": "The bound on each element of the gradient, either way; none if negative.",
    "lazy_update": "Whether a `row_sparse` gradient leaves alone the rows that it lacks.",
}
_ENTRY = re.compile(r"^(\w+): (.*(?:\n    .*)*)", re.MULTILINE)


def summary(cls: type[NamedOperator]) -> str:
    """The docstring without the entries of its inputs and parameters."""
    return _ENTRY.sub("", inspect.cleandoc(cls.__doc__ or "")).strip()


def with_entries(documented: object, **entries: str) -> str:
    """The docstring of a function, and after it further entries."""
    lines = [f"{name}: {text}" for name, text in entries.items()]
    return "\n".join([inspect.cleandoc(documented.__doc__ or ""), *lines])


def explanations(cls: type[NamedOperator]) -> dict[str, str]:
    """The text for each input and parameter: the class's own, a base class's, or the glossary's."""
    texts = dict(GLOSSARY)
    for owner in reversed(cls.__mro__):
        entries = _ENTRY.findall(inspect.cleandoc(owner.__doc__ or ""))
        texts.update((name, " ".join(text.split())) for name, text in entries)
    names = [item.name for item in declared_inputs(cls)] + list(cls.defaults)
    return {name: texts.get(name, "") for name in names}


def docstring(cls: type[NamedOperator], array_type: str) -> str:
    """The docstring of an operator's generated function, in Google's style."""
    texts, entries = explanations(cls), []
    for item in declared_inputs(cls):
        star = "*" if item.kind is item.VAR_POSITIONAL else ""
        note = "" if item.default is item.empty else ", optional"
        entries.append((f"{star}{item.name} ({array_type}{note})", texts[item.name]))
    entries += [(f"{name} ({_type_and_default(cls, name)})", texts[name]) for name in cls.defaults]
    if array_type != "Symbol":
        entries.append(("out", "An array to write the result to, in the place of a new one."))
    lines = [summary(cls), "", "Args:"]
    for head, text in entries:
        first = f"    {head}: "
        if len(first) > _WIDTH - 20:  # a long head gets a line of its own, and is never broken
            lines.append(first.rstrip())
            first = " " * 8
        lines += textwrap.wrap(text, _WIDTH, initial_indent=first, subsequent_indent=" " * 8)
    return "\n".join(lines)


def _type_and_default(cls: type[NamedOperator], name: str) -> str:
    if name == "ctx":  # a symbol file holds it as text
        return "Context, optional"
    default = cls.defaults[name]
    note = "required" if default is REQUIRED else f"default {_shown(default)!r}"
    return f"{describe(parameter_types(cls)[name])}; {note}"


def _shown(default: object) -> object:
    """A default as users write it: a dtype by its name, and `...` if there is none."""
    return ... if default is REQUIRED else getattr(default, "name", default)


def signature(cls: type[NamedOperator], array_type: str) -> inspect.Signature:
    """The signature of an operator's generated function. Required parameters default to `...`."""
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
            listed.append(Parameter(name, kind, default=_shown(default)))
    for name in ("name", "out" if array_type == "NDArray" else "attr"):
        listed.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None))
    return inspect.Signature([*listed, Parameter("kwargs", Parameter.VAR_KEYWORD)])
