"""Loops whose iterations have control of their own: `while`, `switch`, jumps, and bounds that are read from data."""

import pytest

from tests.scop.lower.support import FILL_TABLES, TABLES, check_modelled, falls_back
from tests.support import program

ROWS = "for (int i = 0; i < n; i++) "
SPARSE = "for (int e = start[i]; e < start[i + 1]; e++) "

CONTROL = {
    "while": ROWS + "{ double v = x[i]; int k = 0; while (v < 9) { v *= 1.5; k++; } y[i] = v; idx[i] = k; }",
    "do": ROWS + "{ double v = x[i]; do { v *= 1.7; if (v < 2) continue; v += 1; } while (v < 9); y[i] = v; }",
    "do with a variable from outside": ROWS + "{ do { s = x[i] *= 1.5; } while (s < 9); y[i] = s; }",
    "endless for": ROWS + "for (;;) { x[i] *= 2; if (x[i] > 7) break; y[i] += 1; }",
    "break": ROWS + "{ int j; for (j = 0; j < m; j++) if (A[i][j] > 1.3) break; idx[i] = j; }",
    "break among stores": ROWS
    + "for (int j = 0; j < m; j++) { if (A[i][j] > 1.4) { B[i][j] = 0; break; } B[i][j] += 1; }",
    "break in a flat matrix": ROWS
    + "for (int j = 0; j < m; j++) { int at = i * m + j; flat[at] += 1; if (flat[at] > 2.4) break; }",
    "affine break": ROWS + "for (int j = 0; j < m; j++) { if (j > i) break; A[i][j] += 1; }",
    "nested continue": ROWS + "{ if (x[i] > 0.8) { y[i] += 1; if (y[i] > 2) continue; x[i] = 0; } x[i] += 1; }",
    "goto out of two loops": ROWS
    + "{ for (int j = 0; j < m; j++) for (int k = 0; k < 3; k++) if (A[j][k] > x[i] + 0.2) { idx[i] = j; goto found; } idx[i] = -1; found: y[i] += idx[i]; }",
    "two labels": ROWS
    + "{ if (x[i] > 1.2) goto last; if (y[i] > 1) goto first; x[i] = 5; first: y[i] *= 2; last: y[i] += 1; }",
    "switch": ROWS
    + "switch (idx[i] & 7) { case 0: x[i] = 1; break; case 1: case 2: x[i] = 2; default: x[i] += 3; case 5: if (y[i] > 1) break; x[i] *= 2; break; case 6: continue; case 7: y[i] = 0; }",
    "affine switch": ROWS
    + "for (int j = 0; j < m; j++) switch (i % 3) { case 0: A[i][j] = 1; break; case 2: A[i][j] += x[j]; }",
    "sparse rows": ROWS + "{ double sum = 0; " + SPARSE + "sum += entry[e] * x[column[e]]; y[i] = sum; }",
    "sparse rows with shared counters": ROWS
    + "{ for (k = 0; k < m; k++) A[i][k] = 0; for (k = start[i]; k < start[i + 1]; k++) y[i] += entry[k]; }",
    "sparse times dense": ROWS + SPARSE + "for (int j = 0; j < m; j++) flat[i * m + j] += entry[e] * A[column[e]][j];",
    "neighbour lists": ROWS + "for (int j = 0; j < idx[i] - 20; j++) if (j != i) y[i] += x[order[j]];",
    "downward from data": ROWS + "for (int e = start[i + 1] - 1; e >= start[i]; e--) y[i] = y[i] / 2 + entry[e];",
    "a local stack": ROWS
    + "{ double top[8]; int size = 0; "
    + SPARSE
    + "{ int at = size++; while (at > 0 && top[at - 1] < entry[e]) { top[at] = top[at - 1]; at--; } top[at] = entry[e]; } y[i] = size ? top[size / 2] : 0; }",
    "a total": ROWS + SPARSE + "count += column[e] > i;",
    "a counter that its body changes": ROWS + "for (int j = 0; j < m; j++) { A[i][j] += 1; if (B[i][j] > 1) j++; }",
    "a counter that doubles": ROWS + "for (int j = 1; j < m; j *= 2) A[i][j] += A[i][j / 2];",
    "a counted while": "{ int i = 0; while (i < n) { x[i] += y[i]; i++; } }",
    "omitted middle": ROWS + "idx[i] = (idx[i] & 3) ?: i;",
    "conditions as statements": ROWS + "{ x[i] > 1 ? (void)(y[i] = 1) : (void)0; y[i] > 1 || (x[i] = 2); }",
}
PARTS = {"before": "double s = 0, *flat = &C[0][0]; int k, count = 0;", "after": "DUMP(s); DUMP(count);"}


@pytest.mark.parametrize("body", CONTROL.values(), ids=CONTROL)
def test_the_loops_around_control_get_threads(translate, body):
    check_modelled(translate, body, **PARTS)


@pytest.mark.parametrize("target", ["cuda", "sw26010pro"])
@pytest.mark.parametrize("body", CONTROL.values(), ids=CONTROL)
def test_devices_compute_the_same(translate, body, target):
    check_modelled(translate, body, **PARTS, target=target)


def test_uneven_rows_are_handed_out_dynamically(translate):
    translated = check_modelled(translate, CONTROL["sparse rows"])

    assert "schedule(dynamic)" in translated.body
    assert "omp simd" not in translated.body
    assert "runs as written" in translated.translation.report["loops"][1]["reason"]


PRODUCT = """static void product(int n, const int *start, const int *column, const double *entry, const double *x, double *y) {
#pragma scop
  for (int i = 0; i < n; i++) {
    double sum = 0;
    for (int e = start[i]; e < start[i + 1]; e++) %s sum += entry[e] * x[column[e]];
    y[i] = sum;
  }
#pragma endscop
}"""


@pytest.mark.parametrize("guard", ["", "if (column[e] != i)"])
@pytest.mark.parametrize(
    ("result", "overlaps"), [("y", False), ("x", True), ("entry + 50", True), ("entry + 250", False)]
)
def test_a_sparse_product_is_tested_for_overlap(translate, guard, result, overlaps):
    before = f"{FILL_TABLES} product(n, start, column, entry, x, {result});"
    translated = translate(program("", declarations=TABLES + PRODUCT % guard, before=before, after="DUMP(entry);"))

    assert translated.regions[0]["parallel"]
    translated.check()
    assert falls_back(translated, 40, 0, 0) == overlaps


def test_threads_follow_the_length_of_the_rows(translate):
    translated = translate(program("", declarations=TABLES + PRODUCT % ""), always_transform=False)

    assert "e_trips_" in translated.body.split("The modelled cycles")[-1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for (int t = 0; t < p; t++) { " + ROWS + "x[i] *= y[t]; if (x[0] > 9) break; }", "data ends this loop"),
        ("for (int t = 1; t < p; t++) for (int i = 0; i < idx[t]; i++) x[i] += y[t];", "depends on data"),
        (
            ROWS + "{ again: x[i] *= 2; if (x[i] < 9) goto again; for (int j = 0; j < m; j++) A[i][j] += x[i]; }",
            "leads backward",
        ),
    ],
)
def test_the_loops_inside_a_serial_one_are_still_tried(translate, body, cause):
    translated = translate(program(body))

    assert cause in translated.region["reason"]
    assert translated.nest["parallel"]
    translated.check([(17, 33, 9), (40, 23, 37)])


def test_blocks_of_a_run_time_size_keep_their_micro_kernel(translate):
    body = """for (int b = 0; b < n; b += p + 1) for (int i = b; i < b + p + 1 && i < n; i++)
      for (int j = 0; j < m; j++) for (int k = 0; k < m; k++) C[i][j] += A[i][k] * B[k][j];"""
    translated = translate(program(body))

    assert translated.nest["register_tiled"]
    translated.check()


@pytest.mark.parametrize("limit", [48, 20])
def test_an_exit_that_the_sizes_decide_is_left_to_the_original_loops(translate, limit):
    body = ROWS + f'{{ x[i] += 1; if (i >= {limit}) {{ printf("%d %a", i, x[i]); exit(0); }} }}'

    check_modelled(translate, body, declarations="void exit(int);")
