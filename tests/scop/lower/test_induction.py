"""Indices and pointers that run along with the loops, steps and divisors from run time, and everyday spellings."""

import pytest

from tests.scop.lower.support import check_modelled, falls_back
from tests.support import program

ROWS = "for (int i = 0; i < n; i++) "
CELLS = ROWS + "for (int j = 0; j < m; j++) "
PARTS = {
    "declarations": "static _Thread_local double line[48], last;",
    "before": "int k = 2; unsigned long u = 0; double *flat = &C[0][0], *out = flat + 2, *a = x, *b = y, *c = A[0], *old = 0; void *raw = B;",
    "after": 'printf("%d %lu %ld %g %g %g %d", k, u, (long)(out - flat), *a, *b, *c, old == x); DUMP(line); DUMP(last);',
}

RUNNING = {
    "running index": CELLS + "flat[k++] = A[i][j];",
    "two stores a turn": CELLS + "if (m > 30 || n > 30) { flat[u++] = A[i][j]; flat[u] = i; u += 1; }",
    "index in the header": ROWS + "for (int j = 0; j < m; j++, k += 1) flat[k] = A[i][j];",
    "step from run time": ROWS + "{ flat[k] = x[i]; k = k + m + 1; }",
    "falling index": "for (int i = n; i > 0; --i) flat[100 + --k] = x[i];",
    "index as a value": CELLS + "A[i][j] = k++;",
    "packed triangle": ROWS + "for (int j = 0; j <= i; j++) flat[k++] = A[i][j];",
    "packed triangle that is read": ROWS + "for (int j = i; j < n; j++) A[i][j] = flat[u++];",
    "index that starts from data": ROWS
    + "{ int at = order[i] * 48; for (int j = 0; j < m; j++) flat[at++] = A[i][j]; }",
    "moving pointer": CELLS + "*out++ = A[i][j];",
    "pointer for each row": ROWS
    + "{ const double *from = A[i]; double *to = &B[i][m]; for (int j = 0; j < m; j++) *--to = *from++; }",
    "pointer as the counter": "for (double *at = x; at < x + n; at++) *at += at[0] * 2;",
    "pointer up to another": ROWS + "{ double *at = A[i], *end = A[i] + m; while (at != end) *at++ *= x[i]; }",
    "pointer that is used twice": ROWS + "{ double *at = A[i]; at[0] += 1; at = B[i] + 1; at[0] += at[-1]; }",
    "pointer chosen by the counter": "for (int t = 0; t < p; t++) { double *from = t % 2 ? x : y, *to = t % 2 ? y : x; for (int i = 1; i < n; i++) to[i] = from[i] / 2 + from[i - 1]; }",
    "pointer chosen by data": ROWS
    + "{ double *row; if (x[i] > 1) row = A[i]; else row = B[i]; for (int j = 0; j < m; j++) row[j] += 1; }",
    "pointer chosen in place": ROWS + "x[i] = (idx[i] > 20 ? A : B)[i][1];",
    "swapped pointers": "for (int t = 0; t < p; t++) { for (int i = 1; i < n; i++) b[i] = a[i] / 2 + a[i - 1] / 3; old = a; a = b; b = old; }",
    "rotated pointers": "for (int t = 0; t < p; t++) { double *keep = a; a = b; b = c; c = keep; for (int i = 1; i < n; i++) c[i] = b[i] / 2 - a[i - 1] / 3; }",
    "loop with a run-time step": "for (int i = 1; i <= n; i += m + 1) x[i] += y[i];",
    "falling by a run-time step": "for (int i = n; i > 0; i -= p + 1) x[i] += y[i - 1];",
    "butterflies": "for (int lane = 0; lane < p / 4; lane++) for (int at = lane; at < p / 4 * 8; at += p / 4 * 2) flat[at] += flat[at + p / 4];",
    "flat counter": "for (int e = 0; e < n * m; e++) A[e % m][e / m] += flat[e];",
    "flat counter in three parts": "for (int e = 0; e < k * n * m; e++) flat[e / (n * m) + e / m % n * k + e % m * n * k] = e;",
    "flat counter that later code reads": "for (k = 0; k < n * m; k++) { int i = k / n, j = k % n; A[j][i] = k; }",
    "real bounds": "for (int i = 0; i < 1e1; i++) for (int j = 0; n / 2.0 >= j; j++) if (j > 0.3f * m) A[i][j] += 1;",
    "tests joined by bits": ROWS + "for (int j = 0; (j < m) & ((j < i) | (j < 2)); j++) A[i][j] += 1;",
    "aligned local array": ROWS + "{ double t[2] __attribute__((aligned(32))) = {x[i], y[i]}; x[i] = t[0] * t[1]; }",
    "cast in place": ROWS + "((double *)raw)[i] += ((const double *)A)[48 * i + 1];",
    "cast to bytes": ROWS + "{ unsigned char *bytes = raw; bytes[8 * i] ^= 1; }",
    "thread-local scratch": ROWS
    + "{ for (int j = 0; j < m; j++) line[j] = last = A[i][j] * 2; for (int j = 1; j < m; j++) B[i][j] = line[j] - line[j - 1]; }",
}


@pytest.mark.parametrize("body", RUNNING.values(), ids=RUNNING)
def test_loops_get_threads(translate, body):
    translated = check_modelled(translate, body, **PARTS)

    assert "checks_pass" not in translated.body or not falls_back(translated, 40, 23, 37)


@pytest.mark.parametrize("target", ["cuda", "sw26010pro"])
@pytest.mark.parametrize("body", RUNNING.values(), ids=RUNNING)
def test_devices_compute_the_same(translate, body, target):
    check_modelled(translate, body, **PARTS, target=target)


def test_an_index_that_data_advances_keeps_its_order(translate):
    check_modelled(translate, ROWS + "if (x[i] > 1) y[k++] = x[i];", is_parallel=False, **PARTS)


def test_a_time_loop_that_swaps_its_arrays_is_tiled(translate):
    assert check_modelled(translate, RUNNING["swapped pointers"], **PARTS).nest["tiled"]


def test_a_flat_loop_that_ends_inside_a_row_runs_as_written(translate):
    translated = check_modelled(translate, "for (int e = 0; e < n; e++) A[e / (m + 1)][e % (m + 1)] += e;")

    assert falls_back(translated, 40, 6, 0)
    assert not falls_back(translated, 40, 7, 0)


def test_a_pointer_that_data_moves_is_refused(translate):
    translated = translate(program(ROWS + "if (x[i] > 1) *out++ = x[i];", **PARTS))

    assert "data decides how far" in translated.region["reason"]
    translated.check()


def test_type_generic_math_picks_the_same_functions(translate):
    body = (
        ROWS
        + "x[i] = pow(sqrt((float)x[i]), 2) + fabs((long double)y[i]) + ldexp((float)y[i], i) + fpclassify(x[i] - 1);"
    )
    translated = translate("#include <tgmath.h>\n" + program(body))

    assert translated.nest["parallel"]
    assert all(f"{name}(" in translated.body for name in ("pow", "sqrtf", "fabsl", "ldexpf"))
    translated.check()


def test_old_style_parameters_are_int_by_default(translate):
    kernel = "static void f(v, count, by) double *v; {\n#pragma scop\nfor (int i = 0; i < count; i++) v[i] *= by;\n#pragma endscop\n}"
    translated = translate(program("", declarations=kernel, before="f(x, n, m);"))

    assert translated.regions[0]["parallel"]
    translated.check()
