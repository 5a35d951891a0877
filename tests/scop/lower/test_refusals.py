"""What cannot be modelled is left alone, with its place, its cause and a way out."""

import re

import pytest

from polygen import PolygenError
from tests.support import program

DECLARATIONS = """
volatile double device;
union word { double d; long bits; } words[48];
struct flags { unsigned low : 3; } flags[48];
_Thread_local double mine;
double counted(double v) { static int calls; return v + calls++; }
double first(const double *v) { return *v; }
int factorial(int k) { return k < 2 ? 1 : k * factorial(k - 1); }
double *cursor = y;
extern double elsewhere[];
double from_elsewhere(int k) { return elsewhere[k]; }
double scale;
#pragma omp threadprivate(scale)
double scaled(int k) { return k * scale; }
"""
REFUSED = [
    ("x[idx[i]] = i;", "nonaffine-subscript", "idx[i]"),
    ("x[i * i % 48] = i;", "nonaffine-subscript", "i * i"),
    ("x[i] = device;", "unsupported-type", "device"),
    ("words[i].d = x[i];", "unsupported-type", "words[i].d"),
    ("flags[i].low = i;", "unsupported-type", "flags[i].low"),
    ("x[i] = mine;", "thread-local", "mine"),
    ("x[i] = counted(y[i]);", "call", "counted"),
    ("x[i] = first(y);", "call", "first"),
    ("x[i] = factorial(i % 5);", "call", "factorial"),
    ("x[i] = *cursor++;", "pointer", "cursor"),
    ("{ if (x[i] > 1.4) break; x[i] = 0; }", "control-flow", "break"),
    ("{ x[i] += 1; i += x[i] > 2; }", "loop-counter", "i += x[i] > 2"),
    ("{ static int seen; x[i] = seen++; }", "declaration", "int seen"),
    ("x[i] = ({ y[i]; });", "extension", "("),
    ("{ double t[2][2], *q = &t[0][0]; q[3] = i; x[i] = t[1][1]; }", "pointer", "double t[2][2], *q = &t[0][0]"),
    ("{ double t[++m]; t[0] = i; x[i] = t[0]; }", "declaration", "double t[++m]"),
    ("x[i] = from_elsewhere(i);", "call", "from_elsewhere"),
    ("x[i] = scaled(i);", "thread-local", "scaled(i)"),
    ("{ x[i] = late[0]; late = y + i; }", "pointer", "late"),
    ("x[i] = __LINE__ > 0;", "macro", "for"),
]


@pytest.mark.parametrize(("statement", "code", "culprit"), REFUSED)
def test_the_cause_is_named_and_pointed_at(translate, statement, code, culprit):
    text = program(f"for (int i = 0; i < n; i++)\n\t{statement}", declarations=DECLARATIONS, before="double *late = x;")
    translated = translate(text)

    assert translated.code == text
    assert translated.region["status"] == "unchanged"
    (warning,) = translated.warnings
    span = warning.span
    assert warning.code == code
    assert warning.help
    assert warning.message in translated.region["reason"]
    assert span.source_line == text.splitlines()[span.line - 1]
    assert span.source_line[span.column - 1 :][: span.length] == culprit


def test_a_warning_quotes_the_line_with_a_caret(translate):
    translated = translate(program("for (int i = 0; i < n; i++)\n\tx[idx[i]] = 1;"))

    heading, line, caret, advice = str(translated.warnings[0]).split("\n")
    assert heading.startswith(f"{translated.path}:{translated.warnings[0].span.line}:4: warning: the subscript of 'x'")
    assert (line, caret) == ("\tx[idx[i]] = 1;", "\t  ^~~~~~")
    assert advice.startswith("help: ")


def test_a_fault_inside_a_macro_points_at_its_use(translate):
    text = program("for (int i = 0; i < n; i++) y[i] = 1, BIN(i) = 2;", declarations="#define BIN(k) x[idx[k]]")

    span = translate(text).warnings[0].span
    assert span.source_line[span.column - 1 :].startswith("BIN(i)")


def test_strict_makes_an_unchanged_region_an_error(translate):
    with pytest.raises(PolygenError, match="error: 'break' is not modelled"):
        translate(program("for (int i = 0; i < n; i++) break;"), strict=True)


NEST = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) A[i][j] = A[i][j] / 2 + B[i][j];"


@pytest.mark.parametrize(
    ("body", "nests"),
    [
        (f"while (p-- > 30) {NEST}", 1),
        (f"do {{ {NEST} p /= 2; }} while (p);", 1),
        (f'{NEST} printf("%a\\n", A[0][0]); {NEST}', 2),
        (f'for (int t = 0; t < 3; t++) {{ {NEST} {NEST} printf("%a\\n", A[0][0]); }}', 1),
        (f"switch (p) {{ case 9: {NEST} break; default: {NEST} }}", 2),
        (f"if (atoi(argv[1]) > 3) {NEST} else {NEST}", 2),
        ("for (int i = 0; i < n; i++) for (int j = idx[i] / 2; j < idx[i]; j++) A[i][j] += y[j];", 1),
        ("for (int s = 1; s < n; s *= 2) for (int i = 0; i < n - s; i++) x[i] += x[i + s];", 1),
    ],
)
def test_nests_inside_what_is_refused_are_still_optimized(translate, body, nests):
    translated = translate(program(body), strict=True)

    assert translated.region["status"] == "optimized"
    assert len(translated.region["nests"]) == nests
    assert translated.region["reason"]
    translated.check()


def test_a_size_that_changes_between_nests_splits_them(translate):
    translated = translate(program(f"{NEST} n = (int)A[0][0] + 2; {NEST}"))

    assert [nest["parallel"] for nest in translated.region["nests"]] == [True, True]
    translated.check()


def test_a_matrix_used_as_rows_and_as_one_vector_splits_the_region(translate):
    body = "for (int i = 0; i < n * m; i++) f[i] = i; for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) f[i * m + j] *= j;"
    translated = translate(program(body, declarations="double f[2000];", after="DUMP(f);"))

    assert len(translated.region["nests"]) == 2
    translated.check()


def test_autodetect_finds_nests_without_pragmas(translate):
    text = program(f'{NEST} printf("%a\\n", A[0][0]);').replace("#pragma scop", "").replace("#pragma endscop", "")

    assert translate(text).code == text
    translated = translate(text, autodetect=True, strict=True)
    assert any(region["parallel"] for region in translated.regions)
    assert re.search(r"#pragma omp simd.*\n *for [^)]*\)[^A]*A\[i\]\[j\] = A\[i\]\[j\] / 2", translated.body)
    translated.check()
