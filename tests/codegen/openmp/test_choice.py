"""The entry test's choice of a version: each one is right, and choosing leaves no trace."""

import shutil

import pytest

from tests.schedule.cpu.support import INNER, I, J, K, T
from tests.support import program, run
from tests.versions import BEST, IN_ORDER, forcing

PRODUCT = f"{I} {J} {K} C[i][j] += A[i][k] * B[k][j];"
COMPILERS = [
    pytest.param(name, marks=pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed"))
    for name in ("gcc", "clang")
]


@pytest.mark.parametrize(("position", "number", "has_memory"), [(BEST, "1", "1"), (IN_ORDER, "2", "0")])
def test_the_chosen_version_runs_and_allocates_only_for_itself(translate, position, number, has_memory):
    with forcing(position):
        translated = translate(program(PRODUCT), always_transform=False)
    translated.check()

    entry, trace = "if (runs_new_loops) {", 'printf("%d %ld %d ", version, threads, !!memory);'
    translated.output.write_text(translated.code.replace(entry, entry + trace))
    built = translated.build()
    for threads in "13":
        assert run([built, 9, 9, 9], OMP_NUM_THREADS=threads).split()[:3] == [number, threads, has_memory]


@pytest.mark.parametrize("limit", ["1", "2", "8"])
def test_a_time_loop_survives_a_team_that_is_smaller_than_it_asked_for(translate, limit):
    body = f"{T} {{ {I} for (int j = 0; j < t; j++) C[i][j] += x[t] * A[i][j]; x[t + 1] = C[idx[t]][idx[t + 1]]; }}"
    with forcing(IN_ORDER):
        translated = translate(program(body), always_transform=False)
    assert "does_serial_step(&" in translated.body

    printed = run([translated.build(), 5, 0, 40], OMP_NUM_THREADS="5", OMP_THREAD_LIMIT=limit)
    assert printed == run([translated.reference(), 5, 0, 40])


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_formulas_raise_no_flag_even_in_a_loop(translate, compiler):
    parts = {
        "declarations": "#include <fenv.h>\nstatic int N[48][48];",
        "before": "feclearexcept(FE_ALL_EXCEPT); for (int round = 0; round < p; round++) {",
        "after": 'printf("%d ", fetestexcept(FE_ALL_EXCEPT)); } DUMP(N);',
    }
    with forcing(BEST):
        translated = translate(program(f"{I} {J} N[j][i] += i;", **parts), always_transform=False)
    run([compiler, "-O2", "-w", translated.output, "-o", built := translated.path.with_name("flags"), "-lm"])

    assert run([built, 40, 23, 2]).split()[:2] == ["0", "0"]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("openmp", ["-fopenmp", "-fno-openmp"])
def test_versions_and_tasks_compile_without_warnings(translate, compiler, openmp):
    body = f"{PRODUCT}\n#pragma endscop\n#pragma scop\n{INNER} A[i][j] = (A[i - 1][j] + A[i][j - 1]) / w;"
    head = "void f(int n, int m, int p, double w, double A[n][p], double **B, double C[n][m])"
    translated = translate(f"{head} {{\n#pragma scop\n{body}\n#pragma endscop\n}}\n", always_transform=False)
    assert "runs_new_loops" in translated.body
    assert "omp task" in translated.body

    flags = "-std=c99 -pedantic -Wall -Wextra -Werror -Wno-unknown-pragmas -Wno-misleading-indentation".split()
    run([compiler, *flags, openmp, "-c", translated.output, "-o", translated.output.with_suffix(".o")])


def test_ranks_never_choose_between_sums_in_two_orders(translate, monkeypatch):
    window = f"{I} {J} {K} for (int l = 0; l < w; l++) O[i][j] += W[i][k][l] * X[k][j + l];"
    head = "void f(int n, int m, int p, int w, float O[n][m], float X[p][m + w], float W[n][p][w])"
    source = f"{head} {{\n#pragma scop\n{window}\n#pragma endscop\n}}\n"

    def print_rival(scope, choice, threads):
        return ["/* may run the original */" if choice.original else "/* always runs new loops */"]

    monkeypatch.setattr("polygen.codegen.openmp.block.print_choice", print_rival)
    assert "may run the original" in translate(source, always_transform=False, fast_math=True).body
    body = translate(source, always_transform=False, fast_math=True, mpi=True).body
    assert "always runs new loops" in body
    assert "may run the original" not in body
