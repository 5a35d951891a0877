"""Pieces of C for the mesh's tests."""

import pytest

PRO, OLD = "sw26010pro", "sw26010"
SMALL = {"tile": 2, "tile_inner": 8, "tile_reduction": 2}

on_both_chips = pytest.mark.parametrize("chip", [PRO, OLD])


def kernels(translated):
    """The CPE file without its helpers, on one line."""
    text = translated.translation.companions["_slave.c"].decode()
    return " ".join(text[text.index("\nvoid polygen_") :].split())
