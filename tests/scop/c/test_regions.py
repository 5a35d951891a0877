import pytest

from polygen import PolygenError
from tests.support import program

LOOP = "for (int i = 0; i < n; i++) x[i] += y[i];"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("if (p > 2)", "else y[0] = 0;"),
        ("for (int t = 0; t < 2; t++)", ""),
        ("switch (p) { case 9:", "break; default: y[0] = 0; }"),
        ("again:", "if (p-- > 35) goto again;"),
        ("\n#pragma omp parallel num_threads(2)\n#pragma omp single\n{", "}"),
    ],
)
def test_a_region_may_stand_wherever_a_statement_may(translate, before, after):
    translated = translate(program(LOOP, before=before, after=after))

    assert translated.nest["parallel"]
    translated.check()


def test_regions_called_from_the_users_own_threads(translate):
    product = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++) out[i][j] += A[i][k] * A[k][j];"
    before = "\n#pragma omp parallel for\nfor (int t = 0; t < 2; t++) { double (*out)[48] = t ? B : C;"
    translated = translate(program(product, before=before, after="}"))

    assert translated.nest["register_tiled"]
    translated.check()


@pytest.mark.parametrize(
    ("before", "body", "after", "code"),
    [
        ("for (int t = 0; t < 2; t++) {", f"{LOOP} }}", "", "region-shape"),
        ("again:", f"{{ {LOOP}", f"{LOOP} }}", "region-shape"),
        ("\n#pragma omp simd\nfor (int t = 0; t < 1; t++) {", LOOP, "}", "pragma"),
        ("", f"#pragma omp taskloop\n{LOOP}", "", "pragma"),
        ("", "for (int i = 0; i < n; i++) {\n#define ONE 1\nx[i] += ONE; }", "", "directive"),
        ("", "x[0] = 1;", "", "empty"),
        ("", "", "", "empty"),
        ("", "for (int i = 0; i < n; i++) x[i] = = 1;", "", "syntax"),
        ("", "for (int i = 0; i < n; i++) z[i] = 1;", "", "undeclared"),
    ],
)
def test_a_region_of_the_wrong_shape_is_left_alone(translate, before, body, after, code):
    text = program(body, before=before, after=after)
    translated = translate(text)

    assert translated.code == text
    assert [warning.code for warning in translated.warnings] == [code]


@pytest.mark.parametrize(("pragmas", "line"), [("scop", 2), ("endscop", 2), ("scop scop endscop", 3)])
def test_unpaired_pragmas_are_errors(translate, pragmas, line):
    with pytest.raises(PolygenError, match=f"in.c:{line}:1: error") as raised:
        translate("void f(void) {\n" + "".join(f"#pragma {word}\n" for word in pragmas.split()) + "}\n")
    assert raised.value.diagnostic.code == "unbalanced-region"


def test_pragmas_that_the_compiler_would_not_see_are_not_regions(translate):
    text = '/*\n#pragma scop\n*/\nconst char *s = "#pragma scop";\n#if 0\n#pragma scop\n#endif\n'
    translated = translate(text)

    assert translated.regions == []
    assert translated.code == text
    assert [warning.code for warning in translated.warnings] == ["no-region"]


WHOLE = f"struct s {{ int a[3]; }}; void f(int n, double *x, double *y) {{ {LOOP} do {{ if (n) {LOOP} else; }} while (0); }}"


@pytest.mark.parametrize("length", range(10, len(WHOLE), 9))
def test_a_truncated_file_keeps_its_text(translate, length):
    translated = translate(WHOLE[:length], autodetect=True)

    assert translated.regions == []
    assert translated.code == WHOLE[:length]


def test_translating_the_output_again_is_harmless(translate, tmp_path):
    once = translate(program("for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) A[i][j] += B[j][i];"))

    twice = translate(once.translation.source)
    assert twice.region["status"] == "optimized"
    twice.check()
