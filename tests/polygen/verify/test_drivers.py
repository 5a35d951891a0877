"""`polygen verify` on files without a main."""

import re

import pytest


def kernel(signature, loops, *, declarations="", before="", after=""):
    return f"{declarations}\n{signature}\n{{\n{before}\n#pragma scop\n{loops}\n#pragma endscop\n{after}\n}}\n"


# The names say nothing about which integer is a size and which a leading dimension.
SCALE = kernel(
    "static inline void scale(size_t a, size_t b, int c, float d, const float *e, float *f)",
    "for (size_t i = 0; i < b; i++) for (int j = 0; j < c; j++) f[i * a + j] = d * e[j];",
    declarations="#include <math.h>\n#include <stddef.h>",
)


def largest(name, result):
    return int(re.search(rf"\b{name} = \d+\.\.(\d+)", result.out)[1])


def test_leading_dimensions_leave_room_for_rows(verify):
    result = verify(SCALE)

    assert (result.status, result.err) == (0, "")
    assert "b = 0.." in result.out
    assert largest("a", result) > largest("c", result) > 1024


def test_a_last_bit_beyond_the_first_tiles_is_caught(verify):
    result = verify(SCALE, then="if (b && c > 600) f[600] = nextafterf(f[600], 9);")

    assert result.status == 1
    assert re.search(r"error: f\[0 \* a \+ 600\] differs in run 1 of these loops, in the call scale\(a = ", result.err)


@pytest.mark.parametrize(
    ("stray", "element"),
    [("if (b && c) ((float *)e)[0] = 0;", "e[0]"), ("if (!b) f[0] = 0;", "f[0]"), ("f[-1] = 0;", "f[-1]")],
)
def test_a_store_outside_the_footprint_is_caught(verify, stray, element):
    assert f"error: {element} differs, in the call scale(" in verify(SCALE, then=stray).err


@pytest.mark.slow
def test_row_pointers_index_arrays_and_results(verify):
    text = kernel(
        "double gather(int n, int m, double **rows, const int *at, double out[n][m])",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) out[i][j] = rows[i][j] * weights[at[j]];",
        declarations="extern double weights[50];",
        before="double first = 1;",
        after="return first;",
    )
    result = verify(text)

    assert (result.status, result.err) == (0, "")
    assert "error: rows[2][1] differs" in verify(text, then="if (n > 2 && m > 1) rows[2][1] = 0;").err
    assert "error: the result differs" in verify(text, then="first = 2;").err


def test_sizes_shrink_to_fit_fixed_arrays(verify):
    text = kernel(
        "void smooth(int m)",
        "for (int i = 0; i < n; i++) for (int j = 1; j < m; j++) B[i][j] = A[i][j - 1] + A[i][j];",
        declarations="static int n;\nstatic double A[300][10], B[300][10];",
    )
    result = verify(text)

    assert (result.status, result.err) == (0, "")
    n, m = map(int, re.search(r"the largest with n = (\d+), m = (\d+)", result.out).groups())
    assert 200 < n <= 300
    assert 5 < m <= 10


def test_a_parameter_that_cannot_be_made_up_is_refused(verify):
    text = kernel(
        "void clear(struct vector *v)",
        "for (int i = 0; i < v->n; i++) v->data[i] = 0;",
        declarations="struct vector { int n; double *data; };",
    )
    result = verify(text)

    assert result.status == 1
    assert "'v' leads to something that is a struct [no-driver]" in result.err
    assert "help: write a main" in result.err


def test_a_function_that_rejects_every_call_is_no_success(verify):
    text = kernel(
        "void clear(int n, double *x)",
        "for (int i = 0; i < n; i++) x[i] = 0;",
        declarations="#include <assert.h>",
        before="assert(n == 12345);",
    )
    result = verify(text)

    assert result.status == 1
    assert "the original 'clear' fails on made-up data" in result.err
    assert "n == 12345" in result.err
