"""Subscripts with cases: choices between flat indices stay affine, and offsets and divisions stay within the budget."""

import pytest

from tests.scop.lower.support import trace_entry
from tests.support import PRELUDE, program

GRID = "for (int z = 0; z < p; z++) for (int y = 0; y < m; y++) for (int x = 0; x < n; x++)"
NEIGHBOURS = {
    "clamped": "u = y > 0 ? c - n : c; v = z == p - 1 ? c : c + n * m; w = x ? u - 1 : u;",
    "periodic": "u = y ? c - n : c + n * (m - 1); v = z ? c - n * m : c + n * m * p - m * n; w = x < n - 1 ? c + 1 : c + 1 - n;",
    "if": "u = v = w = c; if (y) u -= n; if (x == n - 1) w -= n - 1; else w++; if (z + 1 < p) v += m * n;",
    "flat tests": "u = c - n * m; if (u < 0) u = c; v = c + n * m < n * m * p ? c + n * m : c; w = c;",
    "offsets": "u = c + (y > 0 ? -n : 0); v = c + (z > 0 ? -n * m : 0); w = c + (x < n - 1);",
    "remainders": "u = (z * m + (y + 1) % m) * n + x; v = c; w = c - x + (x + n - 1) % n;",
}
# The output lies right after the input and right before it, so a range that is too wide would fall back.
SOURCE = """{prelude}
static float memory[3000];
static void kernel(int n, int m, int p, float *out, const float *in) {{
  int c = 0, u = 0, v = 0, w = 0;
#pragma scop
  {grid} {{ c = x + y * n + z * n * m; {neighbours} out[c] = in[u] + 2 * in[v] + 3 * in[w]; }}
#pragma endscop
  printf("%d %d %d\\n", u, v, w);
}}
int main(int argc, char **argv) {{
  int n = atoi(argv[1]), m = atoi(argv[2]), p = atoi(argv[3]);
  FILL(memory, float);
  kernel(n, m, p, memory + n * m * p, memory);
  kernel(n, m, p, memory, memory + n * m * p);
  DUMP(memory);
}}
"""


@pytest.mark.parametrize("neighbours", NEIGHBOURS.values(), ids=NEIGHBOURS)
def test_choices_between_flat_subscripts_are_affine(translate, neighbours):
    translated = translate(SOURCE.format(prelude=PRELUDE, grid=GRID, neighbours=neighbours))

    assert "#pragma omp simd" in translated.body
    assert "index_low" not in translated.body
    translated.check([(1, 1, 1), (2, 1, 3), (1, 3, 2), (0, 2, 2), (19, 5, 4)])
    assert not any("fallback" in line for line in trace_entry(translated, 19, 5, 4))


OFFSETS = range(24)
SHIFTED = {
    "read": f"a[i] = {' + '.join(f'b[i + p{k}]' for k in OFFSETS)};",
    "read and written": f"b[i] = a[i] + {' + '.join(f'b[i + p{k}]' for k in OFFSETS)}; a[i] = i;",
}


@pytest.mark.parametrize("body", SHIFTED.values(), ids=SHIFTED)
def test_many_offsets_into_one_array(translate, body):
    offsets = ", ".join(f"p{k} = {k * 7 % 11} + (p == {k}) * m" for k in OFFSETS)
    before = f"double *a = A[2], *b = A[0]; int {offsets};"
    translated = translate(program(f"for (int i = 0; i < n; i++) {{ {body} }}", before=before))

    assert translated.region["status"] == "optimized"
    translated.check([(0, 0, 0), (30, 0, 0), (30, 70, 5), (30, 90, 23)])
    assert ["fallback" in trace_entry(translated, 30, m, 5)[0] for m in (64, 65)] == [False, True]


DIVISIONS = {
    "read": "q[i] = r[i / 24 * 24 + i % 4 * 6 + i / 4 % 6] + r[i / 3 % 5];",
    "updated": "for (int j = 0; j < n; j++) Q[i / 8 + i / 2][i % 12] += r[j % 12 * 4] + Q[j % 5 + j][j / 4];",
    "written": "if (i / 7 != 1) Q[i + i % 5][i / 5 % 6] = r[i % 7]; if ((i + n) % 5 != 1) q[i % 4 + (i + n) / 7] += r[i];",
}


@pytest.mark.parametrize(("case", "target"), [("read", "openmp"), *((case, "cuda") for case in DIVISIONS)])
def test_subscripts_with_many_divisions(translate, case, target):
    body, before = DIVISIONS[case], "double *q = x, *r = y, (*Q)[48] = A;"
    translated = translate(program(f"for (int i = 0; i < n; i++) {{ {body} }}", before=before), target=target)

    assert translated.region["status"] == "optimized"
    totals = translated.check([(0, 0, 0), (1, 0, 0), (13, 0, 0), (43, 0, 0)])
    assert target == "openmp" or totals["launches"]
