"""A SIMD loop that stores bytes has its row pointers in variables, and loads none that the original does not."""

import pytest

from tests.schedule.cpu.support import I, J, new_loops
from tests.support import AWKWARD_SIZES, program

# Tables of exactly n rows, so that the sanitizer sees a load past either end.
ROWS = {
    "declarations": "void *malloc(unsigned long); static unsigned char P[48][48], Q[48][48];",
    "before": """FILL(P, unsigned char); FILL(Q, unsigned char);
        unsigned char **a = malloc(n * sizeof *a), **b = malloc(n * sizeof *b);
        for (int at = 0; at < n; at++) a[at] = P[47 - at], b[at] = Q[at];""",
    "after": "DUMP(P); DUMP(Q);",
}


@pytest.mark.parametrize(
    "body",
    [
        f"{I} {J} a[i][j] = (a[i][j] + b[i][j]) / 2;",
        f"{I} {J} a[i][j] = b[i][j] + (i > 0 ? b[i - 1][j] : 1);",
        f"{I} {J} if (b[i][j] > a[i][j]) a[i][j] = b[i][j] / 2;",
        f"{I} for (int j = 0; j < i; j++) a[i][j] = b[i - 1][j] + b[j][i];",
    ],
    ids=["plain", "a row that may not exist", "a test of data", "an empty loop, and a column"],
)
def test_rows_of_bytes_are_loaded_before_their_loop(translate, body):
    translated = translate(program(body, **ROWS))

    assert "b_row" in new_loops(translated).split("#pragma omp simd", 1)[1]
    translated.check([*AWKWARD_SIZES, (5, 0, 0)])
