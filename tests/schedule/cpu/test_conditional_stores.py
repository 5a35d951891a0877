"""A store that a condition on data skips stays skipped, whatever holds the element in the meantime."""

import pytest

from tests.support import program

EACH = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)"
NESTS = {
    "jammed rows": (f"{EACH} if (A[i][j] > out[j]) out[j] = A[i][j];", {}),
    "a sum for each row": (f"{EACH} if (A[i][j] * 2 > out[i]) out[i] += A[i][j];", {}),
    "a maximum": (f"{EACH} if (A[i][j] > *out) *out = A[i][j];", {"fast_math": True}),
    "a count": (f"{EACH} if (A[i][j] > limit) total.count++;", {}),
    "a micro-kernel": (
        f"{EACH} for (int k = 0; k < p; k++) if (A[i][k] + B[k][j] > grid[i][j]) grid[i][j] = A[i][k] + B[k][j];",
        {},
    ),
}
# `out` and `total` lie on pages of their own, which are read-only in the first round, when no condition holds.
DECLARATIONS = """int mprotect(void *, unsigned long, int);
static double out[8192] __attribute__((aligned(65536)));
static struct { long count, rest[8191]; } total __attribute__((aligned(65536)));"""
BEFORE = """for (int round = 0; round < 2; round++) {
  double (*grid)[48] = (void *)out, limit = round ? 1.2 : 9;
  for (int e = 0; e < 8192; e++) out[e] = e % 7 == 3 ? 0.0 / 0.0 : round ? (e % 5 ? 1.3 : -0.0) : 9;
  mprotect(out, sizeof out, 1 + 2 * round); mprotect(&total, sizeof total, 1 + 2 * round);"""
AFTER = "mprotect(out, sizeof out, 3); DUMP(out); DUMP(total); }"


@pytest.mark.parametrize("name", NESTS)
@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_read_only_memory_is_not_written(translate, name, level):
    body, options = NESTS[name]
    translated = translate(program(body, declarations=DECLARATIONS, before=BEFORE, after=AFTER), **options)
    assert translated.region["register_tiled"] if name == "a micro-kernel" else "_loaded" in translated.code
    translated.check([(1, 1, 1), (40, 23, 37)], [level, "-fno-sanitize=all"])


def test_threads_add_only_the_columns_that_they_summed_into(translate):
    body = f"{EACH} x[i] += A[i][j] * y[j];\n{EACH} if (A[i][j] * out[j] < 0) out[j] += A[i][j];"
    source = program(body, declarations=DECLARATIONS, before=BEFORE.replace("round < 2", "round < 1"), after=AFTER)
    translated = translate(source.replace("DUMP(x);", ""), fast_math=True)
    translated.check([(40, 23, 37)], ["-fno-sanitize=all"])
    assert translated.region["parallel"]


@pytest.mark.parametrize("kind", ["signed char", "char", "short", "unsigned short"])
@pytest.mark.parametrize("update", ["+= idx[j] * 1001 > 0 ? 30000 : 99", "*= 2 * idx[j] + 30001"])
def test_narrow_totals_wrap_as_in_the_original(translate, kind, update):
    translated = translate(program(f"{EACH} total {update};", before=f"{kind} total = 3;", after="DUMP(total);"))
    assert translated.nest["reductions"] == ["total"]
    translated.check([(1, 1, 1), (47, 45, 0)])
