"""A kernel function is split, so that small calls run its original loops in a function of their own."""

import re
import subprocess
from dataclasses import replace

import pytest

import polygen
from tests.support import PRELUDE, run
from tests.versions import BEST, forcing

SUMS = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) y[j] += A[i][j] * x[i];"
OUTER = SUMS.replace("int ", "")
PARAMETERS = "int n, int m, double A[][900], double *x, double *y"
JOB = {"after": "y[0] += !job;", "call": "f(n, m, A, x, y, 0);"}
SIZES = [(0, 0), (3, 5), (70, 90), (900, 900)]


def file_with(head="void f", before="", loops=SUMS, after="", parameters=PARAMETERS, top="", call="f(n, m, A, x, y);"):
    return f"""{PRELUDE}{top}
static double A[900][900], x[900], y[900], result;
{head}({parameters})
{{
  {before}
#pragma scop
  {loops}
#pragma endscop
  {after}
}}
int main(int argc, char **argv) {{
  int n = atoi(argv[argc - 2]), m = atoi(argv[argc - 1]);
  FILL(A, double); FILL(x, double); FILL(y, double);
  {call}
  DUMP(A); DUMP(x); DUMP(y); DUMP(result);
  printf("%d\\n", __LINE__);
  return 0;
}}
"""


SPLIT = {
    "plain": file_with(),
    "counters outside": file_with("static inline void f", "int i, j;", OUTER),
    "a result": file_with(
        "__attribute__((noinline)) static const double *f",
        "const double scale = 0.5 * n; double w[2] = {1, 2}; int first; first = m / 2;",
        SUMS.replace("x[i]", "x[i] * scale * w[1]"),
        'printf("%d\\n", __LINE__); return y + first;',
        call="result = *f(n, m, A, x, y);",
    ),
    "macros among the parameters": file_with(
        parameters="int n, int m, /* rows */\n MATRIX(A), REAL x[n + 1], REAL *y",
        top="#define REAL double\n#define MATRIX(name) REAL name[][900]",
    ),
    "arrays that overlap": file_with(call="f(n, m, A, x, A[1]);"),
    "a typedef for void": file_with("nothing f", top="typedef void nothing;"),
    "an incomplete type": file_with(parameters=f"{PARAMETERS}, struct job *job", **JOB, top="struct job;"),
    "an indented line after the mark": file_with(loops=SUMS.replace(") ", ")\n    "), after="  y[0] = 1;"),
    "a parameter named like a generated variable": file_with(
        parameters=f"{PARAMETERS}, int threads", after="y[0] += threads;", call="f(n, m, A, x, A[1], 7);"
    ),
    "other line ends": file_with().replace("\n", "\r\n"),
}
WHOLE = {
    "a static local": file_with(after="static int calls; y[0] += ++calls;"),
    "a store": file_with(before="y[0] += 1;"),
    "a call": file_with(before="double first = random_();", after="y[0] = first;"),
    "a changed parameter": file_with(before="n = n / 2;"),
    "a size in a local": file_with(before="int half = n / 2;", loops=SUMS.replace("< n", "< half")),
    "its own name": file_with(after='printf("%s\\n", __func__);'),
    "a call that returns twice": file_with(after="n < 0 ? vfork() : 0;", top="int vfork(void);"),
    "recursion": file_with(after="if (n > 800) f(3, m, A, x, y);"),
    "a macro": file_with(before="TRACE;", top="#ifndef TRACE\n#define TRACE\n#endif"),
    "a side effect in a type": file_with(parameters=PARAMETERS.replace("*x", "x[m-- + 2]")),
    "a large local": file_with(before="double scratch[9999];", after="scratch[n] = y[0]; y[1] = scratch[n];"),
    "an attribute": file_with(top=f'__attribute__((section(".text.fast"))) void f({PARAMETERS});'),
    "a directive before it": file_with("#pragma omp declare simd\nvoid f"),
    "its own name from a builtin": file_with(after="puts(__builtin_FUNCTION());"),
    "an inline prototype": file_with(top=f"inline void f({PARAMETERS});"),
    "a standard attribute": file_with(top=f'[[gnu::section(".text.fast")]] void f({PARAMETERS});'),
    "an extension": file_with("__extension__ __int128 f", after="return 0;"),
    "an unnamed parameter": file_with(parameters=f"{PARAMETERS}, int", call="f(n, m, A, x, y, 0);"),
    "a tag that a parameter declares": file_with(parameters=f"{PARAMETERS}, struct job *job", **JOB),
}


def either(head, with_option, otherwise=""):
    return f"#ifdef OTHER\n#define {head} {with_option}\n#else\n#define {head} {otherwise}\n#endif"


OTHER_BUILDS = {
    "a specifier": file_with("#ifdef OTHER\nstatic\n#endif\nvoid f"),
    "a pragma": file_with("#ifdef OTHER\n#pragma acc routine\n#endif\nvoid f"),
    "one more parameter": file_with(
        parameters=f"{PARAMETERS}, int k MORE",
        top=either("MORE", ", int line") + "\n" + either("LINE", ", 1"),
        call="f(n, m, A, x, y, 0 LINE);",
    ),
    "one parameter less": file_with(
        parameters=f"{PARAMETERS}, int k MAYBE(int line)",
        top=either("MAYBE(x)", "", ", x"),
        call="f(n, m, A, x, y, 0 MAYBE(1));",
    ),
    "a renamed parameter": file_with(
        parameters=f"{PARAMETERS}, int UNUSED(k)",
        top=either("UNUSED(x)", "unused_##x", "x"),
        call="f(n, m, A, x, y, 0);",
    ),
    "a call for a constant": file_with(
        before="double first = SEED;", after="y[0] = first;", top=either("SEED", "random_()", "1")
    ),
    "a macro for a call": file_with(after='puts("done");', top="#ifdef OTHER\n#define puts(x) puts(__func__)\n#endif"),
}


@pytest.mark.parametrize("text", SPLIT.values(), ids=SPLIT)
def test_a_split_function_does_what_it_did_and_builds_without_warnings(translate, text):
    translated = translate(text, always_transform=False)

    assert translated.body.count("polygen_f_as_written(") == 3
    translated.check(SIZES)
    for compiler in ("gcc", "clang"):
        flags = ["-Wall", "-Wextra", "-pedantic", "-Wno-unknown-pragmas", "-Werror", "-fopenmp", "-fsyntax-only"]
        run([compiler, *flags, translated.output])


@pytest.mark.parametrize("text", WHOLE.values(), ids=WHOLE)
def test_a_function_that_a_copy_or_a_second_start_would_change_stays_whole(translate, text):
    translated = translate(text, always_transform=False)

    assert translated.nest["parallel"]
    assert "polygen_f_as_written" not in translated.code
    translated.check(SIZES)


@pytest.mark.parametrize("text", OTHER_BUILDS.values(), ids=OTHER_BUILDS)
def test_a_function_that_other_options_would_change_stays_whole(translate, text):
    translated = translate(text, always_transform=False)

    assert translated.nest["parallel"]
    assert "polygen_f_as_written" not in translated.code
    translated.check(SIZES, flags=["-DOTHER"])


def test_each_size_takes_its_own_way(translate):
    with forcing(BEST):
        translated = translate(file_with(), always_transform=False)
    call = "polygen_f_as_written(n, m, A, x, y);"
    translated.output.write_text(translated.code.replace(call, 'printf("as written\\n");'))
    program = translated.build()

    assert ["as written" in run([program, *size]) for size in [(0, 0), (70, 90)]] == [True, False]


def test_a_function_may_start_the_file(translate):
    translated = translate(f"void f({PARAMETERS}) {{ {SUMS} }}", always_transform=False, autodetect=True)

    assert translated.body.count("polygen_f_as_written(") == 3
    run(["gcc", "-fsyntax-only", "-fopenmp", translated.output])


def test_a_small_call_of_constant_sizes_leaves_nothing_of_the_new_loops(translate):
    caller = "void g(double A[][900], double *x, double *y) { f(3, 3, A, x, y); }"
    text = f"static void f({PARAMETERS}) {{ {SUMS} }}\n{caller}"
    output = translate(text, always_transform=False, autodetect=True).output

    assembly = subprocess.check_output(["gcc", "-O3", "-fopenmp", "-S", output, "-o", "-"], text=True)
    assert "polygen_f_optimized" in output.read_text()
    assert "polygen_f_" not in assembly.partition("\ng:")[2].partition(".size")[0]


def test_the_fallback_is_compiled_as_the_input_is(translate):
    translated = translate(f"void f({PARAMETERS}) {{ {SUMS} }}", always_transform=False, autodetect=True)

    def list_instructions(path, function):
        assembly = subprocess.check_output(["gcc", "-O3", "-fopenmp", "-S", path, "-o", "-"], text=True)
        return sorted(re.findall(r"(?m)^\t([a-z]\w*)", assembly.partition(f"\n{function}:")[2].partition(".size")[0]))

    assert list_instructions(translated.output, "polygen_f_fallback") == list_instructions(translated.path, "f") != []


def test_a_split_variant_is_measured_at_small_sizes_and_after_an_edit(tmp_path):
    (path := tmp_path / "in.c").write_text(file_with())
    variant = polygen.load(path).space().generate()
    wrong = replace(variant, source=variant.source.replace("y[j] += ", "y[j] -= "))
    retuned = replace(variant, source=variant.source.replace("n_ >= 1", "n_ >= 2"))

    assert "polygen_f_as_written" in variant.source
    assert polygen.measure(variant, arguments=["3", "5"], repeats=1).status == "ok"
    assert polygen.measure(wrong, arguments=["3", "5"], repeats=1).status == "wrong"
    assert retuned != variant
    assert polygen.measure(retuned, arguments=["3", "5"], repeats=1).status == "ok"
