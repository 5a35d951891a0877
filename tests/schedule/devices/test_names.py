"""The user's names never meet those of the device's files, of the launch code or of the vendor's headers."""

import re

import pytest

from polygen.scop.c.declarations import KEYWORDS
from polygen.scop.c.lexer import lex_plain
from tests.schedule.devices.support import DEVICES, launches_of_equal_run, on_each_device
from tests.support import ROOT, run

CPP = (
    "and bool catch class delete friend namespace new not operator or private template this throw try program_with xor"
)
IN_HEADERS = "EOF INFINITY M_PI NAN NULL SIGINT blockIdx dim3 div errno float2 max min size_t stdin threadIdx"
PRINTED = "arguments done first_i_tile i_tile job tile_number step tiles polygen_exp polygen_job polygen_thread polygen_user_f"
CHUNK = 120


def identifiers_of(target):
    """All in the target's templates and runtime, and in the simulator's headers, but for those that C reserves."""
    folder, headers = (
        ("cuda", "nvidia/include/cuda_runtime.h") if target == "cuda" else ("sunway", "sunway/include/s[li]*.h")
    )
    patterns = [f"templates/{folder}/*", f"templates/runtime/{folder}/*", "templates/runtime/shared/*"]
    paths = [path for pattern in [*patterns, f"polygen/simulators/{headers}"] for path in ROOT.glob(pattern)]
    text = re.sub(r"(?s)\{#.*?#\}|\{%.*?%\}|/\*.*?\*/|\{\{.*?\}\}", " ", " ".join(path.read_text() for path in paths))
    words = {*re.findall(r"\b[A-Za-z]\w*", text), *f"{CPP} {IN_HEADERS} {PRINTED}".split()}
    return sorted(words - set(KEYWORDS) - {"defined", "main", "linux", "unix"})


def repeat(pattern, names, separator="\n"):
    return separator.join(pattern.format(name=name, number=number) for number, name in enumerate(names, 1))


def program_with(declarations, terms):
    """The program's own names end in 0, which none of the others does."""
    return f"""{declarations}
static double x0[70], y0_[70];
int main(void) {{
#pragma scop
  for (int i0 = 0; i0 < 70; i0++) x0[i0] = y0_[i0] + i0 + {terms};
#pragma endscop
  __builtin_printf("%g\\n", x0[69]);
}}"""


def declaring(declaration, term):
    return lambda names: program_with(repeat(declaration, names), repeat(term, names, " + "))


KINDS = {
    "macro": declaring("#define {name} {number}", "{name}"),
    "function-like macro": declaring("#define {name}(v0) ((v0) * {number})", "{name}(i0)"),
    "function": declaring("static int {name}(int v0) {{ return v0 * {number}; }}", "{name}(i0)"),
    "variable": declaring("static float {name} = {number};", "{name}"),
    "typedef": declaring("typedef char {name};", "({name})({number} * i0)"),
    "member": lambda names: program_with(
        f"static struct {{ {repeat('int {name};', names)} }} s0 = {{ {repeat('{number},', names)} }};\n"
        f"static int f0(void) {{ return {repeat('s0.{name}', names[::2], ' + ')}; }}",
        repeat("s0.{name}", names[1::2], " + ") + " + f0()",
    ),
    "in a function": lambda names: program_with(
        repeat("static int {name} = {number};", names[::2])
        + f"static int f0(int v0) {{ {repeat('int {name} = v0;', names[1::2])} return {repeat('{name}', names, ' + ')}; }}",
        "f0(i0)",
    ),
}
# What the host's part of a nest calls, or a compiler makes of it.
IN_LIBC = {"calloc", "free", "malloc", "memcmp", "memcpy", "memset"}
ROWS = [
    pytest.param(target, kind, names[start : start + CHUNK], id=f"{target}-{kind}-{start}")
    for target in DEVICES[:2]
    for kind in KINDS
    for names in [[name for name in identifiers_of(target) if name not in IN_LIBC or "macro" in kind]]
    for start in range(0, len(names), CHUNK)
]


@pytest.mark.parametrize(("target", "kind", "names"), ROWS)
def test_any_printed_name_may_be_the_users(translate, target, kind, names):
    assert launches_of_equal_run(translate(KINDS[kind](names), target=target)) == 1


@on_each_device
@pytest.mark.parametrize("is_told", [True, False])
def test_macros_on_the_command_line_do_not_reach_generated_files(translate, tmp_path, target, is_told):
    names = [name for name in identifiers_of(target) if not name.startswith(("POLYGEN_", "SWSIM_"))]
    told = names if is_told else []
    for header in ("sched.h", "simd.h", "stdlib.h"):
        (tmp_path / header).write_text("#error the program's own header")
    translated = translate(program_with("", " + ".join(["1", *told])), target=target, defines=[f"{n}=2" for n in told])
    # The nest's block is not shielded from macros that polygen never saw, and nor are names with its prefix.
    in_block = lex_plain(translated.body)
    untold = [name for name in names if not is_told and name not in in_block and not name.startswith("polygen_")]
    flags = [*translated.options.preprocessor_flags, *(f"-D{name}=3" for name in untold), f"-I{tmp_path}"]

    assert launches_of_equal_run(translated, flags) == 1


@on_each_device
def test_global_names_do_not_meet_those_of_generated_files(translate, target):
    names = [name for name in identifiers_of(target) if name.startswith(("polygen_", "getpid", "sched_"))]

    assert launches_of_equal_run(translate(declaring("int {name} = {number};", "{name}")(names), target=target)) == 1


COUNTERS = [
    "polygen_ldm polygen_load_double polygen_min",
    "polygen_job polygen_thread polygen_sqrt",
    "doublev8 simd_load PE_MODE",
    "new or this",
    "tiles tile_number step",
    "NAN M_PI_ blockIdx",
    "ldm_free _i ä$",
    "j0 i i_",
]


@pytest.mark.parametrize("target", DEVICES[:2])
@pytest.mark.parametrize("names", COUNTERS)
def test_counters_and_temporaries_may_have_any_name(translate, target, names):
    i, j, k = names.split()
    loops = " ".join(f"for (int {name} = 0; {name} < 19; {name}++)" for name in (i, j, k))
    text = f"""static double A[19][19], B[19][19], C[19][19];
int main(void) {{
  for (int at = 0; at < 19 * 19; at++) A[at / 19][at % 19] = at, B[at % 19][at / 19] = at % 7;
#pragma scop
  {loops} C[{i}][{j}] = C[{i}][{j}] / 2 + __builtin_sqrt(A[{i}][{k}] + B[{k}][{j}]);
  for (int at = 0; at < 19; at++) {{ double {i}[2] = {{A[at][0], 2}}, {j} = {i}[0] * {i}[1]; B[at][at] = {j} + C[at][1]; }}
#pragma endscop
  __builtin_printf("%g %g\\n", C[18][17], B[5][5]);
}}"""

    assert launches_of_equal_run(translate(text, target=target)) >= 1


@on_each_device
def test_generated_variables_do_not_hide_those_that_a_function_reads(translate, target):
    names = "arguments done checks_pass is_ready job n_ x_start".split()
    text = f"""{repeat("static long {name} = {number};", names)}
static double f(void) {{ return {repeat("{name} * {number}", names, " + ")}; }}
static void nest(int n, double *x, double *y) {{
#pragma scop
  for (int t = 0; t < 3; t++) {{
    for (int i = 0; i < n; i++) x[i] = y[n - 1 - i] + f();
    for (int i = 0; i < n; i++) y[i] = x[n - 1 - i] * x[i];
  }}
#pragma endscop
}}
int main(void) {{ double x[9], y[9] = {{1}}; nest(9, x, y); __builtin_printf("%.17g", y[0]); }}"""

    assert launches_of_equal_run(translate(text, target=target)) >= 1


@on_each_device
def test_a_tag_may_be_another_types_name_too(translate, target):
    declarations = "struct é { int a; }; typedef float é; static é f0(int k) { struct é v = {k}; return v.a; }"

    assert launches_of_equal_run(translate(program_with(declarations, "f0(i0)"), target=target)) == 1


def test_the_vendors_header_sees_nothing_of_the_users(translate, tmp_path):
    """Even where a makefile gives every file the same flags."""
    (tmp_path / "athread.h").write_text(
        "#include <stdlib.h>\n#define SLAVE_FUN(name) slave_##name\n#define athread_spawn(kernel, with) (void)(with)\n"
        "int athread_init(void), athread_join(void);\nstatic inline int same(int n) { return n; }\n"
    )
    translated = translate(program_with("static double div[n];", "div[i0]"), target="sw26010pro", defines=["n=70"])

    assert "athread.h" not in translated.code
    run(["cc", "-fsyntax-only", "-Dn=70", "-I", tmp_path, translated.output, tmp_path / "out_launch.c"])
