"""Factorizations with a running sum, as textbooks write them, get the schedule of those that update in place."""

import pytest

from tests.schedule.cpu.support import NARROW, I
from tests.support import program

DOMINANT = "double s = 1; for (int at_ = 0; at_ < 48; at_++) A[at_][at_] += 99;"
SUM = "s = 0; for (int k = 0; k < j; k++) s +="
SOLVE = "s = y[i]; for (int j = 0; j < i; j++) s -= A[i][j] * x[j] / 64;"
FACTORIZATIONS = {
    "cholesky": f"{I} for (int j = 0; j <= i; j++) {{ {SUM} C[i][k] * C[j][k]; if (i == j) C[i][i] = (A[i][i] - s) / 9; else C[i][j] = (A[i][j] - s) / C[j][j]; }}",
    "cholesky in place": f"{I} for (int j = 0; j <= i; j++) {{ {SUM} A[i][k] * A[j][k]; A[i][j] = (A[i][j] - s) / (i == j ? 9 : A[j][j]); }}",
    "crout": f"for (int j = 0; j < n; j++) {{ for (int i = j; i < n; i++) {{ {SUM} B[i][k] * C[k][j]; B[i][j] = A[i][j] - s; }} for (int i = j; i < n; i++) {{ {SUM} B[j][k] * C[k][i]; C[j][i] = (A[j][i] - s) / B[j][j]; }} }}",
}  # fmt: skip


@pytest.mark.parametrize("body", FACTORIZATIONS.values(), ids=FACTORIZATIONS)
def test_trailing_updates_get_a_micro_kernel(translate, body):
    translated = translate(program(body, before=DOMINANT), config=NARROW)

    assert translated.nest["register_tiled"]
    assert translated.nest["parallel"]
    translated.check([(1, 0, 0), (19, 0, 0), (47, 0, 0)])


@pytest.mark.parametrize(
    "body",
    [
        f"{SOLVE} if (B[i][i] > 1) x[i] = s; else x[i] /= 2;",
        f"if (i < 12) {{ {SOLVE} }} if ((i < 12 ? s : B[i][i]) > 1) {{ x[i] = 0; if (i >= 12) s = 1; }} else {{ if (i >= 12) s = 2; x[i] = i < 12 ? 3 : s; }}",
    ],
)  # fmt: skip
def test_a_store_in_one_branch_does_not_free_the_element_in_the_other(translate, body):
    translate(program(f"{I} {{ double s; {body} }}"), config={"tiling": 0}).check([(30, 0, 0)])
