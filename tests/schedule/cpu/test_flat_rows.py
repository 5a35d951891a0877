"""Two loops over flat arrays become one, and look-alikes do not."""

import re

import pytest

from tests.schedule.cpu.support import I, J, K
from tests.support import AWKWARD_SIZES, program
from tests.versions import IN_ORDER, forcing

FLAT = {"before": "double *a = A[0], *b = B[0], *c = C[0];"}
JOINED = {
    "a sum": f"{I} {J} c[i * m + j] = a[i * m + j] * x[3] + b[i * m + j + 2];",
    "a table": f"{I} {J} c[i * m + j] = x[(int)(a[i * m + j] * 9)];",
    "a condition": f"{I} {J} if (a[i * m + j] > 1) c[i * m + j] = b[(i + 1) * m + j];",
    "inner rows": f"for (int i = 2; i < n - 1; i++) {J} {{ double t = a[i * m + j] / 3; b[i * m + j] = t; c[i * m + j] += t; }}",
    "in a serial loop": f"{K} {I} {J} c[i * m + j] = c[i * m + j] * x[k] / 2 + a[i * m + j];",
}
APART = {
    "a row's value": f"{I} {J} c[i * m + j] = a[i * m + j] * x[i];",
    "a column's value": f"{I} {J} c[i * m + j] = a[i * m + j] * x[j];",
    "a counter": f"{I} {J} c[i * m + j] = a[i * m + j] + j;",
    "part of each row": f"{I} for (int j = 1; j < m; j++) c[i * m + j] = a[i * m + j];",
    "longer rows": f"{I} {J} c[i * m + j] = a[i * (m + 1) + j];",
    "the row before": f"for (int i = 1; i < n; i++) {J} c[i * m + j] = c[(i - 1) * m + j] / 2;",
    "a matrix": f"{I} {J} c[i * m + j] = A[i][j];",
}


@pytest.mark.parametrize(("name", "body"), (JOINED | APART).items(), ids=JOINED | APART)
def test_only_loops_that_go_from_end_to_end_are_joined(translate, name, body):
    with forcing(IN_ORDER):
        translated = translate(program(body, **FLAT), always_transform=False)

    assert bool(re.search(r"<= \(.*\) \* m_ - 1", translated.body)) == (name in JOINED)
    translated.check([*AWKWARD_SIZES, (45, 3, 2), (2, 45, 2)])
