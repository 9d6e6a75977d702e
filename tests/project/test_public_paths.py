"""MXNet's names lead where scripts expect."""

import minimx as mx


def test_use_np_shape_keeps_a_class_a_class():
    @mx.util.use_np_shape
    class Asking:
        def ask(self):
            return mx.is_np_shape()

    assert isinstance(Asking(), Asking) and Asking().ask() and not mx.is_np_shape()


def test_older_names_lead_to_the_current_ones():
    assert mx.contrib.amp.amp.init is mx.contrib.amp.init
    with mx.cpu(1):
        assert mx.Context.default_ctx == mx.cpu(1)
