"""Work is cut for the threads that are there. These tests count it, and time nothing."""

import pytest

from polygen.schedule.planning.machine import Cpu
from tests.codegen.openmp.balance import CountedProgram
from tests.schedule.cpu.support import INNER, I, J, K, T

SOURCE = """void *calloc(unsigned long, unsigned long); int atoi(const char *);
int main(int argc, char **argv) {{
  int n = atoi(argv[1]), m = atoi(argv[2]), p = atoi(argv[3]), height = n > p ? n : p, width = m > p ? m : p;
  double (*A)[width] = calloc(height, sizeof *A), (*B)[width] = calloc(height, sizeof *B);
  double (*C)[width] = calloc(height, sizeof *C), *x = calloc(height + width, 8), *y = calloc(height + width, 8);
#pragma scop
{}
#pragma endscop
}}
"""
LOWER = f"{I} for (int j = 0; j <= i; j++)"


def smooth(target, source):
    return (
        f"{INNER} {target}[i][j] = {source}[i - 1][j] + {source}[i + 1][j] + {source}[i][j - 1] + {source}[i][j + 1];"
    )


# A nest and how its statements start. Then its sizes, its instances (None with padding), and the least share of the time
# of 8 and of 64 threads that they fill.
CASES = {
    "rows": (
        f"{I} {J} C[i][j] += A[i][j];",
        "C",
        [
            ((64, 20000, 1), 64 * 20000, 1, 1),
            ((3, 400000, 1), 3 * 400000, 0.95, 0.95),
            ((400000, 3, 1), 3 * 400000, 0.95, 0.95),
            ((33, 40000, 1), 33 * 40000, 0.95, 0.95),
        ],
    ),
    "jammed rows": (
        f"{I} {J} y[i] += A[i][j] * x[j];",
        r"y_partial_. \+|y\[i\]",
        [((1000, 1000, 1), 10**6, 0.95, 0.95)],
    ),
    "product": (f"{I} {J} {K} C[i][j] += A[i][k] * B[k][j];", "none", [((500, 500, 100), None, 0.9, 0.85)]),
    "stencil": (smooth("B", "A"), "B", [((1000, 1000, 1), 998 * 998, 0.95, 0.95)]),
    "triangle": (f"{LOWER} C[i][j] += x[i] * x[j];", "C", [((2000, 2000, 1), 1000 * 2001, 0.9, 0.9)]),
    "triangular product": (f"{LOWER} {K} C[i][j] += A[i][k] * A[j][k];", "none", [((500, 500, 100), None, 0.8, 0.8)]),
}


def counted(translate, monkeypatch, body, stores, cores):
    cpu = Cpu(
        vector_bits=256, vector_registers=16, cores=cores, l1_bytes=32 << 10, l2_bytes=512 << 10, l3_bytes=32 << 20
    )
    monkeypatch.setattr("polygen.targets.openmp.probe_cpu", lambda: cpu)
    return CountedProgram(translate(SOURCE.format(body)), stores)


@pytest.mark.parametrize(("body", "stores", "runs"), CASES.values(), ids=CASES)
def test_code_for_two_cores_keeps_many_threads_busy(translate, monkeypatch, body, stores, runs):
    program = counted(translate, monkeypatch, body, stores, cores=2)

    for sizes, instances, *shares in runs:
        alone, _ = program.count(sizes, 1)
        assert instances in (alone, None)
        for threads, least in zip((8, 64), shares, strict=True):
            work, share = program.count(sizes, threads)
            assert (work, share >= least) == (alone, True), (sizes, threads, share)


def test_a_short_last_tile_counts_as_short(translate, monkeypatch):
    body = f"{I} {J} for (int k = i + 1; k < n; k++) B[i][j] += A[k][i] * B[k][j];"
    program = counted(translate, monkeypatch, body, "B", cores=2)

    assert program.count((40, 1200, 1), 2)[1] >= 0.95


def test_a_wavefront_has_smaller_tiles_for_more_cores(translate, monkeypatch):
    program = counted(translate, monkeypatch, f"{T} {{ {smooth('B', 'A')} {smooth('A', 'B')} }}", "A|B", cores=64)

    work, share = program.count((2000, 12, 500), 64)
    assert work == 2 * 500 * 1998 * 10
    assert share >= 0.7
