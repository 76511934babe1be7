"""Printing, wherever the output goes."""

import io
from contextlib import redirect_stdout
from types import SimpleNamespace

from aimo.text import show


def test_it_prints_to_a_tee_that_has_no_encoding():
    written = []
    with redirect_stdout(SimpleNamespace(write=written.append, flush=lambda: None)):
        show("π")
    assert "".join(written) == "π\n"


def test_a_narrow_encoding_gets_escapes_and_a_closed_stream_gets_nothing():
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii")) as stream:
        show("π")
        assert stream.buffer.getvalue() == b"\\u03c0\n"
        stream.close()
        show("π")
