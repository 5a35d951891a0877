"""An array is dead after a nest only if neither other code nor the nest's own next run can read it."""

import pytest

from polygen.cli import main
from tests.support import SMALL_TILES, program

EACH = "for (int i = 0; i < n; i++)"
CHAIN = "for (int i = 0; i <= n; i++) w[i] = 2 * x[i];\nfor (int i = 0; i < n; i++) y[i] = w[i] + w[i + 1];"


def kernel(loops=CHAIN, *, top="static double w[64];", before="", after="", end="", sizes="int n, int m"):
    body = f"{before}\n#pragma scop\n{loops}\n#pragma endscop\n{after}"
    return f"{top}\nvoid f({sizes}, double *x, double *y, int *at) {{\n{body}\n}}\n{end}\n"


DEAD = {
    "at file scope": kernel(),
    "in the function": kernel(top="", before="static double w[64];", end="int g(int w) { return w; }"),
    "aligned, beside another": kernel(top="static double v[3] = {1}, w[64] __attribute__((aligned(64)));"),
    "behind a macro": kernel(CHAIN.replace("w[i]", "W(i)"), top="static double w[64];\n#define W(i) w[i]"),
    "static by a macro": kernel(top="#ifndef LOCAL\n#define LOCAL static\n#endif\nLOCAL double w[64];"),
    "static by a branch": kernel(top="#ifndef SHARED\nstatic\n#endif\ndouble w[64];"),
    "flat": kernel(f"{EACH} {{ for (int j = 0; j < m; j++) w[i * m + j] = x[j]; for (int j = 1; j < m; j++) y[j] += w[i * m + j - 1]; }}"),
    "sizes that cannot wrap": kernel("for (unsigned long i = 0; i < n; i++) w[i] = x[i]; for (unsigned long i = 0; i < n; i++) y[i] = w[i];", sizes="unsigned long n"),
    "stored on both sides": kernel(f"{EACH} if (x[i] > 1) w[i] = 1; else w[i] = x[i]; {EACH} y[i] = w[i];"),
}  # fmt: skip
LIVE = {
    "external": kernel(top="double w[64];"),
    "a result": kernel(f"{EACH} w[i] = x[i]; {EACH} w[i] *= y[i];"),
    "read later": kernel(end="double g(void) { return w[1]; }"),
    "address taken earlier": kernel(top="static double w[64], *q = w;"),
    "read in another branch": kernel(end="#ifdef DEBUG\ndouble g(void) { return w[1]; }\n#endif"),
    "read in a dropped argument": kernel(top="static double w[64];\n#define CHECK(c)", after="CHECK(w[0] > 0);"),
    "read by another definition of a macro": kernel(top="static double w[64];\n#ifdef DEBUG\n#define SHOW y[0] = w[0]\n#else\n#define SHOW\n#endif\n#define END SHOW", after="END;"),
    "pasted in another branch": kernel(CHAIN.replace("w[", "w1["), top="static double w1[64];\n#define W(k) w##k", after="#ifdef DEBUG\ny[0] = W(1)[0];\n#endif"),
    "before a skipped include": kernel(end='#ifdef DEBUG\n#include "show.h"\n#endif'),
    "used": kernel(top="static double w[64] __attribute__((used));"),
    "in a section": kernel(top='__attribute__((section("mine"))) static double w[64];'),
    "labelled": kernel(top='static double w[64] asm("other");'),
    "aliased": kernel(end='extern double v[64] __attribute__((alias("w")));'),
    "one element short": kernel(CHAIN.replace("<=", "<")),
    "short for some sizes": kernel(CHAIN.replace("<= n", "<= m")),
    "accumulated": kernel(f"{EACH} w[i] += x[i]; {EACH} y[i] = w[i];"),
    "stored if data says so": kernel(f"{EACH} if (x[i] > 1) w[i] = x[i]; {EACH} y[i] = w[i];"),
    "read anywhere": kernel(f"{EACH} w[i] = x[i]; {EACH} y[i] = w[at[i]];"),
    "a bound that may wrap": kernel("for (unsigned i = 0; i < n + 1; i++) w[i] = x[i]; for (unsigned i = 0; i < n && i < 9; i++) y[i] = w[i];", sizes="unsigned n"),
    "a wide bound that may wrap": kernel("for (unsigned long i = 0; i < n + 1; i++) w[i] = x[i]; for (unsigned long i = 0; i < n && i < 9; i++) y[i] = w[i];", sizes="unsigned long n"),
    "a bound that a store may change": kernel(f"{EACH} w[i] = x[i]; {EACH} at[i] = w[i];", top="static double w[64]; int n;", sizes="int m"),
}  # fmt: skip


def is_live(scop):
    (array,) = (array for array in scop.arrays if array.label.startswith("w"))
    return array.is_live_out


@pytest.mark.parametrize("text", DEAD.values(), ids=DEAD)
def test_a_static_intermediate_is_dead(models, text):
    assert [is_live(scop) for scop in models(text)] == [False]


@pytest.mark.parametrize("text", LIVE.values(), ids=LIVE)
def test_a_static_array_that_may_be_seen_is_live(models, text):
    assert [is_live(scop) for scop in models(text)] == [True]


def test_another_branch_of_a_header_may_read_it(models, tmp_path):
    text = kernel(end='#include "show.h"')
    (tmp_path / "show.h").write_text("#ifdef DEBUG\ndouble g(void) { return 1; }\n#endif\n")
    assert not is_live(*models(text))
    (tmp_path / "show.h").write_text("#ifdef DEBUG\ndouble g(void) { return w[1]; }\n#endif\n")
    assert is_live(*models(text))


@pytest.mark.parametrize("target", ["openmp", "sw26010pro"])
@pytest.mark.parametrize("declaration", ["double s[1] = {9};", "static double s[1] = {9};"])
def test_the_next_run_sees_what_this_one_left(translate, declaration, target):
    body = f"{EACH} x[i] += s[0];\n{EACH} {{ s[0] = y[i]; for (int j = 0; j < m; j++) s[0] += A[i][j]; y[i] = s[0]; }}"
    text = program(body, before=f"{declaration} while (p-- > 0) {{", after="}")

    translate(text, target=target, config=SMALL_TILES).check([(9, 5, 3)])


@pytest.mark.parametrize("target", ["openmp", "sw26010pro"])
def test_verify_does_not_compare_a_dead_array(tmp_path, capfd, target):
    rows = f"{EACH} {{ for (int j = 0; j < 9; j++) w[j] = x[i + j]; for (int j = 0; j < 9; j++) y[i] += w[8 - j]; }}"
    (tmp_path / "in.c").write_text(kernel(rows, sizes="int n"))

    assert main(["verify", str(tmp_path / "in.c"), "--target", target]) == 0
    assert "values of y in" in capfd.readouterr().out
