"""What crosses to the device and back, and what happens when that fails."""

import json
import re
import shutil
import subprocess

import pytest

from polygen.targets.toolchain import build
from tests.schedule.gpu.support import kernels
from tests.schedule.support import INNER, I, J, K, with_odd_data
from tests.support import ENVIRONMENT, program, run

LAYOUTS = {
    "stride": f"{I} for (int j = i % 2; j < m; j += 2) B[i][j] = A[i][j] + 1;",
    "conditional store": f"{I} {J} if (A[i][j] > 1) B[i][j] = __builtin_sqrt(A[i][j]) + i;",
    "guarded read": f"{I} x[i] = y[i] < 0 ? A[0][i - 99999] : y[i];",
    "gather through a pointer": f"{I} x[i] = R[3][idx[i] / 2 + 5] * 2;",
    "bytes": f"{INNER} V[i][j] = (U[i - 1][j] + U[i][j + 1] * 9 + V[i][j]) / 2 * 7;",
    "structs": f"{I} P[i].speed += P[i].tag * P[i].mass;",
    "row pointers": f"{I} {J} R[i][j] += A[i][j];",
    "live scalar": f"{I} {{ s = x[i] * 2; y[i] = s + 1; }}",
    "user function": f"{I} {J} B[i][j] = weigh(A[i][j], j);",
}


@pytest.mark.parametrize("body", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_copied(translate, body):
    assert translate(with_odd_data(body), target="cuda").check()["launches"] == 1


def test_only_what_is_read_goes_in_and_what_is_live_comes_out(translate):
    body = f"{I} {J} T[i][j] = A[i][j]; {I} {J} B[i][j] = T[n - 1 - i][j]; {I} {J} C[i][j] = B[n - 1 - i][j];"
    totals = translate(program(body, before="double T[48][48];"), target="cuda").check([(20, 30, 0)])

    assert (totals["bytes_to_device"], totals["bytes_to_host"]) == (8 * 20 * 30, 2 * 8 * 20 * 30)


def test_arrays_stay_on_the_device_through_a_time_loop(translate):
    body = f"{K} {{ {I} {J} B[i][j] = A[i + 1][j] / 2; {I} {J} A[i][j] = B[n - 1 - i][j] + 1; }}"
    translated = translate(program(body), target="cuda")
    short, long = (translated.check([(20, 30, steps)]) for steps in (2, 9))

    assert (short["launches"], long["launches"]) == (4, 18)
    assert all(short[key] == long[key] for key in ("bytes_to_device", "bytes_to_host", "device_peak_bytes"))


def test_long_rows_start_on_a_cache_line(translate):
    declarations, body = "static double W[3][1001];", f"{I} for (int j = 3; j < m; j++) W[i][j] += i + j;"
    translated = translate(program(body, declarations=declarations, after="DUMP(W);"), target="cuda")
    totals = translated.check([(3, 515, 0), (2, 514, 0), (3, 1000, 0)])

    assert totals["global_sectors"] == 2 * 3 * 1000 // 4


def test_math_keeps_the_precision_of_c(translate):
    """C++ would take a float's root in single precision, and the absolute value of a long without narrowing it."""
    declarations = "double sqrt(double); int abs(int); static float root(float v) { return sqrt(v) * 3.1; }"
    body = f"{I} {{ float v = y[i]; x[i] = sqrt(v) + root(v) + abs(-(1L << 32) - idx[i]) + __builtin_isnan(v); }}"
    translated = translate(program(body, declarations=declarations), target="cuda")

    assert "polygen_user_root(" in kernels(translated)
    assert translated.check()["launches"] == 1


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (f"{I} Z[i] *= Z[i];", "they compute with double _Complex"),
        (f"{I} x[i] = elsewhere(y[i]);", "they call 'elsewhere', which is defined in another file"),
        (f"{I} x[i] = pick(y[i]);", "they call 'pick', which uses a designated initializer"),
        (f"{I} if (x[i] > 1) w[i] = 0;", "data decides which elements of 'w' they touch"),
        (f"{I} x[i] += y[i];", "moving their data would take longer than computing"),
        (f"{K} for (int i = 1; i < n; i++) x[0] = x[0] / 2 + y[i];", "too little parallel work"),
    ],
)
def test_what_stays_on_the_host_is_reported(translate, body, why):
    text = "__attribute__((const)) double elsewhere(double);\n"
    text += "static double *w;\nstatic double pick(double v) { const double t[2] = {[1] = 3}; return t[v > 1]; }\n"
    translated = translate(text + with_odd_data(body), target="cuda", always_transform=False)

    assert not translated.nest["offloaded"]
    assert why in translated.nest["remarks"][0]


@pytest.mark.parametrize(
    ("text", "is_copied"),
    [
        ('static const char t[] = "sin, an auto _Bool"; static int f(int k) { return t[k % 18]; }', True),
        ("static double f(int k) { return k + __DBL_EPSILON__ * 1e+15; }", True),
        ("static double f(int k) { return (double)(k * 1.5e-3L); }", False),
        ('static const char t[4] = "acgt"; static int f(int k) { return t[k & 3]; }', False),
        ("struct o { struct i { int a; } i; } g; static int f(int k) { struct i q = g.i; return q.a + k; }", False),
        ("static float f(int k) { switch (k) { case 0: k++; int t = 2 * k; return t; default: return 5; } }", False),
    ],
    ids=["string", "epsilon", "long double", "full string", "nested struct", "jump past a declaration"],
)
def test_a_function_is_copied_only_if_it_means_the_same_in_cpp(translate, text, is_copied):
    translated = translate(program(f"{I} x[i] = f(i);", declarations=text), target="cuda")

    assert translated.nest["offloaded"] == is_copied
    if is_copied:
        translated.check([(40, 0, 0)])


def test_both_sides_agree_on_the_sign_of_char(translate):
    translated = translate(program(f"{I} {{ char c = 200 + i; x[i] = c; }}"), target="cuda")

    assert translated.check([(9, 0, 0)], flags=["-funsigned-char"])["launches"] == 1


def test_the_box_around_indirect_reads_is_cut_to_what_exists(translate):
    before = "double (*const G)[10] = calloc(91, 8); G[9][0] = 2; G[0][9] = 3; int r[] = {0, 9}, c[] = {9, 0};"
    declarations = "void *calloc(unsigned long, unsigned long);"
    translated = translate(
        program(f"{I} x[i] = G[r[i]][c[i]];", declarations=declarations, before=before), target="cuda"
    )

    assert translated.check([(2, 0, 0)])["bytes_to_device"] == 8 * (91 - 9) + 4 * 4


def test_one_file_translated_with_other_macros_has_other_symbols(translate):
    text = program(f"{I} x[i] *= FACTOR;")
    names = {re.search(r"\w+_open", translate(text, target="cuda", defines=[f"FACTOR={k}"]).code)[0] for k in (2, 3)}

    assert len(names) == 2


def test_small_sizes_stay_on_the_host_at_run_time(translate):
    translated = translate(program(f"{I} {J} {K} C[i][j] += A[i][k] * B[k][j];", size=130), target="cuda", always_transform=False)  # fmt: skip

    assert translated.check([(30, 30, 30)])["calls"] == 0
    assert translated.check([(130, 130, 130)])["launches"] == 1


def attempt(executable, **environment):
    command = [executable, "9", "7", "2"]
    return subprocess.run(command, env=ENVIRONMENT | environment, capture_output=True, text=True, check=False)


def test_after_a_failure_the_original_loops_run(translate, tmp_path):
    region = f"{K} {{ {I} {J} B[i][j] += A[i][j]; {I} P[i].mass += B[n - 1 - i][0]; }}"
    text = with_odd_data(region).replace("#pragma scop", "for (int again = 0; again < 2; again++) {\n#pragma scop")
    translated = translate(text.replace("#pragma endscop", "#pragma endscop\n}"), target="cuda")
    executable, expected = translated.build(), run([translated.reference(), 9, 7, 2])
    attempt(executable, POLYGEN_SIM_STATS=str(tmp_path / "totals"))
    calls = json.loads((tmp_path / "totals").read_text())["calls"]
    failures = [{"POLYGEN_SIM_DEVICES": "0"}, {"POLYGEN_SIM_MEMORY": "600"}]
    outcomes = [
        attempt(executable, **environment)
        for environment in failures + [{"POLYGEN_SIM_FAIL": str(n + 1)} for n in range(calls)]
    ]
    aborted = [outcome for outcome in outcomes if outcome.returncode]

    for outcome in outcomes:
        assert outcome.stderr.count("polygen:") == 1
        assert outcome.stdout == ("" if outcome in aborted else expected)
    # Only the copy that stores B, in each of the two runs, comes too late to go back.
    assert ["while results were being stored" in outcome.stderr for outcome in aborted] == [True, True]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_builds_it_and_the_program_runs_without_a_gpu(translate, tmp_path):
    """On a machine that has one, this tests the real thing."""
    body = f"{I} {J} {K} C[i][j] += A[i][k] * B[k][j]; {I} x[i] = weigh(y[i], i); {I} idx[0] += U[i][2];"
    translated = translate(with_odd_data(body), target="cuda")
    flags = [
        "-ffp-contract=off",
        "-arch=compute_80",
        "-code=sm_80",
        "-maxrregcount",
        "200",
        "-Xptxas",
        "--warn-on-spills,--warning-as-error",
    ]
    build(translated.output, tmp_path / "real", "cuda", extra=flags)
    outcome = attempt(tmp_path / "real")

    assert outcome.stdout == run([translated.reference(), 9, 7, 2])
    assert outcome.stderr.count("\n") <= 1


def test_a_gpu_that_cannot_add_doubles_atomically_swaps_them_in(translate, tmp_path):
    body = "for (int i = 0; i < 200000 + n; i++) s += i % 8 * 0.5;"
    translated = translate(with_odd_data(body), target="cuda", fast_math=True)
    device = tmp_path / "out_kernel.cu"
    older_gpu = "#define __CUDA_ARCH__ 520\n#define atomicAdd(to, value) ((void)0)\n"
    device.write_text(older_gpu + device.read_text())

    assert "polygen_combine_atomically<polygen_sum>" in kernels(translated)
    assert translated.check([(0, 0, 0)])["launches"] == 1
