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
