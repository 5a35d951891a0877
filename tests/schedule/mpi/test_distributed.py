"""With --distribute, a rank keeps its block and halo, and nothing is gathered."""

import pytest

import polygen
from tests.schedule.mpi.support import COUNTER, needs_mpi, run_on_ranks
from tests.support import EXACT, PRELUDE, ROOT, program, run

HEAT = (ROOT / "examples" / "mpi" / "heat.c").read_text()
HEADERS = "#include <stdlib.h>\n#include <string.h>\n"


@needs_mpi
def test_the_example_exchanges_only_halos_and_its_memory_falls(translate):
    peak = 'struct rusage usage; getrusage(RUSAGE_SELF, &usage); printf("%ld\\n", usage.ru_maxrss); free(u);'
    text = "#include <sys/resource.h>\n" + HEAT.replace("free(u);", peak)
    translated = translate(text, mpi=True, distribute=["u", "next", "swap"], fast_math=True)
    program = translated.output.with_suffix("")
    polygen.targets.toolchain.build(translated.output, program, "openmp", mpi=True, extra=[*EXACT, "-O1", str(COUNTER)])

    assert translated.regions[0]["overlapped"]
    ran = run_on_ranks(program, 4, 30, 5)
    assert {output.splitlines()[0] for output in ran.outputs} == {run([translated.reference(), 30, 5]).splitlines()[0]}
    assert ran.bytes_by_pair == {(a, a ^ side): 5 * 14 * 28 * 8 for a in range(4) for side in (1, 2)}
    assert [call.bytes for call in ran.calls if call.name == "broadcast"] == [8] * 4  # the element that is printed

    def megabytes(ranks, n):
        return max(int(output.split()[-1]) for output in run_on_ranks(program, ranks, n, 2).outputs) / 1024

    whole = 2 * 200**3 * 8 / 2**20
    assert megabytes(1, 200) - megabytes(1, 3) > 0.9 * whole
    assert megabytes(4, 200) - megabytes(4, 3) < 0.3 * whole


def test_any_affine_use_is_right_whatever_the_owners(spread):
    text = f"""{HEADERS}{PRELUDE}
double *flat;
int main(int argc, char **argv) {{
  const int n = atoi(argv[1]);
  double (*a)[n + 1] = calloc(n + 1, sizeof *a), column[40] = {{0}};
  flat = (double *)aligned_alloc(8, sizeof(double) * n * n);
#pragma omp parallel for
  for (int i = 0; i <= n; i++)
    for (int j = 0; j < n; j++)
      a[i][j] = 1 + (i * 7 + j * 3) % 11;
  for (int i = 0; i < n * n; i++)
    flat[i] = random_();
#pragma scop
  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) flat[i * n + j] += a[j][(i + 1) % n];
  for (int i = 1; i < n; i++) for (int j = 1; j < n; j++) a[i][j] = a[i - 1][j] / a[i][j - 1] + flat[i * n + j];
#pragma endscop
  a[n / 2][0] += flat[n * n - 1];
#pragma scop
  for (int i = 0; i <= n; i++) column[i] = a[i][0] + a[n - i][n - 1] + a[i][n];
#pragma endscop
#pragma scop
  for (int i = 0; i < n * n; i++) column[39] += i * flat[i];
#pragma endscop
  DUMP(column);
  free(a), free(flat);
  return 0;
}}"""
    built = spread(text, distribute=["a", "flat"], config={"strip": 4, "tiling": 0})

    for ranks, n, grid in ((3, 17, ""), (4, 22, "2x2"), (5, 2, "")):
        built.on(ranks, n, grid=grid)


@needs_mpi
def test_a_build_may_give_a_tiny_loop_another_length(translate):
    text = HEADERS + program(
        "for (int i = 0; i < n; i++) for (int c = 0; c < CHANNELS; c++) a[i][c] = A[i][c] * c;",
        declarations="#ifndef CHANNELS\n#define CHANNELS 3\n#endif",
        before="double (*a)[8] = calloc(48, sizeof *a);",
        after="x[0] = a[9][4]; free(a);",
    )
    translated, flags = translate(text, mpi=True, distribute=["a"]), ["-DCHANNELS=5"]

    ran = run_on_ranks(translated.build([*flags, str(COUNTER)]), 2, 20, 0, 0)
    assert ran.outputs == [run([translated.reference(flags), 20, 0, 0])] * 2


@needs_mpi
def test_a_failed_safety_test_stops_the_program(translate):
    text = HEAT.replace("step(n, u, next);", "step(n, u, u);").replace(
        "#pragma scop\n  for (int i = 0", "  for (int i = 0"
    )
    text = text.replace("0 ? 100 : 0;\n#pragma endscop", "0;").replace("u[i][j][k];\n#pragma endscop", "u[i][j][k];")
    program = translate(text, mpi=True, distribute=["u", "next", "swap"], config={"tiling": 0}).build()

    with pytest.raises(AssertionError, match="use a distributed array, and fail a safety test"):
        run_on_ranks(program, 1, 5, 1)


@pytest.mark.parametrize(
    ("use", "complaint"),
    [
        ("memset(a, 0, 8);", "no ordinary pointer"),
        ("double (*b)[9] = a;", "no ordinary pointer"),
        ("a++;", "no ordinary pointer"),
        ("if (**a) return;", "no ordinary pointer"),
        ("memset(a[1], 0, 8);", "its rows have no address"),
        ("memset((void *)&(a[1][0]), 0, 8);", "it has no address"),
        ("CORNER = 1;", "a macro or a header cannot use it"),
        ("CLEAR(a[0][0]);", "a macro cannot store to it"),
        ("a = realloc(0, 8);", "has to see its allocation"),
        ("a = malloc(99) + 1;", "has to see its allocation"),
        ("double a[9][9];", "it cannot be declared whole"),
        ("double **a;", "it cannot have this type"),
        ("double b[9][9]; f(b);", "every call of 'f' has to pass it a distributed array"),
    ],
)
def test_other_uses_are_located_errors(translate, use, complaint):
    text = f"{HEADERS}#define CORNER a[0][0]\n#define CLEAR(x) (x) = 0\nvoid f(double a[][9]) {{\n  a[1][1] = sizeof a[0];\n  {{ {use} }}\n}}\n"

    with pytest.raises(polygen.PolygenError, match=complaint) as caught:
        translate(text, mpi=True, distribute=["a"])
    assert caught.value.diagnostic.span.line == 7


OPTIONAL = r"""#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef DEFINED
#define HOOK u[60] = 42
#else
#define HOOK
#endif
#ifdef SHOWN
#define SHOW(x) printf("%g\n", x)
#else
#define SHOW(x)
#endif
#ifdef CLEARED
#define USE(x) (x) = 0
#else
#define USE(x) (void)(x)
#endif
#define CORNER u[0]
int main(void) {
  struct { int u; } other = {1};
  double *u = malloc(100 * sizeof *u);
#pragma scop
  for (int i = 0; i < 100; i++) u[i] = i;
#pragma endscop
#if STORED > 1
  u[60] = 42;
#elif defined INDIRECT
  CORNER = 1;
#elif defined INCLUDED
#include "more.h"
#elif defined HARMLESS
  other.u = 1;
#endif
  HOOK;
#ifdef GIVEN
  GIVEN;
#endif
  SHOW(u[70]);
  USE(u[60]);
  assert(u && u[2] == 2);
  return printf("%g %d %d\n", u[60], other.u, __LINE__) < 0;
}"""


@needs_mpi
def test_a_build_that_has_other_uses_does_not_compile(translate, tmp_path):
    (tmp_path / "more.h").write_text("u[1] = 0;\n")
    translated = translate(OPTIONAL, mpi=True, distribute=["u"], include_dirs=[tmp_path])

    program = translated.build(["-DHARMLESS", "-DSTORED=1", "-DGIVEN=(void)0", "-DNDEBUG"])
    assert run_on_ranks(program, 2).outputs == [run([translated.reference()])] * 2
    for option in ("STORED=2", "INDIRECT", "INCLUDED", "DEFINED", "SHOWN", "CLEARED", "GIVEN=u[1]=0"):
        with pytest.raises(AssertionError, match="polygen saw"):
            translated.build([f"-D{option}", f"-I{tmp_path}", "-fsyntax-only"])


def test_an_unknown_name_is_an_error(translate):
    with pytest.raises(polygen.PolygenError, match="has no array 'v' to distribute"):
        translate("void f(double *u, int v) {}", mpi=True, distribute=["u", "v"])


def test_a_gather_falls_back_on_single_elements_with_a_warning(translate):
    body = "#pragma scop\nfor (int i = 0; i < n; i++) y[i] = x[at[i]];\n#pragma endscop\n"
    translated = translate(f"void f(int n, double *x, double *y, int *at) {{\n{body}}}", mpi=True, distribute=["x"])

    assert "a subscript of it is not linear" in translated.warnings[0].message
    assert '__polygen_mpi_load(x, "x", &x[at[i]], 1' in translated.code
