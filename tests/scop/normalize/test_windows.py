"""A sliding window is counted by its offsets, however wide it is."""

import pytest

from tests.schedule.cpu.support import new_loops
from tests.support import program

SIZES = [(0, 0, 0), (9, 9, 0), (9, 30, 1), (40, 37, 4), (5, 5, 9)]
INSIDE = "for (int i = p; i < n - p; i++) for (int j = p; j < m - p; j++)"
WINDOW = "for (int u = i - p; u <= i + p; u++) for (int v = j - p; v <= j + p; v++)"
ANYWHERE = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)"
BLURS = {
    "plain": f"{INSIDE} {{ double s = 0; {WINDOW} s += A[u][v]; B[i][j] = s; }}",
    "weighted": f"{INSIDE} {WINDOW} B[i][j] += C[u - i + p][v - j + p] * A[u][v] + u;",
    "cut at the borders": f"{ANYWHERE} {WINDOW} if (u >= 0 && u < n && v >= 0 && v < m) B[i][j] += A[u][v];",
}


@pytest.mark.parametrize("body", BLURS.values(), ids=BLURS)
def test_lanes_run_along_the_image_and_not_along_the_window(translate, body):
    translated = translate(program(body))

    assert [loop["vectorized"] for loop in translated.translation.report["loops"]] == [False, True, False, False]
    assert "A[i + u][v + j]" in new_loops(translated)
    translated.check(SIZES)


def test_a_banded_matrix_keeps_its_counters(translate):
    translated = translate(program("for (int i = p; i < n - p; i++) for (int j = i - p; j <= i + p; j++) y[i] += A[i][j] * x[j];"))  # fmt: skip

    assert "x[j]" in new_loops(translated)
    translated.check(SIZES)


def test_a_loop_that_skips_the_diagonal_is_no_window(translate):
    body = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) if (j != i) y[i] += x[j] - x[i];"

    assert "x[j] - x[i]" in new_loops(translate(program(body)))
