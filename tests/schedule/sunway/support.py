"""Pieces of C for the mesh's tests."""

import pytest

from tests.support import ROOT

GEMM = (ROOT / "examples/gemm.c").read_text()
I, J, K = (f"for (int {name} = 0; {name} < {size}; {name}++)" for name, size in zip("ijk", "nmp", strict=True))  # noqa: E741
INNER = "for (int i = 1; i < n - 1; i++) for (int j = 1; j < m - 1; j++)"
PRO, OLD = "sw26010pro", "sw26010"
SMALL = {"tile": 2, "tile_inner": 8, "tile_reduction": 2}

on_both_chips = pytest.mark.parametrize("chip", [PRO, OLD])


def kernels(translated):
    """The CPE file without its helpers, on one line."""
    text = translated.translation.companions["_slave.c"].decode()
    return " ".join(text[text.index("\nvoid polygen_") :].split())
