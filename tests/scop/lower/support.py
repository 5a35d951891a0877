"""Tell from a program's output which way its entry tests went."""

import re

from tests.support import program, run

STEPS = {
    "measured": r"least\d* = \d+, greatest\d* = -?\d+;",
    "paired": r"row_pairs = polygen_empty_hull\(\);",
    "sorted": r"long row_count = 0;",
    "fallback": r"\} else \{(?=\s*for \(int )",
}


def trace_entry(translated, *arguments):
    """The output's lines, in which each step of an entry test and each fallback prints its name."""
    code = re.sub(r"#line \d+\n", "", translated.code)
    for name, pattern in STEPS.items():
        code = re.sub(pattern, rf'\g<0> printf("{name} ");', code)
    translated.output.write_text(code)
    return run([translated.build(), *arguments]).splitlines()


# Sparse rows of 0 to 6 entries, some out of order, and a permutation. For the `declarations` and `before` of a program.
TABLES = "static int start[49], column[300], order[48]; static double entry[300]; static long bins[64];"
FILL_TABLES = """FILL(entry, double);
  for (int at = 0; at < 48; at++) start[at + 1] = start[at] + (at * at + 3) % 7, order[at] = at * 29 % 48;
  for (int at = 0; at < 300; at++) column[at] = (int)(random_() * 96) % 48;"""


def check_modelled(translate, body, *, is_parallel=True, declarations="", before="", after="", **options):
    """Assert that a region is one nest with nothing refused, and that it computes what the original does."""
    parts = {"declarations": TABLES + declarations, "before": FILL_TABLES + before}
    translated = translate(program(body, **parts, after=after + "DUMP(entry); DUMP(bins);"), **options)
    if options.get("target", "openmp") == "openmp":
        assert not translated.warnings
        assert translated.nest["parallel"] == is_parallel
    translated.check()
    return translated


def falls_back(translated, *arguments):
    """Whether the entry test of a region's only nest fails."""
    assert "if (checks_pass) {" in translated.code
    head, _, tail = translated.code.rpartition("if (checks_pass) {")
    translated.output.write_text(f'{head}if (checks_pass) {{ printf("passed");{tail}')
    return "passed" not in run([translated.build(), *arguments])
