"""Tell from a program's output which way its entry tests went."""

import re

from tests.support import run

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
