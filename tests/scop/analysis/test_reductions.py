import pytest

from tests.support import SMALL_TILES, program

EACH = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)"
VALUE = "(idx[i] - idx[j])"


def reduction(translate, kind, statement, **options):
    text = program(f"{EACH} {statement}", before=f"{kind} r = 3;", after="DUMP(r);")
    return translate(text, config=SMALL_TILES, **options)


@pytest.mark.parametrize(
    ("kind", "statement"),
    [
        ("int", f"r += {VALUE};"),
        ("int", f"r = {VALUE} + r - j;"),
        ("long", "if (A[i][j] > 1) r++;"),
        ("unsigned", f"r *= {VALUE} | 1;"),
        ("unsigned char", f"r ^= {VALUE};"),
        ("int", f"r = {VALUE} > r ? {VALUE} : r;"),
        ("int", f"if (r > {VALUE}) r = {VALUE};"),
    ],
)
def test_integer_reductions_run_in_parallel(translate, kind, statement):
    translated = reduction(translate, kind, statement)

    assert translated.nest["reductions"] == ["r"]
    assert translated.nest["parallel"]
    translated.check()


def test_partial_sums_may_overflow_where_the_sum_does_not(translate):
    body = "for (int i = 0; i < n; i++) r += i % 2 ? -2000000000 : 2000000000;"
    translated = translate(program(body, before="int r = 0;", after="DUMP(r);"), config={"tile_inner": 1})

    assert translated.nest["reductions"] == ["r"]
    translated.check()


@pytest.mark.parametrize(
    "statement",
    [
        f"r += {VALUE};",
        "r *= idx[i] == j ? 2 : 1;",
        "r = __builtin_fmax(r, A[i][j]);",
        "r = A[i][j] < r ? A[i][j] : r;",
    ],
)
def test_floating_point_reductions_need_fast_math(translate, statement):
    assert reduction(translate, "double", statement).nest["reductions"] == []

    translated = reduction(translate, "double", statement, fast_math=True)
    assert translated.nest["reductions"] == ["r"]
    translated.check()  # these values are exact in any order


def test_a_reduction_into_an_array_element_is_vectorized(translate):
    body = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) counts[i] += terms[i][j];"
    text = program(
        body, declarations="int counts[48]; int terms[48][48];", before="FILL(terms, int);", after="DUMP(counts);"
    )
    translated = translate(text)

    assert "counts_partial += terms[i][j];" in translated.code
    assert (translated.nest["vectorized"], translated.nest["reductions"]) == (True, ["counts"])
    translated.check()


@pytest.mark.parametrize(
    ("kind", "statement"),
    [
        ("int", "r += A[i][j] - 1.2;"),
        ("int", f"r = {VALUE} - r;"),
        ("unsigned", f"r = r * 3 + {VALUE};"),
        ("int", f"A[i][j] = r += {VALUE};"),
        ("int", f"{{ r += {VALUE}; if (j == 2) r *= -1; }}"),
        ("int", f"if (r < 50) r += {VALUE};"),
        ("char", f"r = {VALUE} * 20 > r ? {VALUE} * 20 : r;"),
        ("_Bool", f"r -= {VALUE};"),
    ],
)
def test_look_alikes_keep_their_order(translate, kind, statement):
    translated = reduction(translate, kind, statement, fast_math=True)

    assert translated.nest["reductions"] == []
    translated.check()
