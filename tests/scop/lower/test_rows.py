"""Rows behind pointers are tested exactly, and sorted only if no cheaper pass settles it."""

import random

from tests.scop.lower.support import trace_entry
from tests.support import PRELUDE

COUNT, LENGTH = 12, 3
SOURCE = f"""{PRELUDE}
static double memory[1 << 14];
static void kernel(int n, int m, double **out, double **in) {{
#pragma scop
  for (int i = 1; i < n; i++) for (int j = 0; j < m; j++) out[i][j] = in[i - 1][j] + in[i][j];
#pragma endscop
}}
int main(int argc, char **argv) {{
  FILL(memory, double);
  for (int first = 1; first < argc; first += {2 * COUNT}) {{
    double *rows[{2 * COUNT}];
    for (int i = 0; i < {2 * COUNT}; i++) rows[i] = memory + atoi(argv[first + i]);
    kernel({COUNT}, {LENGTH}, rows, rows + {COUNT});
    DUMP(memory);
  }}
}}
"""


def rows(first, step):
    return [first + step * i for i in range(COUNT)]


SHUFFLED = random.Random(0).sample(range(0, 16000, LENGTH), 2 * COUNT)
LAYOUTS = [
    (rows(0, 3) + rows(36, 3), ""),
    (rows(99, -3) + rows(500, 0), ""),
    (rows(0, 3) + [row + 40 for row in SHUFFLED[:COUNT]], ""),
    (rows(0, 6) + rows(3, 6), "paired"),
    (rows(203, -7) + rows(200, -7), "paired"),
    (rows(0, 6) + rows(2, 6), "paired fallback"),
    (rows(0, 6) + rows(9, 6), "paired sorted"),
    (rows(0, 2) + rows(99, 3), "sorted fallback"),
    (SHUFFLED, "sorted"),
]


def overlaps(starts):
    others = ((a, b) for a in range(1, COUNT) for b in range(1, 2 * COUNT) if a != b)
    return any(abs(starts[a] - starts[b]) < LENGTH for a, b in others)


def test_new_loops_run_exactly_when_no_written_row_overlaps_another(translate):
    generator, layouts = random.Random(1), [starts for starts, _ in LAYOUTS]
    for _ in range(200):
        starts = list(generator.choice(layouts[: len(LAYOUTS)]))
        starts[generator.randrange(2 * COUNT)] = max(0, generator.choice(starts) + generator.randint(-4, 4))
        layouts.append(starts)
    arguments = [start for starts in layouts for start in starts]
    translated = translate(SOURCE)
    translated.check([arguments])

    lines = trace_entry(translated, *arguments)
    assert [line.rpartition(" ")[0] for line in lines[: len(LAYOUTS)]] == [steps for _, steps in LAYOUTS]
    assert ["fallback" in line for line in lines] == list(map(overlaps, layouts))
