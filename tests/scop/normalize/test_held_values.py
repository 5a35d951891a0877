"""A product gets its micro-kernel whatever it holds in temporaries, and a held value never goes stale."""

import pytest

from tests.schedule.cpu.support import NARROW, I, J, new_loops
from tests.support import program

K = "for (int k = 0; k < p; k++)"
SIZES = [(0, 0, 0), (3, 0, 2), (17, 33, 9), (40, 23, 37)]
PRODUCTS = {
    "load": f"{I} {K} {{ double a = A[i][k]; x[i] += a; {J} C[i][j] += a * B[k][j]; }}",
    "scaled and rounded": f"{I} {K} {{ s = A[i][k]; float a = 0.3 * s; {J} C[i][j] += a * B[k][j]; }}",
    "quotient": f"{K} {I} {{ s = A[i][k] / x[k]; {J} C[i][j] += s * B[k][j]; }}",
    "operand overwritten": f"{I} {K} {{ double a = A[i][k]; A[i][k] = 0; {J} C[i][j] += a * B[k][j]; }}",
}


def translate_with_scalar(translate, body, **options):
    return translate(program(body, before="double s = 9;", after="DUMP(s);"), **options)


@pytest.mark.parametrize("body", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_with_a_held_factor_gets_a_micro_kernel(translate, body):
    translated = translate_with_scalar(translate, body, config=NARROW)

    assert translated.nest["register_tiled"]
    translated.check(SIZES)


def test_a_quotient_stays_outside_the_inner_loop(translate):
    translated = translate_with_scalar(translate, PRODUCTS["quotient"], config={"register_tiles": 0})

    updates = [line for line in new_loops(translated).split(";") if "+=" in line]
    assert updates
    assert not any("x[" in line for line in updates)


@pytest.mark.parametrize(
    "body",
    [
        f"{I} {K} {{ s = C[i][k]; {J} C[i][j] -= s * B[k][j] / 64; }}",
        f"{I} {K} {{ if (k % 2) s = A[i][k]; {J} C[i][j] += s * B[k][j]; }}",
        f"{I} {K} {{ s = A[i][k]; {J} {{ C[i][j] += s * B[k][j]; if (B[k][j] > 1.4) s = 1; }} }}",
    ],
)
def test_a_value_that_would_change_is_not_substituted(translate, body):
    translate_with_scalar(translate, body, config={"tiling": 0}).check(SIZES)
