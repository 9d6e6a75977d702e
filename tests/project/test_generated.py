import inspect
import pydoc

import pytest

import minimx as mx
from tools import generate


def test_the_stubs_and_the_operator_table_are_fresh():
    stale = [p.name for p, text in generate.files().items() if p.read_text("utf-8") != text]
    assert not stale, "run `python tools/generate.py`"


@pytest.mark.parametrize("face", [mx.nd, mx.sym])
def test_help_explains_each_parameter(face):
    text = pydoc.plain(pydoc.render_doc(face.Convolution))
    # Python 3.13 puts each parameter of a long signature on a line of its own.
    assert "Convolution(data=None,weight=None,bias=None,kernel=" in "".join(text.split())
    assert "num_group (int (at least 1); default 1): Channels are split" in text
    assert f"bias ({'NDArray' if face is mx.nd else 'Symbol'}, optional): " in text
    assert "size = floor((size + 2 * pad" in text
    assert "num_filter" in inspect.signature(face.Convolution).parameters
    assert {"Convolution", "zeros", "contrib"} <= set(dir(face)) & set(face.__all__)
