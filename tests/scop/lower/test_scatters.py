"""Stores whose element the data picks: histograms, scatter-adds, and subscripts that a test shows to be distinct."""

import pytest

from tests.scop.lower.support import FILL_TABLES, TABLES, check_modelled, falls_back
from tests.support import program, run

ROWS = "for (int i = 0; i < n; i++) "
CELLS = ROWS + "for (int j = 0; j < m; j++) "
SPARSE = "for (int e = start[i]; e < start[i + 1]; e++) "
PARTS = {
    "declarations": "static unsigned char small[8][8]; static long wide[1 << 20];",
    "before": "long *restrict middle = wide + (1 << 19); double *flat = &C[0][0];",
    "after": "DUMP(small); DUMP(wide);",
}

SUMS = {
    "histogram": CELLS + "bins[(int)(A[i][j] * 40)]++;",
    "several updates": CELLS + "{ int at = A[i][j] * 40; bins[at] += j; bins[at + 1] = bins[at + 1] - i; bins[0]++; }",
    "under a condition": CELLS + "if (B[i][j] > 1) bins[idx[j]]--;",
    "bytes that wrap, in two dimensions": CELLS + "small[idx[i] & 7][idx[j] & 7] += 77;",
    "far apart and below the start": CELLS + "middle[(int)((A[i][j] - 1) * 1000000)] += i - j;",
    "in sparse rows": ROWS + SPARSE + "bins[column[e]] += i;",
    "beside a sum over a row": ROWS + "{ for (int j = 0; j < m; j++) bins[i] += j; bins[idx[i]]++; }",
    "a histogram for each row": CELLS + "B[i][idx[j]] += A[i][j];",
    "a local histogram": ROWS
    + "{ int seen[4] = {0}; for (int j = 0; j < m; j++) seen[(int)(A[i][j] * 9) & 3]++; x[i] = seen[1] - seen[idx[i] & 3]; }",
}
DISTINCT = {
    "a permutation": ROWS + "y[order[i]] = 2 * x[i];",
    "an update of chosen elements": ROWS + "{ int at = order[i]; y[at] += x[at] * y[at]; }",
    "chosen rows": CELLS + "A[order[i]][j] += B[i][j];",
    "chosen rows of a flat matrix": CELLS + "flat[order[i] * 48 + j] = B[i][j];",
    "sparse rows": ROWS + SPARSE + "entry[e] *= x[i];",
    "two passes over sparse rows": ROWS
    + "{ double sum = 0; "
    + SPARSE
    + "sum += entry[e]; "
    + SPARSE
    + "entry[e] /= sum; }",
    "a packed triangle": ROWS + "for (int j = 0; j <= i; j++) flat[i * (i + 1) / 2 + j] = A[i][j];",
    "in every time step": "for (int t = 0; t < p; t++) " + ROWS + "y[order[i]] += x[t];",
}


@pytest.mark.parametrize("body", SUMS.values(), ids=SUMS)
def test_integer_sums_get_threads(translate, body):
    check_modelled(translate, body, **PARTS)


@pytest.mark.parametrize("body", DISTINCT.values(), ids=DISTINCT)
def test_distinct_subscripts_get_threads(translate, body):
    translated = check_modelled(translate, body, **PARTS)

    assert not falls_back(translated, 40, 23, 37)


@pytest.mark.parametrize("target", ["cuda", "sw26010pro"])
@pytest.mark.parametrize("body", [*SUMS.values(), *DISTINCT.values()], ids=[*SUMS, *DISTINCT])
def test_devices_compute_the_same(translate, body, target):
    check_modelled(translate, body, **PARTS, target=target)


@pytest.mark.parametrize(
    "body", [ROWS + "y[idx[i]] = y[idx[i]] / 2 + x[i];", ROWS + "{ y[order[i]] += 1; y[order[i] + 1] *= 2; }"]
)
def test_subscripts_that_repeat_run_the_original_loops(translate, body):
    assert falls_back(check_modelled(translate, body.replace("order[i]", "order[i] % 47")), 40, 23, 37)


def test_subscripts_that_the_nest_changes_keep_their_order(translate):
    check_modelled(translate, ROWS + "order[order[i]] = i;", is_parallel=False, after="DUMP(order);")


def test_floating_point_sums_get_threads_only_with_fast_math(translate):
    body = ROWS + SPARSE + "y[column[e]] += entry[e] * x[i];"
    text = program(
        body,
        declarations=TABLES,
        before=FILL_TABLES,
        after='for (int i = 0; i < 48; i++) printf("%.12g ", y[i]), y[i] = 0;',
    )

    assert "no loop around this one is parallel" in translate(text).region["reason"]
    translated = translate(text, fast_math=True)
    assert "y_sums" in translated.body
    translated.check()


def test_the_user_may_vouch_for_a_loop(translate):
    body = "for (int c = 0; c < 2; c++) {\n#pragma pencil independent\n" + ROWS + "y[order[c ? i : 47 - i]] += x[i]; }"
    translated = check_modelled(translate, body)

    assert "note_range" not in translated.body


def test_a_store_through_a_pointer_is_tested_for_overlap(translate):
    kernel = """static void count(int n, const int *key, int *into) {
#pragma scop
      for (int i = 0; i < n; i++) into[key[i]]++;
#pragma endscop
    }"""
    before = f"{FILL_TABLES} for (int i = 0; i < 48; i++) idx[i] %= 3; count(n, idx, m ? column : idx + 9);"
    translated = translate(program("", declarations=TABLES + kernel, before=before, after="DUMP(column);"))

    assert run([translated.build(), 40, 0, 0]) == run([translated.reference(), 40, 0, 0])
    assert falls_back(translated, 40, 0, 0)
    assert not falls_back(translated, 40, 1, 0)
