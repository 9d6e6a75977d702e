"""Writing arrays and records: nothing is lost."""

import os

from minimx import nd


def test_arrays_can_be_saved_to_a_pipe():
    source, sink = os.pipe()
    with open(source, "rb") as reader:
        with open(sink, "wb"):
            nd.save(f"/dev/fd/{sink}", [nd.ones(3)])
        assert nd.load_frombuffer(reader.read())[0].sum() == 3
