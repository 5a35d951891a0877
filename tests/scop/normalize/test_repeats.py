"""A loop whose iterations all store the same values runs once."""

import pytest

from tests.schedule.cpu.support import I, J, T, new_loops
from tests.support import AWKWARD_SIZES, program

SIZES = [*AWKWARD_SIZES, (9, 9, 0), (9, 0, 3)]


@pytest.mark.parametrize(
    "body",
    [
        f"{T} {I} y[i] = 2 * x[i];",
        f"{T} {{ {I} {{ double s = x[i] + 1; if (s > 2) y[i] = s * s; }} C[0][0] = x[0]; }}",
        f"{I} for (int t = i; t < p; t += 2) {J} B[i][j] = A[j][i];",
        f"{T} for (int u = 0; u < m; u++) {I} y[i] = x[idx[i]];",
    ],
    ids=["plain", "a condition and a neighbour", "no iteration in some rows", "two loops around a gather"],
)
def test_a_loop_that_repeats_its_stores_is_gone(translate, body):
    translated = translate(program(body))

    assert "for (long t" not in new_loops(translated)
    translated.check(SIZES)


@pytest.mark.parametrize(
    "body",
    [
        f"{T} {I} y[i] += x[i];",
        f"{T} {I} y[i] = x[i] + t;",
        f"{T} {{ {I} y[i] = x[i]; {I} x[i] = A[0][i]; }}",
        f"{T} for (int i = t; i < n; i++) y[i] = x[i];",
        f"{T} {{ {I} y[i] = x[i]; if (t < 2) {I} y[i] = A[0][i]; }}",
    ],
    ids=["a sum", "the counter", "a later store to an operand", "a bound", "a statement in some iterations"],
)
def test_iterations_that_differ_all_count(translate, body):
    translate(program(body)).check(SIZES)
