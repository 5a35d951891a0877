"""Threads, vectors and devices cannot be observed: through the floating-point environment, errno, fork or the stack."""

import resource
import shutil
import subprocess

import pytest

from tests.support import ENVIRONMENT, SMALL_TILES, program, run

HEADERS = "#define _GNU_SOURCE\n#include <errno.h>\n#include <fenv.h>\n#include <math.h>\n#include <string.h>\n"
ALL_POINTS = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)"
THIRDS = f"{ALL_POINTS} C[i][j] = A[i][j] / 3 + B[i][j];"
QUOTIENTS = f"{ALL_POINTS} for (int k = 0; k < p; k++) C[i][j] += A[i][k] / B[k][j];"
SWEEP = "for (int i = 1; i < n; i++) for (int j = 1; j < m; j++) A[i][j] = (A[i - 1][j] + A[i][j - 1]) / 3;"
SIZES = [(1, 1, 1), (41, 23, 37)]


def repeat_in_rounds(body, each_round, rounds, **parts):
    """The region runs several times, so that threads exist before the caller's state changes."""
    before = f"{parts.pop('before', '')} for (int round = 0; round < {rounds}; round++) {{ {each_round}"
    return HEADERS + program(body, before=before, after=f"{parts.pop('after', '')} DUMP(C); }}", **parts)


MODES = "fesetround((int[]){FE_UPWARD, FE_TONEAREST, FE_DOWNWARD, FE_TOWARDZERO}[round]);"


@pytest.mark.parametrize(
    ("body", "target"),
    [
        (THIRDS, "openmp"),
        (QUOTIENTS, "openmp"),
        (SWEEP, "openmp"),
        (f"{ALL_POINTS} C[i][j] = (long double)A[i][j] / 3 * 3 - A[i][j];", "openmp"),
        (f"{ALL_POINTS} for (int k = 0; k < p; k++) C[i][j] *= (A[i][k] * 0) * B[k][j];", "openmp"),
        (THIRDS, "cuda"),
        (THIRDS, "sw26010pro"),
    ],
)
def test_the_callers_rounding_mode_applies_to_all_the_work(translate, body, target):
    translated = translate(
        repeat_in_rounds(body, MODES, 4), target=target, config=SMALL_TILES if target == "openmp" else {}
    )
    assert translated.region["parallel"]
    totals = translated.check(SIZES)
    assert target == "openmp" or totals["launches"] == 1  # in the one round with the default mode


@pytest.mark.parametrize("target", ["openmp", "cuda"])
def test_flush_to_zero_applies_to_all_the_work(translate, target):
    flush = """
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(round % 2 ? _MM_FLUSH_ZERO_ON : 0);
#else
    __builtin_aarch64_set_fpcr(round % 2 << 24);
#endif
"""
    header = "#ifdef __x86_64__\n#include <xmmintrin.h>\n#endif"
    source = repeat_in_rounds(f"{ALL_POINTS} C[i][j] = A[i][j] * 1e-300 * 1e-10;", flush, 3, declarations=header)
    translated = translate(source, target=target, config=SMALL_TILES if target == "openmp" else {})
    assert translated.region["parallel"]
    translated.check(SIZES)


def test_the_portable_environment_works_like_the_native_one(translate):
    for target in ("openmp", "cuda"):
        translated = translate(
            repeat_in_rounds(THIRDS, MODES, 4), target=target, config={"tile": 4} if target == "openmp" else {}
        )
        assert "#ifdef __x86_64__" in translated.code
        translated.output.write_text(translated.code.replace("#ifdef __x86_64__", "#if 0"))
        totals = translated.check(SIZES)
    assert totals["launches"] == 1


def test_padded_lanes_never_trap(translate):
    translated = translate(repeat_in_rounds(QUOTIENTS, "if (round) feenableexcept(FE_INVALID | FE_DIVBYZERO);", 2))
    assert translated.region["register_tiled"]
    translated.check(SIZES)


def test_a_trap_is_taken_on_the_callers_thread_where_the_original_takes_it(translate):
    handler = """#include <setjmp.h>
#include <signal.h>
static sigjmp_buf back; static void on_trap(int number) { siglongjmp(back, 1); }"""
    start = "signal(SIGFPE, on_trap); B[30][7] = 0; feenableexcept(FE_DIVBYZERO); if (!sigsetjmp(back, 1)) {"
    source = HEADERS + program(
        f"{ALL_POINTS} C[i][j] = A[i][j] / B[i][j];", declarations=handler, before=start, after="}"
    )
    translated = translate(source, config=SMALL_TILES)
    assert translated.region["parallel"]
    translated.check(SIZES, ["-O0"])


FLAGS = 'printf("%d\\n", fetestexcept(FE_ALL_EXCEPT));'


@pytest.mark.parametrize(
    "body", [f"{ALL_POINTS} C[i][j] = A[i][j] / B[i][j];", QUOTIENTS, f"{ALL_POINTS} C[i][j] = 1.0L / B[i][j];"]
)
@pytest.mark.parametrize("target", ["openmp", "sw26010pro"])
def test_a_file_that_reads_the_flags_sees_the_originals(translate, body, target):
    start = "B[36][22] = round != 1; feclearexcept(FE_ALL_EXCEPT);"
    translated = translate(repeat_in_rounds(body, start, 3, after=FLAGS), target=target, config={"tile": 4})
    assert translated.region["parallel"] == (target == "openmp")
    assert not translated.region["register_tiled"]
    translated.check(SIZES)


@pytest.mark.parametrize(
    "reader",
    [
        'printf("%d\\n", errno);',
        "if (errno == EDOM) DUMP(n);",
        'printf("%s\\n", strerror(errno));',
        "DUMP(n); report();",
        "\n#ifdef CHECKED\nif (errno) return 1;\n#endif\n",
    ],
)
def test_a_file_that_reads_errno_sees_the_last_error(translate, reader):
    start = "errno = 0; A[0][5] = round ? 0 : -1; A[40][0] = round ? -1 : 0;"
    helpers = "static double level(double v) { return log(v); }"
    helpers += 'static void report(void) { printf("%d\\n", errno); }' * ("report" in reader)
    translated = translate(
        repeat_in_rounds(f"{ALL_POINTS} C[i][j] = level(A[i][j]);", start, 2, declarations=helpers, after=reader)
    )
    assert "errno" in translated.nest["remarks"][0]
    translated.check(SIZES)


def test_reporting_other_errors_costs_no_threads(translate):
    helpers = """void perror(const char *); long strtol(const char *, char **, int);
static void die(const char *what) { perror(what); printf("%s", strerror(errno)); }
static int parse(const char *text) { errno = 0; int value = strtol(text, 0, 10); return errno ? 0 : value; }
static int is_interrupted(void) { return errno == EINTR; }"""
    assert translate(HEADERS + program(f"{ALL_POINTS} C[i][j] = log(A[i][j]);", declarations=helpers)).region[
        "parallel"
    ]


def test_threads_hand_errno_to_a_caller_in_another_file(translate, tmp_path):
    (other := tmp_path / "other.c").write_text(
        "#include <errno.h>\nint swap(int to) { int e = errno; errno = to; return e; }"
    )
    start = "A[40][0] = round == 1 ? -1 : 1; swap(round ? 2 : 0);"
    after = 'printf("%d\\n", swap(0));'
    source = repeat_in_rounds(
        f"{ALL_POINTS} C[i][j] = sqrt(A[i][j]);", start, 3, declarations="int swap(int);", after=after
    )
    translated = translate(source, config=SMALL_TILES)
    assert translated.region["parallel"]
    translated.check(SIZES, [other])


@pytest.mark.parametrize("body", [THIRDS, QUOTIENTS, SWEEP])
def test_children_forked_after_a_region_run_their_next_one(translate, body):
    declarations = "int fork(void), wait(int *), fflush(void *); unsigned alarm(unsigned); void _exit(int);"
    forking = "int status; fflush(0); if (round && fork()) { wait(&status); DUMP(status); break; } alarm(20);"
    translated = translate(repeat_in_rounds(body, forking, 3, declarations=declarations), config=SMALL_TILES)
    assert translated.region["parallel"]
    translated.check(SIZES)


@pytest.mark.parametrize("body", [THIRDS, SWEEP])
def test_a_signal_that_is_blocked_after_a_region_waits_for_the_caller(translate, body):
    declarations = "#include <signal.h>\nint getpid(void), usleep(unsigned);"
    waiting = """sigset_t set; int taken; sigemptyset(&set); sigaddset(&set, SIGUSR1); sigprocmask(SIG_BLOCK, &set, 0);
      kill(getpid(), SIGUSR1); usleep(20000); sigwait(&set, &taken); DUMP(taken); sigprocmask(SIG_UNBLOCK, &set, 0);"""
    translated = translate(repeat_in_rounds(body, "", 2, declarations=declarations, after=waiting), config=SMALL_TILES)
    assert translated.region["parallel"]
    translated.check(SIZES)


@pytest.mark.parametrize("local", ["double t[length]", "double t[LENGTH]", "double t[200000]"])
@pytest.mark.parametrize(("stack", "has_threads"), [("256K", False), ("16M", True)])
def test_a_helper_with_a_large_frame_never_overflows_a_threads_stack(translate, local, stack, has_threads):
    helpers = f"""#define LENGTH 200000
static double sum(double v, int length) {{
  {local}, s = 0;
  for (int k = 0; k < length; k++) t[k] = v * k;
  for (int k = length - 1; k >= 0; k--) s += t[k];
  return s;
}}
static double outer(double v) {{ return sum(v, LENGTH); }}"""
    source = program("for (int i = 0; i < n; i++) x[i] = outer(y[i]);", declarations=helpers)
    translated = translate(source, config={"tile": 2, "tile_inner": 2})
    assert translated.region["parallel"]
    assert "stack" in translated.nest["remarks"][0]
    # Show the number of threads that the nest settles on.
    translated.output.write_text(
        translated.code.replace("polygen_threads_with_stack(double polygen__bytes)\n{", SPY, 1)
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))

    command, environment = (
        [translated.build(["-fno-sanitize=all"]), "9", "0", "0"],
        ENVIRONMENT | {"OMP_STACKSIZE": stack},
    )
    done = subprocess.run(command, env=environment, capture_output=True, text=True, preexec_fn=limit, check=True)
    threads, *values = done.stdout.split()
    assert (threads, values) == ("3" if has_threads else "1", run([translated.reference(), 9, 0, 0]).split())


SPY = """real_(double);
int printf(const char *, ...);
static int polygen_threads_with_stack(double bytes) { int count = real_(bytes); printf("%d\\n", count); return count; }
static int real_(double polygen__bytes) {"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_starting_threads_and_allocating_leave_errno_alone(translate, monkeypatch, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv("CC", compiler)
    translated = translate(HEADERS + program(QUOTIENTS, after='printf("%d\\n", errno);'))
    assert translated.region["register_tiled"]
    translated.check(SIZES, ["-fno-sanitize=all"])


HANDLING = {
    "a test of a helper's result": ("static void *get(int n) { return malloc(n); }", 'if (!get(8)) perror("get");', ""),
    "a test of printing": ("", "", 'for (int r = 0; r < 1; r++) if (printf(" ") < 0) perror("out");'),
    "a code for the caller": (
        "static int save(void) { void *f = malloc(8); if (!f) return -errno; return 0; }",
        "",
        "",
    ),
    "a fatal report": ('static void die(void) { printf("%s", errno ? strerror(errno) : "?"); exit(1); }', "", ""),
    "parsing": ("", "for (int r = 1; r < argc; r++) if (strtol(argv[r], 0, 10) < 0 && errno == ERANGE) return 1;", ""),
}
LIBRARY = "#include <stdio.h>\n#include <stdlib.h>\n"


@pytest.mark.parametrize("parts", HANDLING.values(), ids=HANDLING)
def test_handling_other_calls_failures_is_not_reading_errno(translate, parts):
    parts = dict(zip(("declarations", "before", "after"), parts, strict=True))
    assert translate(HEADERS + LIBRARY + program(f"{ALL_POINTS} C[i][j] = log(A[i][j]);", **parts)).region["parallel"]


READS = {
    "after a call through a table": ("void (*steps[1])(void); int run(void) { errno = 0; steps[0](); return errno; }", ""),
    "in a format": ("", 'printf("%m");'),
    "in another build's macro": ('#ifdef CHECK\n#define SHOW() printf("%d", errno)\n#else\n#define SHOW()\n#endif', "SHOW();"),
    "after a call that is not tested": ("", "void *kept = malloc(8); if (errno) return 1;"),
}  # fmt: skip


@pytest.mark.parametrize("parts", READS.values(), ids=READS)
def test_less_plain_reads_of_errno_count(translate, parts):
    source = program(f"{ALL_POINTS} C[i][j] = log(A[i][j]);", declarations=parts[0], after=parts[1])
    assert "errno" in translate(HEADERS + LIBRARY + source).nest["remarks"][0]


def test_calls_that_fail_in_one_way_keep_their_threads_where_errno_is_read(translate):
    start = "errno = round; A[40][0] = round == 1 ? -1 : 1;"
    source = repeat_in_rounds(f"{ALL_POINTS} C[i][j] = sqrt(A[i][j]);", start, 3, after='printf("%d\\n", errno);')
    translated = translate(source, config=SMALL_TILES)
    assert translated.region["parallel"]
    translated.check(SIZES)


@pytest.mark.parametrize("has_local_data", [False, True])
def test_a_fork_keeps_the_users_own_threads_working(translate, has_local_data):
    """The child's own loop needs a new pool. The parent's thread-private values need the old one."""
    declarations = "int fork(void), wait(int *), fflush(void *); unsigned alarm(unsigned); void _exit(int);"
    team = "int sum = 0;\n#pragma omp parallel reduction(+ : sum)\n"
    if has_local_data:
        declarations += "static __thread int mine;"
        after = f"\n#pragma omp parallel\nmine = 5;\nif (!fork()) _exit(0); {team}sum += mine; DUMP(sum);"
    else:
        after = f"int status; if (!fork()) {{ alarm(20); {team}sum++; _exit(sum); }} wait(&status); DUMP(status);"
    translated = translate(program(THIRDS, declarations=declarations, after=after), config=SMALL_TILES)
    assert translated.region["parallel"]
    translated.check(SIZES, ["-fopenmp"])
