"""Calls of helpers that take pointers, arrays and structs, which are inlined into the model."""

import subprocess

import pytest

from tests.scop.lower.support import check_modelled
from tests.support import program, run

HELPERS = """
double sqrt(double);
typedef struct { double x, y, z; } vec;
typedef struct { int rows, columns; double *data; const char *name; } matrix;
struct body { vec at; double mass[2]; };
static vec at[48], pull[48];
static struct body bodies[48];
static int width = 48;
static void split(double v, double *whole, double *rest) { *whole = (int)v; *rest = v - *whole; }
static void axpy(int count, double s, const double *from, double *to) { for (int k = 0; k < count; k++) to[k] += s * from[k]; }
static double dot(int count, const double *a, const double *b) { double s = 0; while (count-- > 0) s += *a++ * *b++; return s; }
static void normalize(int count, double *v) { axpy(count, 1 / (1 + dot(count, v, v)), y, v); }
static double *cell(matrix *it, int i, int j) { return &it->data[i * it->columns + j]; }
static double get(matrix it, int i, int j) { return it.data[i * it.columns + j]; }
static void step(int rows, int columns, double from[][48], double to[][48]) {
  for (int i = 1; i < rows - 1; i++) for (int j = 1; j < columns - 1; j++) to[i][j] = (from[i - 1][j] + from[i][j + 1]) / 2;
}
static void scale(int size, double square[size][size], int row) { for (int j = 0; j < size; j++) square[row][j] *= 2; }
static int find(const double *v, int count, double limit) { for (int k = 0; k < count; k++) if (v[k] > limit) return k; return -1; }
static int is_large(const double *v) { if (*v < 0.7) return 0; return v[1] > 1; }
static vec plus(vec a, vec b, double s) { return (vec){a.x + s * b.x, .z = a.z + s * b.z, .y = a.y + s * b.y}; }
static void turn(vec *v) { *v = (vec){v->y, v->z, v->x}; }
static int index_of(int i, int j) { return i * width + j; }
static int clamp(int k, int low, int high) { if (k < low) return low; if (k > high) return high; return k; }
static double left_of(int i, int j) { return A[i][j - 1]; }
static void exchange(double *a, double *b) { double t = *a; *a = *b; *b = t; }
static void bump(int *k) { ++*k; }
static void twice(void *data, int k) { ((double *)data)[k] *= 2; }
static void weigh(double *v) { static const double w[3] = {0.25, 0.5, 0.125}; for (int k = 0; k < 3; k++) v[k] *= w[k] * sizeof *v; }
static void shadow(double *v) { int n = 2, i = 1; double x = 3; v[i] += n * x; }
"""
BEFORE = 'FILL(at, double); FILL(bodies, double); matrix it = {48, 48, &A[0][0], "A"}, other = {48, 48, &B[0][0], "B"}; double whole = 0, rest = 0;'
AFTER = "DUMP(at); DUMP(pull); DUMP(bodies); DUMP(whole); DUMP(rest);"
ROWS = "for (int i = 0; i < n; i++) "
CELLS = ROWS + "for (int j = 0; j < m; j++) "

CALLS = {
    "output pointers": CELLS + "split(3 * A[i][j], &B[i][j], C[i] + j);",
    "outputs that are local": ROWS + "{ double a, b; split(5 * x[i], &a, &b); y[i] = a * b; }",
    "outputs that later code reads": ROWS + "{ split(5 * x[i], &whole, &rest); y[i] = whole * rest; }",
    "a loop": ROWS + "axpy(m, x[i], A[i], B[i]);",
    "a product from rows": ROWS + "for (int k = 0; k < p; k++) axpy(m, A[i][k], B[k], C[i]);",
    "moving parameters": ROWS + "x[i] = dot(m, A[i], B[i]) + dot(p, y, C[i]);",
    "nested helpers": ROWS + "normalize(m, A[i]);",
    "a returned pointer": CELLS + "*cell(&it, i, j) += *cell(&other, j, i);",
    "a struct with a pointer by value": CELLS + "C[i][j] = get(it, j, i);",
    "a time loop": "for (int t = 0; t < p; t++) { step(n, m, A, B); step(n, m, B, A); }",
    "rows of variable length": ROWS + "scale(width, A, i);",
    "a return from a loop": ROWS + "idx[i] = find(A[i], m, 1.4);",
    "a call that a condition skips": ROWS + "y[i] = i > 2 && is_large(&A[i - 3][0]) ? dot(m, A[i], B[i]) : -1;",
    "a call in a loop's test": ROWS + "{ int k = 0; while (k < m && !is_large(&A[i][k])) k++; idx[i] = k; }",
    "structs by value": ROWS
    + "{ vec sum = {0}; for (int j = 0; j < m; j++) sum = plus(sum, plus(at[j], at[i], -1), x[j]); pull[i] = sum; }",
    "a struct that is built from itself": ROWS + "{ turn(&at[i]); turn(&bodies[i].at); }",
    "a struct with an array": ROWS
    + "{ struct body b = bodies[i]; b.mass[1] += b.at.x; b.at = x[i] > 1 ? at[i] : pull[i]; bodies[i] = b; }",
    "a struct that data picks": ROWS + "pull[i] = at[order[i]];",
    "a subscript from a global size": CELLS + "it.data[index_of(i, j)] += x[j];",
    "a clamp with several returns": ROWS + "x[i] = y[clamp(i - 1, 0, n - 1)] + y[clamp(i + 1, 0, n - 1)];",
    "a reader of what is written": ROWS + "for (int j = 1; j < m; j++) A[i][j] += left_of(i, j);",
    "arguments that alias": ROWS + "{ exchange(&x[i], &x[i]); exchange(&A[i][0], &A[i][i]); }",
    "an index behind a pointer": ROWS + "{ int k = i, *q = &k; bump(q); bump(&k); y[i] = x[k]; }",
    "a void pointer": ROWS + "twice(x, i);",
    "a table": ROWS + "weigh(A[i]);",
    "a local row": ROWS
    + "{ double t[2][3] = {{1, x[i], 2}, {y[i]}}; weigh(t[0]); axpy(3, 2, t[0], t[1]); x[i] = t[1][1]; }",
    "a pointer that data picks": ROWS + "x[i] = dot(m, A[order[i]], B[i]);",
    "names of the caller": ROWS + "shadow(A[i]);",
}


def check_call(translate, body, **options):
    return check_modelled(translate, body, declarations=HELPERS, before=BEFORE, after=AFTER, **options)


@pytest.mark.parametrize("body", CALLS.values(), ids=CALLS)
def test_loops_around_calls_get_threads(translate, body):
    check_call(translate, body)


@pytest.mark.parametrize("target", ["cuda", "sw26010pro"])
@pytest.mark.parametrize("body", CALLS.values(), ids=CALLS)
def test_devices_compute_the_same(translate, body, target):
    check_call(translate, body, target=target)


def test_inlined_loops_are_tiled_with_the_loops_around_them(translate):
    assert check_call(translate, CALLS["a product from rows"]).nest["register_tiled"]


def test_rows_of_another_length_run_the_original_loops(translate):
    check_call(translate, ROWS + "if (m) scale(m, A, i / 9);")


@pytest.mark.parametrize(
    ("helper", "cause"),
    [
        ("static void f(double *v) { static int calls; *v += calls++; }", "keeps 'calls' from one call to the next"),
        ("static void f(double *v) { if (*v > 9) f(v); }", "is recursive"),
        ('static void f(double *v) { if (*v > 9) printf("!"); }', "'printf' cannot be reordered"),
        ("__attribute__((weak)) void f(double *v) { *v = 1; }", "has the attribute 'weak'"),
        ("static void f(double *v) {\n#pragma omp atomic\n*v += 1; }", "has '#pragma omp atomic'"),
        ("static int argc = 3; static void f(double *v) { *v = argc; }", "not in sight of these loops"),
    ],
)
def test_a_call_that_cannot_be_inlined_gets_its_cause(translate, helper, cause):
    translated = translate(program(ROWS + "f(&x[i]);", declarations=helper))

    assert cause in translated.region["reason"]
    translated.check()


def test_a_helper_must_not_change_in_another_build(translate):
    helper = "static void f(double *v) {\n#ifdef TWICE\n*v *= 2;\n#endif\n*v += 1; }"
    translated = translate(program(ROWS + "f(&x[i]);", declarations=helper))

    translated.check()
    with pytest.raises(AssertionError, match="run it again"):
        translated.build(["-DTWICE"])


def test_a_copied_struct_must_not_gain_a_member_in_another_build(translate):
    structs = "static struct { double a;\n#ifdef MORE\ndouble b;\n#endif\n} from[48], to[48];"
    translated = translate(program(ROWS + "to[i] = from[i];", declarations=structs))

    with pytest.raises(AssertionError, match="run it again"):
        translated.build(["-DMORE"])


PURE = """double norm(const double *, int) __attribute__((pure, nonnull));
static void norms(int n, int m, double (*from)[48], double *%s to) {
#pragma scop
  for (int i = 0; i < n; i++) to[i] = norm(from[i], m) + norm(&from[i][1], 1);
#pragma endscop
}"""


def test_a_pure_function_of_another_file_may_read_what_is_not_written(translate, tmp_path):
    (tmp_path / "norm.c").write_text("double norm(const double *v, int n) { return n ? *v + norm(v + 1, n - 1) : 0; }")
    translated = translate(program("", declarations=PURE % "restrict", before="norms(n, m, A, x);"))

    assert translated.regions[0]["parallel"]
    translated.check(flags=[tmp_path / "norm.c"])


def test_a_pure_function_might_read_what_a_plain_pointer_writes(translate):
    assert "only declared 'pure'" in translate(program("", declarations=PURE % "")).regions[0]["reason"]


ASSERTING = ROWS + "{ assert(order[i] < p); for (int j = 0; j < m; j++) A[i][j] += y[order[i] < p ? 1 : 1 << 30]; }"


def test_a_failed_assertion_stops_the_program_with_its_message(translate):
    translated = translate("#include <assert.h>\n" + program(ASSERTING, declarations="static int order[48] = {3, 9};"))

    assert translated.nest["parallel"]
    translated.check([(40, 23, 37)])
    programs = translated.reference(), translated.build()
    ends = [subprocess.run([built, "40", "23", "5"], capture_output=True, text=True) for built in programs]
    assert [end.returncode for end in ends] == [-6, -6]
    assert ends[0].stderr.split(": ", 1)[1] == ends[1].stderr.split(": ", 1)[1]
    with pytest.raises(AssertionError, match="run it again"):
        translated.build(["-DNDEBUG"])


def test_an_affine_assertion_is_part_of_the_entry_test(translate):
    translated = translate("#include <assert.h>\n" + program(ROWS + "{ assert(i < p); x[i] += 1; }"))

    assert translated.nest["vectorized"]
    assert "__assert_fail" not in translated.body
    run([translated.build(), 5, 0, 5])
    assert subprocess.run([translated.build(), "6", "0", "5"], capture_output=True).returncode == -6
