"""When the new loops, threads and extra memory are used."""

import math
import re
from dataclasses import replace

import pytest

from polygen.schedule.cpu.packing import Blocking
from polygen.schedule.cpu.sizes import CpuSizes
from polygen.schedule.planning.config import Config
from polygen.schedule.planning.machine import Cpu
from tests.schedule.cpu.support import INNER, NARROW, SIZES, I, J, K, T
from tests.support import program, run

PRODUCT = f"{I} {J} {K} C[i][j] += A[i][k] * B[k][j];"
STENCIL = (
    f"{T} {{ {INNER} B[i][j] = (A[i - 1][j] + A[i][j + 1]) / 2; {INNER} A[i][j] = (B[i + 1][j] + B[i][j - 1]) / 2; }}"
)
# Stands in front of the C library, to count threads and to refuse memory.
SPIES = r"""
#include <stdio.h>
#include <stdlib.h>
void *__real_calloc(size_t, size_t);
void *__wrap_calloc(size_t count, size_t size) {
  fprintf(stderr, "bytes %zu\n", count * size);
  return getenv("NO_MEMORY") ? NULL : __real_calloc(count, size);
}
void *__real_malloc(size_t);
void *__wrap_malloc(size_t size) {
  fprintf(stderr, "bytes %zu\n", size);
  return getenv("NO_MEMORY") ? NULL : __real_malloc(size);
}
void __real_GOMP_parallel(void *, void *, unsigned, unsigned);
void __wrap_GOMP_parallel(void *body, void *data, unsigned threads, unsigned flags) {
  fprintf(stderr, threads == 1 ? "alone\n" : "team\n");
  __real_GOMP_parallel(body, data, threads, flags);
}
"""


def observed(translated, size, **environment):
    """What the spies saw in a run that gives the original's results."""
    folder = translated.path.parent
    if not (spied := folder / "spied").exists():
        (folder / "spies.c").write_text(SPIES)
        wraps = "-Wl,--wrap=calloc,--wrap=malloc,--wrap=GOMP_parallel"
        run(["gcc", "-O1", "-fopenmp", "-w", translated.output, folder / "spies.c", wraps, "-o", spied])
        translated.reference()
    log = folder / "log"
    assert run(["sh", "-c", '"$@" 2>"$0"', log, spied, *size], **environment) == run([folder / "original", *size])
    return log.read_text().split()


def test_small_sizes_run_the_original_loops_and_only_large_ones_get_threads(translate):
    translated = translate(program(STENCIL, size=600), always_transform=False)

    assert observed(translated, (30, 30, 20)) == []
    assert observed(translated, (600, 600, 40)) == ["team", "team"]  # the first looks for stubs


def test_a_nest_that_gains_on_one_thread_starts_no_others_while_it_is_small(translate):
    translated = translate(program(f"{J} {I} A[i][j] += B[i][j];", size=1500), always_transform=False)

    assert observed(translated, (400, 400, 0)) == ["alone"]
    assert observed(translated, (1500, 1500, 0)) == ["team", "team"]


def test_a_failed_allocation_runs_the_original_loops(translate):
    translated = translate(program(PRODUCT))

    assert observed(translated, (40, 23, 37)).count("team") == 2
    assert observed(translated, (40, 23, 37), NO_MEMORY="1").count("team") == 1


def test_a_temporary_that_would_outgrow_the_arrays_is_not_allocated(translate):
    row = "for (int j = 0; j < n; j++)"
    body = f"{I} {{ double w[2500]; {row} {{ w[j] = 0; {K} w[j] += P[i][k] * P[j][k]; }} {row} Q[i] += w[j] * w[n - 1 - j]; }}"
    text = program(body, declarations="static double P[2500][8], Q[2500];", before="FILL(P, double);", after="DUMP(Q);")
    translated = translate(text, always_transform=False, config={"tile": 512})

    assert "bytes" in observed(translated, (250, 0, 8))
    assert "bytes" not in observed(translated, (2500, 0, 8))


def test_distances_that_feed_a_search_take_one_tile_of_memory(translate):
    search = f"{{ double s = 0; {K} s += A[i][k] * B[j][k]; if (s < least) {{ least = s; idx[i] = j; }} }}"
    translated = translate(program(f"{I} {{ double least = 99; {J} {search} }}"), config=NARROW)

    assert "double s_[16][16];" in translated.code
    translated.check(SIZES)


def test_a_pure_recurrence_stays_as_written(translate):
    text = program("for (int i = 1; i < n; i++) x[i] = x[i - 1] / 2 + y[i];")
    translated = translate(text, always_transform=False)

    assert translated.code == text
    assert "no other order would be faster" in translated.nest["remarks"][-1]


MACHINES = {
    "small": Cpu(
        vector_bits=128, vector_registers=16, cores=1, l1_bytes=16 << 10, l2_bytes=128 << 10, l3_bytes=32 << 20
    ),
    "wide": Cpu(vector_bits=512, vector_registers=32, cores=64, l1_bytes=48 << 10, l2_bytes=2 << 20, l3_bytes=32 << 20),
    "many": Cpu(
        vector_bits=256, vector_registers=16, cores=192, l1_bytes=32 << 10, l2_bytes=512 << 10, l3_bytes=32 << 20
    ),
}


@pytest.mark.parametrize("cpu", MACHINES.values(), ids=MACHINES)
def test_tiles_follow_the_machine(translate, monkeypatch, cpu):
    monkeypatch.setattr("polygen.targets.openmp.probe_cpu", lambda: cpu)
    translated = translate(program(f"{PRODUCT} {STENCIL}"))
    panels = int(re.search(r"thread_bytes = (\d+)", translated.code)[1])
    rows, columns = (int(re.search(rf"floor_div\({loop}_first, (\d+)", translated.code)[1]) for loop in "ij")

    assert panels <= 1.5 * cpu.l2_bytes
    assert (2000 // rows) * (2000 // columns) >= 2 * cpu.cores
    translated.check(SIZES)


def test_a_loop_too_short_for_threads_uses_its_own_buffer_inside_the_callers_team(translate):
    rows = f"{I} {{ double w[1000]; {J} w[j] = A[i][j] + x[t]; {J} A[i][j] = w[m - 1 - j] / 2; }}"
    text = program(f"{T} {{ {rows} x[t + 1] = A[0][0] + A[n - 1][0]; }}", size=700)
    team = "#pragma omp parallel for num_threads(8)\nfor (int turn = 0; turn < 8; turn++) if (turn == 7) {\n"
    text = text.replace("#pragma scop", f"{team}#pragma scop").replace("endscop", "endscop\n}")
    translated = translate(text, always_transform=False, config={"tile": 8})

    assert "w_offset" in translated.code
    translated.check([(4, 700, 600)])


@pytest.mark.parametrize(("rows", "tiles"), [(40, 1), (200, 3), (1000, 4)])
def test_a_product_of_known_size_has_equal_tiles_for_all_the_cores(rows, tiles):
    sizes = CpuSizes(replace(MACHINES["small"], cores=2), Config())
    tile = sizes.row_tile(Blocking(rows=4, vectors=2, lanes=4, steps=64, columns=256), (rows, 100))

    assert math.ceil(rows / tile) == tiles
    assert tile % 4 == 0
    assert tiles == 1 or tiles * tile - rows < 4 * tiles


def test_a_shared_buffer_needs_no_thread_count(translate):
    body = """for (int i = 0; i < n; i++) {
      for (int j = 0; j < m; j++) { x[j] = 0; for (int k = 0; k < m; k++) x[j] += A[i][k] * B[k][j]; }
      for (int j = 0; j < m; j++) A[i][j] = x[j];
    }"""
    translated = translate(program(body), always_transform=False, config={"register_tiles": 0, "fuse": 0})

    assert "malloc" in translated.code
    translated.check([(47, 45, 0)])
