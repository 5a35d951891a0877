"""The user's own `omp parallel for` keeps its meaning and its threads."""

import re
import sys

import pytest

from tests.support import program, run

ROWS = "for (i = 0; i < n; i++)"
SCALE = f"{ROWS} for (j = 0; j < m; j++) {{ t = A[j][i] * 2; B[j][i] = t + 1; }}"
VARIABLES = "int i = -1, j = -2; double t = 7, s = 1, row[48] = {3};"
RESULTS = "DUMP(i); DUMP(j); DUMP(t); DUMP(row);"


def marked(clauses, loop, **parts):
    return program(f"#pragma omp parallel for {clauses}\n{loop}", **{"before": VARIABLES, "after": RESULTS} | parts)


@pytest.mark.parametrize(
    ("clauses", "loop"),
    [
        ("private(j, t)", SCALE),
        ("private(j) lastprivate(t, i) schedule(dynamic, 2) if (n > 3)", SCALE),
        ("collapse(2), private(t) shared(A, B, n, m) default(none) num_threads(n / 30 + 1) proc_bind(close)", SCALE),
        ("private(j, row) firstprivate(t)", f"{ROWS} {{ for (j = 0; j < m; j++) row[j] = A[i][j] * t; for (j = 0; j < m; j++) B[i][j] = row[m - 1 - j]; }}"),
        ("private(j, t)", f"{SCALE}\n#pragma omp parallel for private(t)\n{ROWS} {{ t = x[i]; y[i] = t * t; }}"),
        ("private(j, t)", f"{SCALE}\n{ROWS} y[i] += t;"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("flag", ["-fopenmp", "-fno-openmp"])
def test_private_variables_end_as_in_the_original_built_alike(translate, clauses, loop, flag):
    translated = translate(marked(clauses, loop))
    assert not translated.warnings
    assert all(nest["parallel"] for nest in translated.region["nests"])
    translated.check([(1, 1, 1), (40, 23, 0)], [flag])


@pytest.mark.parametrize(
    ("clauses", "loop", "cause"),
    [
        ("firstprivate(t)", f"{ROWS} {{ t += 1; x[i] = t; }}", "firstprivate"),
        ("ordered", f"{ROWS} x[i] = 1;", "ordered"),
        ("num_threads(atoi(argv[1]))", f"{ROWS} x[i] = 1;", "num_threads"),
        ("if (p++)", f"{ROWS} x[i] = 1;", "side effect"),
    ],
)
def test_a_clause_that_cannot_be_kept_leaves_the_loop_alone(translate, clauses, loop, cause):
    translated = translate(source := marked(clauses, loop))
    assert cause in translated.region["reason"]
    assert translated.code == source


def test_a_variable_that_is_both_shared_and_private_keeps_its_two_values(translate):
    body = f"for (int r = 0; r < 2; r++) {{ t = r;\n#pragma omp parallel for private(j, t)\n{SCALE}\nx[r] = t; }}"
    translated = translate(program(body, before=VARIABLES, after=RESULTS))
    assert translated.region["parallel"]
    translated.check([(40, 23, 0)], ["-fopenmp"])


@pytest.mark.parametrize(
    ("clause", "update"),
    [("+ : s", "s += A[i][j];"), ("-:s", "s -= A[i][j];"), ("max: s", "if (A[i][j] > s) s = A[i][j];")],
)
def test_a_reduction_clause_allows_that_sum_in_any_order(translate, clause, update):
    loop = f"{ROWS} for (j = 0; j < m; j++) {{ B[i][j] *= 2; {update} }}"
    translated = translate(marked(f"private(j) reduction({clause})", loop, after='printf("%.9g\\n", s);'))
    assert translated.nest["reductions"] == ["s"]
    assert translated.nest["parallel"]
    translated.check([(0, 0, 0), (40, 23, 0)])


def test_it_allows_no_other_sum(translate):
    loops = f"{ROWS} s += x[i];\n{ROWS} {{ t += y[i]; s += x[i] * y[i]; }}"
    translated = translate(marked("reduction(+ : s)", loops))
    assert "t" not in {name for nest in translated.region["nests"] for name in nest["reductions"]}
    assert len(re.findall(r"omp for.*reduction\(\+:s", translated.code)) == 1
    translated.check([(47, 0, 0)], ["-fopenmp"])


@pytest.mark.parametrize(
    ("clauses", "loop"),
    [
        ("reduction(|| : p)", f"{ROWS} {{ x[i] *= 2; p = p || y[i] > 1; }}"),
        ("private(j)", f"{ROWS} {{ y[i] = 1; for (j = 0; j < m; j++) A[i][j] += 1; x[i] = x[idx[i] + 24] * 0; }}"),
    ],
)
def test_a_loop_that_polygen_cannot_thread_keeps_its_directive(translate, clauses, loop):
    translated = translate(source := marked(clauses, loop))
    assert "keep their own threads" in translated.nest["remarks"][0]
    assert translated.code == source


@pytest.mark.parametrize(("macro", "defines"), [("USE_OMP", []), ("USE_OMP", ["USE_OMP"]), ("_OPENMP", [])])
def test_clauses_count_only_if_every_build_with_openmp_has_them(translate, macro, defines):
    def under_if(clause, loop):
        body = f"#ifdef {macro}\n#pragma omp parallel for {clause}\n#endif\n{loop}"
        return translate(program(body, before=VARIABLES, after="DUMP(s);"), defines=defines)

    counts = macro == "_OPENMP"
    assert under_if("reduction(+ : s)", f"{ROWS} s += x[i];").nest["reductions"] == ["s"] * counts
    assert under_if("private(s)", f"{ROWS} {{ s = x[i]; y[i] = s; }}").region["parallel"] == counts


def test_a_loop_that_keeps_its_directive_does_not_hold_back_its_neighbours(translate):
    loops = f"{ROWS} {{ x[i] *= 2; p = p || y[i] > 1; }}\nfor (int k = 0; k < n; k++) A[0][k] += 1;"
    translated = translate(marked("reduction(|| : p)", loops))
    assert [nest["parallel"] for nest in translated.region["nests"]] == [False, True]
    assert not translated.warnings
    translated.check([(40, 0, 0)], ["-fopenmp"])


@pytest.mark.parametrize("mpi", [False, True])
def test_verify_takes_private_variables_and_free_sums(tmp_path, mpi):
    loop = f"{ROWS} for (j = 0; j < m; j++) {{ t = A[i][j] / 3; B[i][j] = t; s += t; }}"
    (path := tmp_path / "in.c").write_text(marked("private(j, t) reduction(+ : s)", loop, after="DUMP(t); DUMP(s);"))
    said = run([sys.executable, "-m", "polygen", "verify", path, "--args", "47 45 0", *["--mpi"] * mpi])
    assert "matches" in said
    assert ("would not spread these loops" in said) == mpi


@pytest.mark.parametrize("always_transform", [False, True])
def test_a_loop_that_would_be_one_tile_keeps_its_directive(translate, always_transform):
    loop = "for (int r = 0; r < 8; r++) for (int k = 1; k < 500000; k++) wide[r][k] = wide[r][k - 1] / 2 + 1;"
    source = marked("", loop, declarations="static double wide[8][500000];")
    assert translate(source, always_transform=always_transform).code == source


def test_gcc_keeps_the_vector_sum_of_every_tile(translate, tmp_path):
    """GCC's copy of a loop that it splits loses `omp simd`, and a `?:` in a bound makes it split one."""
    rows = "for (i = 1; i < n - 1; i++) for (j = 1; j < m - 1; j++) { t = A[i - 1][j] - A[i + 1][j] / 3; s += t * t; }"
    translated = translate(marked("private(j, t) reduction(+:s)", rows, after="x[0] = s;"))
    assert "polygen_max(1, " in translated.code
    assert re.search(r"omp simd .*reduction", translated.code)

    (source := tmp_path / "sum.c").write_text(translated.code)
    notes = tmp_path / "notes.txt"
    run(["gcc", "-O3", "-fopenmp", f"-fopt-info-optimized={notes}", "-c", source, "-o", tmp_path / "sum.o"])

    assert "loop vectorized" in notes.read_text()
    assert "loop split" not in notes.read_text()
