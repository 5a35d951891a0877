"""Worksharing loops of the user's own teams: whole parallel regions, and `omp for` loops of a team from outside."""

import pytest

from tests.support import EXACT, program, run

ROWS = "for (int i = 0; i < n; i++) "
PRODUCT = "for (i = 0; i < n; i++) for (j = 0; j < m; j++) { s = 0; for (k = 0; k < p; k++) s += A[i][k] * B[k][j]; C[i][j] = s; }"
SIZES = [(0, 0, 0), (1, 1, 1), (2, 5, 3), (17, 33, 9), (40, 23, 37)]


def check_with_threads(translated):
    """Both programs are built with OpenMP, so that private variables and each thread's own data count."""
    original, new = translated.reference(["-fopenmp"]), translated.build()
    for size in SIZES:
        assert run([new, *size]) == run([original, *size]), size
    run(
        [
            "cc",
            "-std=c99",
            "-Wall",
            "-Werror",
            "-Wno-unknown-pragmas",
            "-Wno-unused",
            *EXACT[1:],
            "-fsyntax-only",
            translated.output,
        ]
    )


REGIONS = {
    "two loops": "{\n#pragma omp for\n"
    + ROWS
    + "x[i] += y[i];\n#pragma omp for nowait\n"
    + ROWS
    + "y[i] = x[n - 1 - i]; }",
    "a time loop": "for (int t = 0; t < p; t++) {\n#pragma omp for\n"
    + ROWS
    + "x[i] += y[i + 1] / 4;\n#pragma omp single\nx[0] = t;\n#pragma omp for schedule(dynamic, 2)\n"
    + ROWS
    + "y[i] = x[i] / 2; }",
    "private variables": "private(j, k, s)\n{\n#pragma omp for\n" + PRODUCT + "\n#pragma omp barrier\n}",
    "a reduction": "{\n#pragma omp for reduction(+:count)\n" + ROWS + "count += idx[i]; }",
}
PARTS = {
    "before": "int i = 7, j = 8, k = 9, count = 1, most = 21; double s = 3;",
    "after": 'printf("%d %d %d %d %d %g", i, j, k, count, most, s);',
}


@pytest.mark.parametrize("block", REGIONS.values(), ids=REGIONS)
def test_a_whole_parallel_region_is_one_nest(translate, block):
    translated = translate(
        program("#pragma omp parallel" + (" " if block.startswith("private") else "\n") + block, **PARTS)
    )

    assert not translated.warnings
    assert translated.nest["parallel"]
    check_with_threads(translated)


SHARED = {
    "private variables": "private(j, k, s)\n" + PRODUCT,
    "dynamic": "schedule(dynamic, 3) private(j, k, s)\n" + PRODUCT,
    "downward in steps": "nowait\nfor (int row = n; row >= 2; row -= 3) for (int column = 0; column < m; column++) A[row][column] += 1;",
    "reductions": "reduction(+:count) reduction(max:most)\n"
    + ROWS
    + "{ count += idx[i]; most = idx[i] > most ? idx[i] : most; }",
    "collapsed": "collapse(2) private(k, s)\n" + PRODUCT,
    "three collapsed, with a last value": "collapse(3) lastprivate(j, s) schedule(dynamic)\n"
    + "for (i = 0; i <= n; i++) { for (j = m; j >= 0; j -= 2) for (int k = 0; k < 3; k++) { s = A[i][j] + k; D[i][j][k] = s; } }",
    "chunks in turn": "schedule(static, 1 + p) collapse(2) nowait\n"
    + ROWS
    + "for (int j = 0; j < m; j++) A[i][j] += mine[0];",
    "a running maximum, in octal steps": "reduction(max:most) schedule(static, k) private(k)\n"
    + "for (int i = 0; i < n; i += 010) { k = idx[i]; most = k > most ? k : most; x[i] = most; }",
    "firstprivate": "firstprivate(s)\n" + ROWS + "x[i] *= s;",
    "each thread's own data": "schedule(static) nowait\n"
    + ROWS
    + "{ mine[i] = x[i] + 1; }\n#pragma omp for schedule(static)\n"
    + "for (int i = 0; i < n; i++) { y[i] = mine[i]; volatile int stays = 0; }",
}


@pytest.mark.parametrize("always_transform", [True, False])
@pytest.mark.parametrize("loop", SHARED.values(), ids=SHARED)
def test_each_thread_runs_new_loops_on_its_own_iterations(translate, loop, always_transform):
    scratch = "int omp_get_thread_num(void);\nstatic double D[48][48][3], mine[48];\n#pragma omp threadprivate(mine)\n"
    parts = {
        "before": PARTS["before"] + "\n#pragma omp parallel\n{ mine[0] = omp_get_thread_num();",
        "after": "} DUMP(D);" + PARTS["after"],
    }
    translated = translate(
        program("#pragma omp for " + loop, declarations=scratch, **parts), always_transform=always_transform
    )

    assert translated.region["status"] == "optimized"
    assert "num_threads" not in translated.body
    assert "each thread runs its own iterations" in translated.body or not always_transform
    check_with_threads(translated)


def test_an_orphaned_product_gets_a_micro_kernel(translate):
    kernel = (
        "static void f(int n, int m, int p) { int i, j, k; double s;\n#pragma scop\n#pragma omp for\n"
        + PRODUCT
        + "\n#pragma endscop\n}"
    )
    translated = translate(program("", declarations=kernel, before="\n#pragma omp parallel\nf(n, m, p);\nf(p, n, m);"))

    assert translated.regions[0]["register_tiled"]
    check_with_threads(translated)


def test_what_every_thread_stores_keeps_the_team(translate):
    body = (
        "#pragma omp parallel num_threads(3) reduction(+:count)\n{ count += 1;\n#pragma omp for\n"
        + ROWS
        + "x[i] += 1; }"
    )
    translated = translate(program(body, **PARTS))

    assert "every thread of this team stores to 'count'" in translated.region["reason"]
    assert "each thread runs its own iterations" in translated.body
    check_with_threads(translated)


@pytest.mark.parametrize("clause", ["schedule(runtime)", "ordered"])
def test_a_loop_with_another_clause_is_refused(translate, clause):
    body = f"#pragma omp for {clause}\nfor (i = 0; i < n + 1; i++) for (int j = 0; j < m + 1; j++) A[i][j] += 1;"
    translated = translate(program(body, before="int i = 0;\n#pragma omp parallel\n{", after="}"))

    assert "has the clause" in translated.region["reason"]
    check_with_threads(translated)


@pytest.mark.parametrize("defines", [[], ["THREADS"]])
def test_a_directive_that_shares_its_if_with_a_statement(translate, defines):
    body = '#ifdef THREADS\natoi("");\n#pragma omp parallel for\n#endif\n' + ROWS + "x[i] += y[i];"
    translated = translate(program(body), defines=defines)

    assert not translated.warnings
    assert translated.nest["parallel"]
    translated.check()
    if defines:
        translated.check(flags=[])
