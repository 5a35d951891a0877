"""A gather is tested as one range of addresses: from its types if that is enough, and otherwise as measured."""

import pytest

from tests.scop.lower.support import trace_entry
from tests.support import PRELUDE

DATA = """
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
static float memory[1 << 19], *const middle = memory + (1 << 18);
static unsigned char bytes[64]; static short shorts[64]; static int ints[64]; static unsigned words[64];
static int most(int a, int b) { return a > b ? a : b; }
"""
LOOPS = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)"
PARAMETERS = "int n, int m, const unsigned char *b, const short *s, const int *k, const unsigned *u"
# The output lies far away, then just below and on the lowest element that is read, then on and just above the highest.
CASE = """
static void kernel{number}({parameters}, const float *table, float *out) {{
#pragma scop
  {loops} {{ {before} out[i * m + j] = table[{subscript}] + 1; }}
#pragma endscop
}}
static void case{number}({parameters}) {{
  long low = 1L << 40, high = -low;
  {loops} {{ {before} long e = {subscript}; low = MIN(low, e); high = MAX(high, e); }}
  const long places[] = {{200000, low - n * m, low - n * m + 1, high, high + 1}};
  for (int place = 0; place < 5 && low > -190000 && high < 190000; place++) {{
    kernel{number}(n, m, b, s, k, u, middle, middle + places[place]);
    dump_(middle + places[place], n * m * sizeof *memory);
  }}
}}
"""
MAIN = """
int main(int argc, char **argv) {{
  for (int at = 0; at < 1 << 19; at++) memory[at] = at;
  for (int at = 0; at < 64; at++) {{
    bytes[at] = random_() * 150; shorts[at] = (random_() - 1) * 900; ints[at] = (random_() - 1) * 60;
    words[at] = seed_;
  }}
  {calls}
}}
"""
LIMITED = [
    "b[i * m + j]",
    "s[i] + j",
    "k[j] & 63",
    "u[i] >> 24",
    "u[i + j] % (unsigned)n",
    "(k[i] % m + m) % m",
    "k[j] < 0 ? 0 : k[j] >= n ? n - 1 : k[j]",
    "MIN(most(k[i] + j, 0), n - 1) * m + MAX(MIN(k[j], m - 1), 0)",
    "(unsigned char)(k[i] - 3) << 2 | (k[j] > 0)",
    ("int at = k[i] - j; if (at < 0) at = 0; if (at > m) at = m;", "at"),
]
MEASURED = ["k[i * m + j]", "k[i] * m - j", "i + k[i] - k[2 * j + 1]", "k[b[i] / 4] + 5L", "(int)(k[j] - 7u) / 3"]


def source(cases):
    parts = [case if isinstance(case, tuple) else ("", case) for case in cases]
    texts = (
        CASE.format(number=number, parameters=PARAMETERS, loops=LOOPS, before=before, subscript=subscript)
        for number, (before, subscript) in enumerate(parts)
    )
    sizes = "atoi(argv[1]), atoi(argv[2])"
    calls = " ".join(f"case{number}({sizes}, bytes, shorts, ints, words);" for number in range(len(cases)))
    return PRELUDE + DATA + "".join(texts) + MAIN.format(calls=calls)


@pytest.mark.parametrize(("cases", "is_measured"), [(LIMITED, False), (MEASURED, True)], ids=["limited", "measured"])
def test_new_loops_run_exactly_when_the_range_misses_the_output(translate, cases, is_measured):
    translated = translate(source(cases))
    translated.check([(1, 1), (7, 5)])

    lines = trace_entry(translated, 7, 5)
    assert ["fallback" in line for line in lines] == [False, False, True, True, False] * len(cases)
    assert ["measured" in line for line in lines[::5]] == [is_measured] * len(cases)


def kernel(parameters, body, main=""):
    return f"{PRELUDE}static void kernel({parameters}) {{\n#pragma scop\n{body}\n#pragma endscop\n}}\nint main() {{ {main} }}"


def test_gathers_share_one_pass_over_their_index_array(translate):
    body = f"for (int t = 0; t < n; t++) {LOOPS} out[i] += x[3 * k[i + j]] * x[3 * k[i + j] + 1] + y[3 * k[i + j] + t];"
    code = translate(kernel("int n, int m, int *k, float *x, float *y, float *out", body)).body

    assert code.count("for (long at") == 1
    assert code.count("3 * k[at]") == 1


def test_a_table_may_be_applied_in_place(translate):
    main = (
        "char data[600]; FILL(data, char); kernel(300, data, data + 300); kernel(9, data + 30, data + 20); DUMP(data);"
    )
    body = "for (int i = 0; i < n; i++) image[i] = table[image[i] & 127];"
    translated = translate(kernel("int n, char *image, char *table", body, main))
    translated.check([()])

    assert trace_entry(translated)[0].count("fallback") == 1


def test_each_definition_of_an_index_variable_is_tested(translate):
    body = "for (int i = 0; i < n; i++) { int at = k[i]; float a = x[at]; at = k[i] + 200; out[i] = a + x[at]; }"
    main = "float data[400]; int k[20]; FILL(data, float); FILL(k, int); kernel(20, k, data, data + 30); DUMP(data);"
    translated = translate(kernel("int n, int *k, float *x, float *out", body, main))

    assert "fallback" in trace_entry(translated)[0]


def test_a_long_hash_is_bounded_without_being_recomputed(translate):
    rounds = " ".join(f"unsigned h{at + 1} = (h{at} ^ h{at} >> 7) * 31;" for at in range(30))
    body = f"for (int i = 0; i < n; i++) {{ unsigned h0 = k[i]; {rounds} out[i] = x[h30 % 10]; }}"
    main = "float data[40]; int k[20]; FILL(data, float); FILL(k, int); kernel(20, k, data, data + 10); DUMP(data);"
    translated = translate(kernel("int n, int *k, float *x, float *out", body, main))
    translated.check([()])

    assert translated.nest["tests_overlap"]
    assert "greatest" not in translated.body


def test_a_gather_within_rows_takes_one_range_for_each_row(translate):
    main = """float data[400], *rows[8]; int k[] = {3, 9, 0, 4}; FILL(data, float);
    for (int i = 0; i < 8; i++) rows[i] = data + 20 * i;
    for (int shift = 9; shift < 11; shift++) {
      float *out[8];
      for (int i = 0; i < 8; i++) out[i] = rows[i] + shift;
      kernel(8, 4, k, rows, out); DUMP(data);
    }"""
    translated = translate(
        kernel("int n, int m, int *k, float **x, float **out", f"{LOOPS} out[i][j] = x[i][k[j]];", main)
    )
    translated.check([()])

    assert trace_entry(translated)[0].startswith("measured paired fallback")
    assert ["fallback" in line for line in trace_entry(translated)] == [True, False]


def compare_kernels(translate, cases, data):
    """Check several kernels in one program. Each case has parameters, a body, and the statements that call `kernel`."""
    text, calls = PRELUDE + data, ""
    for number, (parameters, body, call) in enumerate(cases):
        text += f"static void kernel{number}({parameters}) {{\n#pragma scop\n{body}\n#pragma endscop\n}}\n"
        calls += f"{{ {call.replace('kernel', f'kernel{number}')} }}\n"
    translated = translate(f"{text}int main() {{ {calls} }}")
    assert [region["nests"][0]["tests_overlap"] for region in translated.regions] == [True] * len(cases)
    translated.check([()], flags=["-no-pie"])  # at low addresses
    return translated


def test_indices_that_the_loops_skip_do_not_make_a_range_wrap_around(translate):
    skipping = "for (int i = 0; i < n; i++) if (k[i] >= 0 && k[i] < n) out[i] = x[k[i]] + 1;"
    shifted = "for (int i = 0; i < n; i++) out[i] = x[k[i] - base] + 1;"
    calls = (
        "FILL(data, double); kernel(4, k, data, data + 40{0}); DUMP(data); kernel(4, k, data, data + 1{0}); DUMP(data);"
    )
    cases = [
        (f"int n, {kind} *k, double *x, double *out", skipping, f"{kind} k[] = {{0, 1, 2, {none}}}; {calls.format('')}")
        for kind, none in [("int", "-2147483647"), ("long", "__LONG_MAX__"), ("long", "1L << 61")]
    ]
    keys = "unsigned long b = __LONG_MAX__, k[] = {b, b + 1, b + 2, b + 9}; " + calls.format(", b")
    cases.append(("int n, unsigned long *k, double *x, double *out, unsigned long base", shifted, keys))

    lines = trace_entry(compare_kernels(translate, cases, "static double data[50];"))
    assert ["fallback" in line for line in lines[1::2]] == [True] * len(cases)
    assert "fallback" not in lines[0]


def test_an_index_is_not_followed_before_it_is_known_to_stay(translate):
    data = "static int wild[4], x[4] = {5, 6, 7, 8}, order[4] = {2, 0, 3, 1}, z[4], *table[] = {x, x, order, x};"
    start = "int *row = wild, same[] = {{0, 1, 2, 3}}; for (int at = 0; at < 4; at++) wild[at] = {};"
    loop = "for (int i = 0; i < n; i++) {{ {} = 3 - i; z[i] = {}; }}"
    cases = [
        ("int *out, int *k", "out[i]", "x[order[k[same[i]]]]", "wild, wild", 1 << 30),
        ("int **out, int *k", "out[i / 4][i]", "x[order[k[i]]]", "&row, wild", 1 << 30),
        ("int **out, int *k", "out[i / 4][i]", "table[k[i]][i]", "&row, wild", 1 << 30),
        ("int *out, int **k", "out[i]", "x[order[k[i / 4][i]]]", "wild, &row", 1 << 30),
        ("int **out, int *k", "out[i / 4][i]", "x[3 / (k[i] + 1)]", "&row, wild", -1),
    ]
    shared, call = (
        "int n, int *x, int *order, int **table, int *same, ",
        "kernel(4, x, order, table, same, {}); DUMP(z);",
    )
    cases = [
        (shared + parameters, loop.format(store, value), start.format(wild) + call.format(arguments))
        for parameters, store, value, arguments, wild in cases
    ]

    assert all("fallback" in line for line in trace_entry(compare_kernels(translate, cases, data)))
