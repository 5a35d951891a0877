"""However a band is cut, each instance runs once, and in its turn."""

import pytest

from polygen.codegen.c.runtime import paste_runtime
from polygen.scop.c.compiler import c_compiler
from tests.schedule.cpu.support import INTEGERS, NARROW, I, J, K, T
from tests.support import SANITIZED, SMALL_TILES, program, run

SIZES = [(0, 0, 0), (1, 1, 1), (2, 47, 3), (47, 2, 5), (40, 23, 37)]
UPDATE = "C[i][j] += A[i][j];"
# A nest, its config, and some text of the code that it should get.
NESTS = {
    "down from a bound": (
        f"for (int i = n - 1; i >= p; i--) for (int j = m - 1; j >= 0; j--) {UPDATE}",
        {},
        "j_down_first",
    ),
    "triangle": (f"{I} for (int j = i; j < m; j++) {UPDATE}", SMALL_TILES, "polygen_finely,"),
    "strides": (
        f"{I} {J} {{ if (i % 3 == 1 && j % 2 == 0) {UPDATE} if (i % 3 == 2) C[i][j] *= B[i][j]; }}",
        SMALL_TILES,
        "if (i_first <= ",
    ),
    "one row": (f"{I} {J} {{ {UPDATE} if (i == p) C[i][j] *= 3; }}", SMALL_TILES, "if (i_first <= "),
    "a buffer for a tile": (f"{I} {{ double s = 1; {J} s += A[i][j] * x[j]; y[i] += s; }}", {}, "i_first"),
    "fused products": (
        f"{I} {J} {{ C[i][j] *= 3; {K} C[i][j] += A[i][k] * A[k][j]; }} {I} {J} {K} B[i][j] += C[i][k] * A[k][j];",
        NARROW | {"register_rows": 3},
        "polygen_by_tiles,",
    ),
    "a total": (f"{I} {J} best += S[i][j];", SMALL_TILES, "reduction(+"),
    "turns": (
        f"{T} {{ {I} {J} C[i][j] += x[t] * A[i][j]; x[t + 1] = C[idx[t]][idx[t + 1]]; }}",
        {},
        "does_serial_step(&",
    ),
    "counters as values": (
        f"{I} {J} S[i][j] += (j - 30) * i + ((i - j) % 4 == 0 ? j : 2);",
        {},
        "linear(lane_counter)",
    ),
}


@pytest.mark.parametrize(("body", "config", "text"), NESTS.values(), ids=NESTS)
def test_any_number_of_threads_computes_the_same(translate, body, config, text):
    translated = translate(program(body, **INTEGERS), config=config)
    assert text in translated.body

    original, built = translated.reference(), translated.build(["-fno-sanitize=all"])
    for size in SIZES:
        expected = run([original, *size])
        for threads in ("1", "2", "7", "64"):
            assert run([built, *size], OMP_NUM_THREADS=threads) == expected, (size, threads)


# Cuts random boxes in every way, and prints how many edges are out of order or inside a grain.
RANDOM_CUTS = """
int printf(const char *, ...), rand(void);
int main(void) {
  long wrong = 0, inner = 0;
  for (int round = 0; round < 20000; round++) {
    struct polygen_axis axes[3] = {{0}};
    const int rank = 1 + rand() % 3;
    for (struct polygen_axis *axis = axes; axis < axes + rank; axis++) {
      const long low = rand() % 200 - 100, tile = 1 + rand() % 70;
      *axis = (struct polygen_axis){low, low - 5 + rand() % (1 << rand() % 14), tile, 1 + rand() % 9, rand() % 30, 1 + rand() % tile};
    }
    const long chunks = polygen_cut(axes, rank, rand() % 3, 1 + rand() % 70, 0, 0);
    long boxes = 1;
    for (struct polygen_axis *axis = axes; axis < axes + rank && chunks > 1; boxes *= axis++->parts)
      for (long part = 1; part < axis->parts; part++, inner++) {
        const long chunk = part * axis->stride, first = polygen_edge(axis, chunk, 0);
        wrong += first % axis->grain || first > polygen_edge(axis, chunk, 1) || first != polygen_edge(axis, chunk - 1, 1);
      }
    wrong += boxes != chunks;
  }
  printf("%ld %d", wrong, inner > 100000);
}
"""


def test_chunks_cover_any_box_once_and_end_at_grains(tmp_path):
    (source := tmp_path / "cuts.c").write_text(paste_runtime(["host/chunks.h"]) + RANDOM_CUTS)
    run([*c_compiler(), "-w", *SANITIZED, source, "-o", tmp_path / "cuts"])

    assert run([tmp_path / "cuts"]) == "0 1"


def test_a_time_loop_is_one_region(translate):
    body = translate(program(NESTS["turns"][0])).body

    assert body.count("#pragma omp parallel") == 1
    assert body.index("#pragma omp parallel") < body.index("for (long t = ")


def test_a_sum_of_bytes_is_left_to_the_compilers_own_vectors(translate):
    declarations = "static unsigned char P[48][48], Q[48][48]; int abs(int);"
    parts = {"before": "FILL(P, char); FILL(Q, char); int s = 7;", "after": "DUMP(s);"}
    translated = translate(program(f"{I} {J} s += abs(P[i][j] - Q[i][j]);", declarations=declarations, **parts))

    assert "reduction(+" in translated.body
    assert "omp simd" not in translated.body
    translated.check()


def test_the_narrowest_value_fills_a_vector(translate):
    text = program(f"{I} {J} C[i][j] = P[i][j] * 0.5;", declarations="static unsigned char P[48][48];")

    assert "simdlen(32)" in translate(text, vector_bits=256).body
