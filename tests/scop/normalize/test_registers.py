"""A scratch row becomes a local variable, and still ends with its last values."""

import pytest

from tests.schedule.cpu.support import I, J, new_loops
from tests.support import program


def test_only_the_last_row_stores_to_a_scratch_row(translate):
    translated = translate(program(f"{I} {J} {{ x[j] = A[i][j] / 2; B[i][j] += x[j] * x[j]; }}"))

    loops = new_loops(translated)
    vector_loop = loops.split("#pragma omp simd")[1].split("}")[0]
    assert "B[i][j] += x_ * x_;" in vector_loop
    assert "x[j]" not in vector_loop
    translated.check()


@pytest.mark.parametrize(
    "body",
    [
        f"{I} for (int j = i; j < m; j++) {{ x[j] = A[i][j]; B[i][j] += x[j]; }}",
        f"{I} {J} {{ x[j] = A[i][j]; B[i][j] += x[j + 1]; }}",
        f"{I} {J} {{ x[j] = A[i][j]; x[i] = 2; B[i][j] += x[j]; }}",
        f"{I} {J} {{ if (A[i][j] > 1) {{ x[j] = A[i][j]; B[i][j] += x[j]; }} }}",
    ],
)
def test_other_reused_rows_keep_their_values(translate, body):
    translate(program(body), config={"tiling": 0}).check([(1, 1, 1), (17, 33, 9), (40, 23, 37)])
