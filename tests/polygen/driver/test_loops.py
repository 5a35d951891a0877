"""The report says what became of each source loop; the summary, --strict and the messages agree with it."""

import re

import pytest

import polygen
from polygen.cli import main
from tests.support import translate_text


@pytest.fixture
def translate(tmp_path):
    def run(text, name="in.c", **options):
        return translate_text(tmp_path, text, name, **{"always_transform": False, **options})

    return run


def function(body, name="f"):
    """The body starts on the third line."""
    signature = "int n, double A[n][n], double B[n][n], double C[n][n], double *x, double *y, const int *at"
    return f"double {name}({signature}) {{ double s = 0;\n#pragma scop\n{body}\n#pragma endscop\nreturn s; }}\n"


def unmarked(text):
    return re.sub("#pragma (end)?scop", "", text)


def loops_of(translated):
    return translated.translation.report["loops"]


def in_short(loops):
    """For each loop: its outcome's initial, then P if it is parallel and V if it is vectorized."""
    return " ".join(loop["outcome"][0] + "P" * loop["parallel"] + "V" * loop["vectorized"] for loop in loops)


def loop(counter, start=0, end="n"):
    return f"for (int {counter} = {start}; {counter} < {end}; {counter}++)\n"


PRODUCT = f"{loop('i')}{loop('k')}{loop('j')} C[i][j] += A[i][k] * B[k][j];"
COLUMNS = f"{loop('i', 1)}{loop('j')} A[i][j] += A[i - 1][j];"
INTERCHANGED = f"{loop('j')}{loop('i', 1)} A[i][j] += A[i - 1][j];"
TRIANGLE = f"{loop('i')}{loop('j', 0, 'i')} A[i][j] += x[i] * y[j];"
WAVEFRONT = f"{loop('i', 1)}{loop('j', 1)} A[i][j] = A[i - 1][j] * A[i][j - 1];"
STEPS = f"{loop('t')}{{ {loop('i', 1)} y[i] = x[i - 1] + x[i + 1]; {loop('i', 1)} x[i] = y[i]; }}"
RECURRENCE = f"{loop('i', 1)} x[i] *= x[i - 1];"
SCALE = f"{loop('i')} y[i] *= 2;"
SUM = f"{loop('i')} s += x[i] * y[i];"
SPARSE = f"{loop('i')}{{ double t = 0; {loop('k', 'at[i]', 'at[i + 1]')} t += x[k]; y[i] = t + atoi(0); }}"
OUTER_REFUSED = f"{loop('t')}{{ {SCALE} if (y[t] > 9) return; }}"


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        (PRODUCT, {}, "tP t tPV"),
        (COLUMNS, {}, "t tPV"),
        (INTERCHANGED, {}, "tPV t"),
        (TRIANGLE, {"always_transform": True}, "tP tPV"),
        (WAVEFRONT, {}, "t tP"),
        (STEPS, {}, "t tPV tPV"),
        (RECURRENCE + SCALE, {}, "k k"),  # the recurrence takes nearly all the time
        (RECURRENCE + f"{loop('i')} y[i] = 1 / (2 + 1 / y[i]);", {}, "k tPV"),
        (SUM, {}, "k"),
        (SUM, {"fast_math": True}, "tPV"),
        (SPARSE, {"fast_math": True}, "r tPV"),
        (OUTER_REFUSED, {}, "r tPV"),
        (f"{loop('i')}{loop('j', 0, '1')} A[i][j] = 0;", {"always_transform": True}, "tPV t"),
        (f"{loop('i', 0, '5')} x[i] = 0;", {}, "k"),
        (PRODUCT, {"config": {"parallel": 0}}, "t t tV"),
        (PRODUCT, {"target": "cuda"}, "tP t tP"),
        (SUM, {"target": "cuda", "fast_math": True, "always_transform": True}, "tP"),
        (COLUMNS, {"target": "sw26010pro"}, "t tPV"),
        (WAVEFRONT, {"target": "sw26010pro"}, "t tP"),
        (RECURRENCE + SCALE, {"target": "sw26010", "always_transform": True}, "k tPV"),
        (STEPS, {"mpi": True, "config": {"parallel": 0}, "always_transform": True}, "t tPV tPV"),
        (RECURRENCE, {"mpi": True}, "k"),
    ],
)
def test_the_flags_are_those_of_each_loop(translate, body, options, expected):
    loops = loops_of(translate(function(body), **options))

    assert in_short(loops) == expected
    assert [loop["line"] for loop in loops] == list(range(3, 3 + len(loops)))
    assert all(loop["function"] == "f" and (loop["reason"] or loop["outcome"] == "transformed") for loop in loops)


def test_loops_are_found_however_they_are_written(translate):
    text = """#define EACH(i) for (int i = 0; i < n; i++)
#define SWAP(a, b) do { double t = a; a = b; b = t; } while (0)
#define CLEAR(name) void name(int n, double *x) { EACH(i) x[i] = 0; }
CLEAR(clear)
void plain(int n, double *x, double *y) {
  EACH(i) SWAP(x[i], y[i]);
  do do n--; while (n & 1); while (n > 9);
  while (x[0] > 1) x[0] /= 2;
  int sum = ({ int t = 0; EACH(i) t += i; t; });
#pragma omp simd collapse(2)
  EACH(i)
    EACH(j) x[(int)y[j]] = sum + atoi(0);
}
void marked(int n, double *x) {
  EACH(i) x[i] = 0;
#pragma scop
  EACH(i) x[i] = 1;
#pragma endscop
}
"""
    loops = loops_of(translate(text, autodetect=True))

    assert [(loop["line"], loop["function"], loop["outcome"][0]) for loop in loops] == [
        (4, "clear", "r"),
        *((line, "plain", "t" if line == 6 else "r") for line in (6, 7, 7, 8, 9, 11, 12)),
        (15, "marked", "r"),
        (17, "marked", "t"),
    ]
    whys = [
        "macro",
        "",
        "data ends",
        "data ends",
        "data ends",
        "expression",
        "'atoi'",
        "keep their form",
        "outside",
        "",
    ]
    assert all(why in loop["reason"] for why, loop in zip(whys, loops, strict=True))
    assert [loop["line"] for loop in loops_of(translate(text))] == [17]


def test_a_directive_of_the_users_is_told_apart_from_new_threads(translate):
    outer, _ = loops_of(translate(function(f"#pragma omp parallel for\n{SPARSE}")))

    assert (outer["outcome"], outer["parallel"], outer["directive"]) == ("refused", False, "omp parallel for")


def test_a_loop_inside_the_users_threads_is_not_promised_more(translate):
    text = function(f"#pragma omp parallel for\n{SPARSE}")

    assert "fast-math" not in loops_of(translate(text))[1]["reason"]
    inner = loops_of(translate(text, fast_math=True))[1]
    assert not inner["parallel"] or "inside a parallel region" in inner["reason"]


def test_a_schedule_by_hand_is_reported_too():
    schedule = polygen.loads(function(COLUMNS + SCALE), polygen.Options(strict=True)).schedule()

    assert in_short(schedule.generate().report["loops"]) == "k k k"
    assert in_short(schedule.interchange("i", "j").generate().report["loops"]) == "t t k"
    assert in_short(schedule.parallelize("j").generate().report["loops"]) == "t tP k"


def test_sizes_that_leave_the_threads_idle_are_pointed_out(translate):
    (small,) = loops_of(translate("#define N 50\n" + function(f"{loop('i', 0, 'N')} x[i] = 0;")))
    assert "too little work" in small["reason"]

    translated = translate(function(f"{loop('i', 0, '50')} x[i] = 0;"))
    assert translated.code == translated.path.read_text()


def test_the_summary_counts_loops(tmp_path, capsys):
    (tmp_path / "in.c").write_text(function(SPARSE) + function(COLUMNS, "g"))

    assert main([str(tmp_path / "in.c"), "-o", str(tmp_path / "out.c")]) == 0
    assert ": 2 loops transformed, 1 kept, 1 refused." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (function(RECURRENCE), {}, r"in.c:2:1: error: nothing in this region is transformed: .* dependence on 'x'"),
        (function(SCALE) + function(SUM, "g"), {}, r"in.c:8:1: error: nothing in this region .* --fast-math"),
        (function(RECURRENCE), {"target": "sw26010pro"}, "nothing in this region is offloaded"),
        (function(SCALE), {"target": "cuda", "mpi": True}, "nothing in this region is offloaded"),
        (unmarked(function(RECURRENCE)), {"autodetect": True}, "nothing in this file is transformed"),
        (unmarked(function(SCALE)), {}, "in.c:1:1: error: .* has no region"),
        (function(OUTER_REFUSED), {}, None),
        (unmarked(function(RECURRENCE) + function(SCALE, "g")), {"autodetect": True}, None),
    ],
    ids=["kept", "second", "mesh", "only ranks", "file", "no region", "in part", "one of a file"],
)
def test_strict_wants_something_done(translate, text, options, message):
    if message is None:
        assert translate(text, strict=True, **options).code != text
        return
    with pytest.raises(polygen.PolygenError, match=message):
        translate(text, strict=True, **options)


@pytest.mark.parametrize(
    ("body", "options", "is_said"),
    [
        (SUM, {}, True),
        (f"{loop('i')}{loop('j')}{{ B[i][j] = 2 * A[i][j]; if (A[i][j] > s) s = A[i][j]; }}", {}, True),
        (SUM, {"mpi": True}, True),
        (SUM, {"fast_math": True}, False),
        (SUM, {"config": {"parallel": 0}}, False),
        (f"{loop('i')}{{ s += x[i]; y[i] = s; }}", {}, False),
        (f"{loop('i', 1)}{{ double t = x[i] *= x[i - 1]; s += t; }}", {}, False),
        (f"{loop('i')}{loop('j')} y[i] += A[i][j];", {}, False),
    ],
)
def test_fast_math_is_advised_only_where_it_brings_threads(translate, body, options, is_said):
    translated = translate(function(body), **options)
    advice = "would run in parallel with --fast-math"

    assert any(advice in told.message and told.span for told in translated.translation.diagnostics) == is_said
    assert (advice in loops_of(translated)[0]["reason"]) == is_said


def test_conservative_dependences_are_pointed_out(translate, monkeypatch):
    monkeypatch.setattr("polygen.scop.analysis.dependences.FLOW_BUDGET", 10)
    translated = translate(function(RECURRENCE))

    (told,) = (told for told in translated.translation.diagnostics if "conservative" in told.message)
    assert ("'x'" in told.message, told.span.line) == (True, 3)
    assert "conservative" in loops_of(translated)[0]["reason"]


@pytest.mark.parametrize(
    ("head", "statement"),
    [("void note(int);", "note(i);"), ("#define BIN(a) a[at[i]]", "BIN({}) = 1;"), ("", "x[i + 1] *= x[i];")],
)
def test_one_cause_is_told_once(translate, head, statement):
    functions = (function(loop("i") + statement.format("xy"[k % 2]), f"f{k}") for k in range(12))
    translated = translate(f"{head}\n{''.join(functions)}")
    told = translated.translation.diagnostics

    assert 0 < len(told) <= 2
    assert all(message.span.line in (4, 5) and "holds in 12 places" in str(message) for message in told)
    assert len(loops_of(translated)) == 12
