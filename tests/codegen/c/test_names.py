"""No name of the user's changes what the generated OpenMP code means."""

import re

import pytest

from polygen.codegen.c.runtime import list_runtime, read_runtime
from polygen.scop.c.compiler import c_compiler
from polygen.scop.c.declarations import KEYWORDS
from polygen.scop.c.lexer import is_name, lex_plain
from tests.support import EXACT, SMALL_TILES, program, run, translate_text
from tests.versions import BEST, IN_ORDER, forcing

# Between them, these print every template of the target and every part of the prologue.
NESTS = {
    "product": "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) for (int k = 0; k < p; k++) C[i][j] += A[i][k] * B[k][j] * (FACTOR);",
    "tasks": "for (int i = 1; i < n; i++) for (int j = 1; j < m; j++) A[i][j] = (A[i - 1][j] + A[i][j - 1]) / 4 + (FACTOR);",
    "transposes": "for (int i = 0; i < n; i++) for (int j = 1; j < m; j++) B[i][j] = B[i][j - 1] / 2 + A[i][j] * (FACTOR);",
    "totals": "for (int i = 0; i < n; i++) if (x[i] > 1) p += deep_(i) + (FACTOR);",
    "turns": "for (int t = 0; t < m; t++) { for (int i = 0; i < n; i++) y[i] += x[t] * i * (FACTOR); x[t + 1] = y[idx[t]]; }",
    "gathers": "for (int i = 0; i < n; i++) x[i] = table_[0][(idx[i] + 20) % (m + 1)] * (FACTOR);",
    "rows": "for (int j = 0; j < m; j++) for (int i = 0; i < n; i++) if (table_[j][i] * (FACTOR) > table_[47][i]) table_[47][i] = table_[j][i];",
}
DECLARATIONS = "static double *table_[48]; static int deep_(int i) { int t[i + 1]; t[i] = i; return t[i]; }"
BEFORE = "for (int i = 0; i < 48; i++) table_[i] = C[i];"
SIZES = [(1, 1, 1), (40, 23, 37)]


def source_of(body, declarations=""):
    return program(body, declarations=f"{DECLARATIONS}\n{declarations}", before=BEFORE, after="DUMP(p);")


def new_names(source, code):
    """The identifiers of a translation, also those in strings, that its input does not have."""
    code = re.sub(r'/\*.*?\*/|#line.*|"a \w+ .*"', "", code)
    words = {word.removeprefix("__builtin_") for word in re.findall(r"\b[A-Za-z_]\w*", code)}
    names = words - set(lex_plain(source)) - KEYWORDS - {"defined"}
    return sorted(name for name in names if is_name(name) and not re.match("_[_A-Z]", name))


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    source = source_of("\n#pragma endscop\n#pragma scop\n".join(NESTS.values()).replace("FACTOR", "2"))
    code = translate_text(tmp_path_factory.mktemp("names"), source, config=SMALL_TILES | {"tile": 16}).code
    names = new_names(source, code)
    assert {
        "polygen_edge",
        "lane_counter",
        "was_shared",
        "depend",
        "omp_get_thread_num",
        "calloc",
        "polygen_min",
        "polygen_are_disjoint",
        "greatest",
        "square",
        "threads",
    } <= set(names)
    return names


def define_as(kind, names):
    """Declarations, and an expression that uses them all and is 1."""
    declaration, use = {
        "constant macro": ("#define {} 1", "{}"),
        "other macro": ("#define {} (one_ + 0)", "{}"),
        "function macro": ("#define {}(...) 1", "{}()"),
        "function": ("__attribute__((noinline, used)) static int {}(void) {{ return 1; }}", "{}()"),
        "variable": ("__attribute__((used)) static int {} = 1;", "{}"),
        "type": ("typedef char {};", "(int)sizeof({})"),
    }[kind]
    return "static int one_ = 1;\n" + "\n".join(map(declaration.format, names)), " * ".join(map(use.format, names))


KINDS = ["constant macro", "other macro", "function macro", "function", "variable", "type"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_used", [True, False])
def test_every_printed_identifier_may_be_the_users(translate, printed, kind, is_used):
    declarations, factor = define_as(kind, printed)
    body = "\n#pragma endscop\n#pragma scop\n".join(NESTS.values()).replace("FACTOR", factor if is_used else "2")
    translated = translate(source_of(body, declarations), config=SMALL_TILES | {"tile": 16})
    assert [region["parallel"] for region in translated.regions] == [True] * len(NESTS)
    translated.check(SIZES)


def test_macros_from_the_command_line_do_not_reach_the_prologue(translate, printed):
    defines = [f"{name}=3" for name in printed]
    translated = translate(source_of(NESTS["totals"].replace("FACTOR", "2")), defines=defines)
    assert translated.region["parallel"]
    translated.check(SIZES)


def translate_with_choice(folder, position, declarations="", factor="2", **options):
    """Translate with default options. A file that names the flags gets the most code around its choice."""
    body = NESTS["transposes"].replace("FACTOR", factor)
    source = source_of(body, f"int fetestexcept(int);\n{declarations}")
    with forcing(position):
        return translate_text(folder, source, always_transform=False, **options)


@pytest.fixture(scope="module")
def printed_for_choice(tmp_path_factory):
    translated = translate_with_choice(tmp_path_factory.mktemp("names"), BEST)
    names = new_names(translated.path.read_text(), translated.code)
    assert {"version", "cores", "cycles", "runs_new_loops", "polygen_round_up", "polygen_pin"} <= set(names)
    return names


@pytest.mark.parametrize(("kind", "position"), [*zip(KINDS, [BEST, IN_ORDER] * 3, strict=True)])
def test_every_identifier_of_the_choice_may_be_the_users(tmp_path, printed_for_choice, kind, position):
    translated = translate_with_choice(tmp_path, position, *define_as(kind, printed_for_choice))
    assert translated.region["parallel"]
    translated.check(SIZES)


def test_macros_from_the_command_line_do_not_reach_the_choice(tmp_path, printed_for_choice):
    translated = translate_with_choice(tmp_path, BEST, defines=[f"{name}=3" for name in printed_for_choice])
    assert translated.region["parallel"]
    translated.check(SIZES)


def test_macros_that_only_the_build_defines_do_not_reach_the_prologue(translate, tmp_path, monkeypatch):
    monkeypatch.setattr("polygen.codegen.c.prologue.select_runtime", lambda names, called: names)
    translated = translate(program("for (int i = 0; i < n; i++) x[i] += y[i];"))
    (prologue := tmp_path / "prologue.c").write_text(translated.code.partition("#line 1 ")[0])
    words = set(re.findall(r"\b[A-Za-z]\w*", " ".join(map(read_runtime, list_runtime("host"))))) - KEYWORDS
    defines = [f"-D{word}=3" for word in words - {"defined"} if not word.startswith("polygen_")]

    for flags in (["-fopenmp"], ["-U__x86_64__"], ["-fopenmp", "-D__clang__"]):
        command = [*c_compiler(), *flags, prologue]
        assert run([*command, "-E", "-P", *defines]) == run([*command, "-E", "-P"])
        run([*command, "-fsyntax-only", "-Wall", "-Werror", "-Wno-unused-function", *defines])
    translated.check([(40, 0, 0)], flags=["-Derror=3", "-Dflags=error", "-Dmin=max"])


STUBS = "int omp_get_thread_num(void) { return 0; } int omp_get_num_threads(void) { return 1; }"


@pytest.mark.parametrize("stubs", [STUBS, STUBS.partition(" int ")[0], "int omp_get_max_threads(void) { return 1; }"])
def test_serial_stubs_in_another_file_do_not_make_threads_collide(translate, tmp_path, stubs):
    (other := tmp_path / "stubs.c").write_text(stubs)
    body = NESTS["product"].replace("FACTOR", "2") + "\nfor (int i = 0; i < n; i++) x[i] += y[i];"
    translated = translate(program(body), config=SMALL_TILES)
    assert translated.region["register_tiled"]
    translated.check([(47, 46, 45)] * 3, [other])


def test_static_stubs_leave_the_new_loops_their_threads(translate):
    stubs = STUBS.replace("int omp", "__attribute__((used)) static int omp")
    count = 'int threads_ = 0; void *folder_ = opendir("/proc/self/task"); while (readdir(folder_)) threads_++;'
    declarations = f"{stubs} void *opendir(const char *), *readdir(void *);"
    body = NESTS["product"].replace("FACTOR", "2")
    translated = translate(program(body, declarations=declarations, after=f'{count} printf("%d\\n", threads_ - 2);'))
    threads, *values = run([translated.build(), 40, 23, 37]).split()
    assert (threads, values) == ("3", run([translated.reference(), 40, 23, 37]).split()[1:])


def test_names_that_only_a_directive_or_a_helper_uses_are_not_hidden(translate):
    declarations = "static double checks_pass[4] = {1, 2}; static double first(int i) { return checks_pass[0] + i; }"
    body = "#pragma omp parallel for num_threads(threads) shared(team)\nfor (int i = 0; i < n; i++) out[i] = first(i);"
    before = "int threads = 2, team = 0; double *out = m ? x : checks_pass;"
    translated = translate(program(body, declarations=declarations, before=before, after="DUMP(checks_pass);"))
    assert translated.nest["tests_overlap"]
    assert "threads2" in translated.code
    translated.check([(3, 0, 0), (40, 1, 0)])


def test_a_quote_in_the_outputs_name_does_not_reach_the_assembler(translate):
    translated = translate(program(NESTS["product"].replace("FACTOR", "2")))
    translated.translation.write(output := translated.path.with_name('q"x.c'))
    run([*c_compiler(), "-O2", "-g", "-fopenmp", *EXACT, output, "-o", program_path := output.with_name("quoted")])
    assert run([program_path, 9, 9, 9]) == run([translated.reference(), 9, 9, 9])
