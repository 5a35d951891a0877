"""Offsets that choose among planes of a flat array, as queries, keys and values do, pass the entry test."""

import pytest

from tests.support import program


@pytest.mark.parametrize(("plane", "is_apart"), [("m * p", True), ("p", False)])
def test_three_planes_of_rows_that_hold_several_heads(translate, plane, is_apart):
    at = "t * row + h * p + i"
    body = f"""for (int t = 0; t < n; t++) for (int h = 0; h < m; h++) for (int i = 0; i < p; i++)
  z[{at}] += z[{at} + c] * z[{at} + 2 * c];"""
    arrays = {"declarations": "static double z[2000];", "after": "DUMP(z);"}
    text = program(body, before=f"int c = {plane}, row = 3 * m * p; FILL(z, double);", **arrays)

    totals = translate(text, target="cuda").check([(5, 3, 7)])
    assert bool(totals and totals["launches"]) == is_apart
