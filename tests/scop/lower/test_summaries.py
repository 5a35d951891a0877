"""Calls of functions from another file, whose accesses a `pencil_access` summary gives."""

import pytest

from tests.support import program

LIBRARY = """
double gain = 2;
void scale(int m, double *to, const double *from) { for (int k = 0; k < m; k++) to[k] = from[k] * gain + 1; }
void split(double v, double *high, int *low) { *high = v * v; *low = (int)(v * 50); }
void force(double v, double *f) { for (int k = 1; k < 3; k++) f[k] = v / (k + 2); }
double sum(int m, const double *row) { double total = 0; while (m--) total += row[m]; return total; }
int row;
double *out;
_Thread_local double own;
void note(void) { out[row] += own + 1; }
void bump(double *v) { *v = *v * 3 - 1; }
"""
SUMMARIES = """
extern double gain;
static void of_scale(int m, double *to, const double *from) { (void)gain; for (int k = 0; k < m; k++) to[k] = from[k]; }
static void of_split(double v, double *high, int *low) { *high = 0; *low = 0; }
static void of_force(double v, double *f) { f[1] = f[2] = 0; }
static void of_sum(int m, const double *row) { for (int k = 0; k < m; k++) (void)row[k]; }
static void of_bump(double *v) { *v += 1; }
void scale(int, double *, const double *) __attribute__((pencil_access(of_scale)));
void split(double, double *, int *) __attribute__((pencil_access(of_split)));
void force(double, double *) __attribute__((pencil_access(of_force)));
__attribute__((pencil_access(of_sum))) double sum(int, const double *);
void bump(double *) __attribute__((pencil_access(of_bump)));
static double change(double old, double *v) { bump(v); return *v - old; }
extern int row;
extern double *out;
extern _Thread_local double own;
static void of_note(void) { out[row] += 1; }
static void of_own_note(void) { out[row] += own; }
void note(void) __attribute__((pencil_access(of_note)));
void own_note(void) __asm__("note") __attribute__((pencil_access(of_own_note)));
"""
ROWS = "for (int i = 0; i < n; i++) "
CALLS = {
    "rows": (ROWS + "scale(m, A[i], B[i]);", True),
    "rows of a flat matrix": (ROWS + "scale(m, flat + i * m, &x[0]);", True),
    "results in variables from outside": (ROWS + "{ split(x[i], &s, &low); y[i] = s; idx[i] = low; }", True),
    "a local array": (ROWS + "{ double f[3]; force(x[i], f); y[i] = f[1] - f[2]; }", True),
    "a value": (ROWS + "{ for (int j = 0; j < m; j++) A[i][j] += 1; y[i] = 2 * sum(m, A[i]); }", True),
    "an element that is also summed": (ROWS + "for (int j = 0; j < m; j++) { y[i] += A[i][j]; bump(&y[i]); }", True),
    "an argument with a step": (ROWS + "{ int k = i; split(x[k++], &s, &low); idx[i] = k + low; }", True),
    "in a helper": (ROWS + "y[i] = change(x[i], &x[i]);", True),
    "a recurrence": (ROWS + "scale(m, A[i + 1], A[i]);", False),
    "a variable that it reads": (ROWS + "{ gain = x[i]; scale(m, A[i], B[i]); }", False),
    "scratch from outside": (ROWS + "{ y[0] = x[i]; scale(1, A[i], y); }", False),
    "what only looks like a sum": (ROWS + "bump(&s);", False),
}


def translate_calls(translate, tmp_path, body, **options):
    (tmp_path / "library.c").write_text(LIBRARY)
    parts = {"before": "double s = 0, *flat = C[0]; int low = 0;", "after": "DUMP(s); DUMP(low);"}
    translated = translate(program(body, declarations=SUMMARIES, **parts), **options)
    translated.check(flags=[str(tmp_path / "library.c")])
    return translated


@pytest.mark.parametrize(("body", "is_parallel"), CALLS.values(), ids=CALLS)
def test_the_summary_decides_on_threads(translate, tmp_path, body, is_parallel):
    translated = translate_calls(translate, tmp_path, body, fast_math=not is_parallel)

    assert not translated.warnings
    assert translated.nest["parallel"] == is_parallel


@pytest.mark.parametrize(
    "body",
    [
        "for (out = x, row = 0; row < n; row++) note();",
        "out = x; " + ROWS + "{ note(); out++; }",
        "out = x; own = 5; " + ROWS + "own_note();",
    ],
)
def test_what_the_function_finds_in_memory_stays_there(translate, tmp_path, body):
    assert not translate_calls(translate, tmp_path, body).region["parallel"]


def test_a_device_leaves_the_call_to_the_host(translate, tmp_path):
    translated = translate_calls(translate, tmp_path, CALLS["a value"][0], target="cuda")

    assert "only be called on a host" in translated.region["reason"]


def test_a_missing_summary_is_named(translate):
    declarations = "void bump(double *) __attribute__((pencil_access(of_bump)));"

    assert (
        "'of_bump', which is not defined"
        in translate(program(ROWS + "bump(x);", declarations=declarations)).region["reason"]
    )
