"""Solves, factorizations and tables: trailing updates go to a micro-kernel, and pivots are split off."""

import pytest

from tests.schedule.cpu.support import INTEGERS, NARROW, SIZES, I, J, new_loops
from tests.support import program

DOMINANT = "for (int at_ = 0; at_ < 48; at_++) A[at_][at_] += 99;"
BELOW, BEFORE = "for (int j = 0; j < i; j++)", "for (int k = 0; k < j; k++)"
IN_ORDER = {
    "lu": f"{I} {{ {BELOW} {{ {BEFORE} A[i][j] -= A[i][k] * A[k][j]; A[i][j] /= A[j][j]; }} for (int j = i; j < n; j++) for (int k = 0; k < i; k++) A[i][j] -= A[i][k] * A[k][j]; }}",
    "right-looking lu": "for (int k = 0; k < n; k++) for (int i = k + 1; i < n; i++) { A[i][k] /= A[k][k]; for (int j = k + 1; j < n; j++) A[i][j] -= A[i][k] * A[k][j]; }",
    "ldl through a scalar": f"{I} for (int j = 0; j <= i; j++) {{ double s = A[i][j]; {BEFORE} s -= A[i][k] * A[j][k]; A[i][j] = s / x[j] / 9; }}",
    "forward substitution": f"{J} {I} {{ double s = B[i][j]; for (int k = 0; k < i; k++) s -= A[i][k] * C[k][j]; C[i][j] = s / A[i][i]; }}",
    "triangular product in place": f"{I} {J} {{ for (int k = i + 1; k < n; k++) B[i][j] += A[k][i] * B[k][j]; B[i][j] /= 7; }}",
    "symmetric product": f"{I} {J} {{ double s = 0; for (int k = 0; k < i; k++) {{ C[k][j] += B[i][j] * A[i][k]; s += B[k][j] * A[i][k]; }} C[i][j] = C[i][j] / 2 + s; }}",
    "banded steps": f"{I} {J} for (int k = i; k < n && k < i + 40; k++) C[i][j] += A[i][k] * B[k][j];",
}  # fmt: skip


@pytest.mark.parametrize("body", IN_ORDER.values(), ids=IN_ORDER)
def test_trailing_updates_get_a_micro_kernel_and_keep_their_order(translate, body):
    translated = translate(program(body, before=DOMINANT), config=NARROW)

    assert translated.nest["register_tiled"]
    assert translated.nest["parallel"]
    translated.check(SIZES)


def test_a_factorization_with_the_default_sizes(translate):
    text = program(IN_ORDER["right-looking lu"], before=DOMINANT.replace("48", "420"), size=420)
    translated = translate(text)

    assert translated.body.count("#pragma omp parallel") == 1
    translated.check([(419, 0, 0)])


def backward(matrix, unknowns):
    update = f"{unknowns}[i][j] -= {matrix}[i][k] * {unknowns}[k][j];"
    return (
        f"{J} for (int i = n - 1; i >= 0; i--) {{ for (int k = i + 1; k < n; k++) {update} {unknowns}[i][j] /= 50; }}"
    )


REORDERED = {
    "back substitution": backward("M", "N"),
    "interval table": "for (int i = n - 1; i >= 0; i--) for (int j = i + 1; j < n; j++) { S[i][j] = max(S[i][j], S[i][j - 1] - 3); for (int k = i; k < j; k++) S[i][j] = max(S[i][j], S[i][k] + S[k + 1][j] - 70); }",
}  # fmt: skip


@pytest.mark.parametrize("body", REORDERED.values(), ids=REORDERED)
def test_updates_that_commute_may_take_the_trailing_updates_first(translate, body):
    translated = translate(program(body, **INTEGERS), config=NARROW)

    assert translated.nest["register_tiled"]
    translated.check(SIZES)


@pytest.mark.parametrize("fast_math", [False, True])
def test_floating_point_updates_commute_only_with_fast_math(translate, fast_math):
    translated = translate(program(backward("A", "B")), config=NARROW, fast_math=fast_math)

    assert translated.nest["register_tiled"] == fast_math
    if not fast_math:
        translated.check(SIZES)


@pytest.mark.parametrize("tile", [1, 16])
def test_a_solve_with_one_right_side_shares_out_its_rows(translate, tile):
    body = f"{I} {{ unsigned s = v[i]; {BELOW} s -= M[i][j] * u[j]; u[i] = s / 3; }}"
    translated = translate(program(body, **INTEGERS), config={"tile": tile})

    assert translated.nest["parallel"]
    assert translated.nest["reductions"] == ["u"]
    translated.check(SIZES)


@pytest.mark.parametrize(
    "body",
    [
        f"{I} {{ double s = x[i]; {BELOW} s -= A[i][j] * x[j] * x[i]; x[i] = s / 99; }}",
        f"{I} {{ double s = y[i]; for (int j = 0; j <= i; j++) s -= A[i][j] * x[j]; x[i] = s / 99; }}",
        f"{I} {{ double s = y[i]; {BELOW} s -= A[i][j] * x[j]; x[i] = s / 99 + x[i]; }}",
        f"{I} {{ double s = y[i]; {BELOW} s -= A[i][j] * x[j]; if (i % 2) x[i] = s / 99; }}",
        f"{I} {{ float s = y[i]; {BELOW} s -= A[i][j] * x[j]; x[i] = s / 99; }}",
    ],
)
def test_a_scalar_stays_out_of_an_element_whose_value_is_still_needed(translate, body):
    translated = translate(program(body), config=NARROW)

    assert "x[i] -=" not in new_loops(translated)
    translated.check(SIZES)


def test_a_folded_scalar_keeps_its_last_value(translate):
    body = f"{I} {{ s = y[i]; {BELOW} s -= A[i][j] * x[j]; x[i] = s / 99; }}"
    translated = translate(program(body, before="double s = 5;", after="DUMP(s);"), config=NARROW)

    assert "x[i] = y[i];" in new_loops(translated)
    translated.check(SIZES)


PIVOTS = {
    "shortest paths": f"for (int k = 0; k < n; k++) {I} for (int j = 0; j < n; j++) if (N[i][k] + N[k][j] - 45 < N[i][j]) N[i][j] = N[i][k] + N[k][j] - 45;",
    "one element": f"{I} x[i] = x[i] * 2 - x[m];",
}  # fmt: skip


@pytest.mark.parametrize("body", PIVOTS.values(), ids=PIVOTS)
def test_splitting_at_a_pivot_frees_the_rest(translate, body):
    translated = translate(program(body, **INTEGERS), config=NARROW)

    assert translated.nest["parallel"]
    assert translated.nest["vectorized"]
    assert "wave" not in translated.body
    translated.check(SIZES)


def test_rows_and_lanes_that_meet_in_one_element_get_no_micro_kernel(translate):
    body = f"{I} {J} for (int k = 0; k < i; k++) z[i - j + 48] += M[i][k] * N[k][j];"
    arrays = {"declarations": f"{INTEGERS['declarations']} static unsigned z[99];", "after": "DUMP(z);"}
    translated = translate(program(body, **INTEGERS | arrays), config=NARROW)

    assert not translated.nest["register_tiled"]
    translated.check(SIZES)


def within(name, low, high, size="n"):
    return f"for (int {name} = {low} > 0 ? {low} : 0; {name} < {size} && {name} < {high}; {name}++)"


PRODUCT = "C[i][j] -= (B[k][j] - A[i][k]) * 0.25;"
BANDS = {
    "a band times a band": f"{I} {within('k', 'i - p', 'i + p')} {within('j', 'k - m', 'k + 29')} {PRODUCT}",
    "two triangles": f"{I} for (int k = i; k < n; k++) for (int j = k; j < n; j++) {PRODUCT}",
    "a banded factorization": f"for (int k = 0; k < n; k++) {within('i', 'k + 1', 'k + p')} {{ A[i][k] /= A[k][k]; {within('j', 'k + 1', 'k + m')} A[i][j] -= A[i][k] * A[k][j]; }}",
}


@pytest.mark.parametrize("body", BANDS.values(), ids=BANDS)
def test_a_band_gets_one_micro_kernel_and_short_code(translate, body):
    translated = translate(program(body, before=DOMINANT), config=NARROW | {"tile": 8})

    assert translated.body.count("A register tile") == 1
    assert translated.body.count("\n") < 600
    translated.check([(1, 1, 1), (47, 33, 29), (40, 9, 47)])
