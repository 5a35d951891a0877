"""Decreasing loops end on the last value of a tile."""

import pytest

from tests.schedule.cpu.support import NARROW, SIZES, J, new_loops
from tests.support import program

I_DOWN, J_DOWN, K_DOWN = (f"for (int {name} = {size} - 1; {name} >= 0; {name}--)" for name, size in ("in", "jm", "kp"))


@pytest.mark.parametrize(
    "body",
    [
        f"{I_DOWN} {J_DOWN} {K_DOWN} C[i][j] += A[i][k] * B[k][j];",
        f"{I_DOWN} {{ y[i] = i; {J} {{ double s = j; {K_DOWN} s += A[i][k] * B[k][j]; C[i][j] = s; }} }}",
    ],
    ids=["all loops", "with neighbours"],
)
def test_the_last_iteration_has_no_tile_to_itself(translate, body):
    translated = translate(program(body), config=NARROW)

    loops = new_loops(translated)
    assert "A register tile" in loops
    assert "k_down_tile < 0" in loops
    assert "_tile == 0" not in loops
    translated.check(SIZES)


def test_a_shifted_counter_keeps_its_value_in_tests_and_operands(translate):
    body = f"{I_DOWN} {J_DOWN} A[i][j] = j > 2 ? A[i][j - 1] + i : B[i][j] * j;"
    translated = translate(program(body), config=NARROW)

    assert "-i_down - 1" in new_loops(translated)
    translated.check(SIZES)
