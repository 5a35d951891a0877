"""Random nests whose statements are not affine inside: calls, control, stores that data picks, induction variables.

As in nests.py, nothing is undefined: `idx` holds -4..18, and every loop that data ends also has a count.
"""

from hypothesis import strategies as st

from tests.fuzz.nests import Case, NestWriter

HELPERS = """typedef struct { T re, im; } pair;
static pair turn(pair a, T b) { pair c = {a.im + b, a.re}; if (b > a.re) return a; return c; }
static void exchange(T *a, T *b) { T old = *a; *a = *b; *b = old; }
static void both(T v, T *low, T *high) { *low = v / 2; if (v > *high) *high = v; }
static T peek(const T *v, int at) { if (at < 0) return 1; return v[at] + v[0]; }
static void add(int count, T a, const T *from, T *to) { for (int e = 0; e < count; e++) to[e] += from[e] / 4 + a / 8; }
static T total(int count, const T *v) { T sum = 0; while (count-- > 0) sum += *v++ / 8; return sum; }
static void step(int count, T *from, T *to) { add(count, from[-1], from, to); exchange(to, to + 1); }
static int find(int count, const T *v, T key) { for (int e = 0; e < count; e++) if (v[e] > key) return e; return -1; }
"""


class _IrregularWriter(NestWriter):
    def __init__(self, draw):
        super().__init__(draw)
        self._names = 0

    def fresh(self, stem):
        self._names += 1
        return f"{stem}{self._names}"

    def data_index(self):
        at = self.counter()
        return self.pick(
            f"idx[{at} + 96]", f"idx[{at} + 96] / 4", f"({self.read()} > {self.read()})", f"{at} * {at} % 7"
        )

    def read(self):
        return self.element_of(is_read=True)

    def row(self):
        """A pointer to some twenty elements."""
        return "&" + self.place(self.pick(*self._arrays), self.index(), self.pick("0", "0", "1", self.counter()))

    def length(self):
        return self.pick("m", "3", "n / 2", f"idx[{self.counter()} + 96]")

    def value(self):
        if not self.rarely(5):
            return super().value()
        return self.pick(
            f"peek({self.row()}, {self.counter()})",
            f"total({self.length()}, {self.row()})",
            f"turn((pair){{{self.read()}, 2}}, {self.read()}).re",
            f"(T)(find({self.length()}, {self.row()}, {self.read()}) + 1)",
            f"({self.read()} ?: (T)3)",
            f"({self.condition()} ? p : q)[{self.counter()}]",
        )

    def statement(self):
        if not self._counters or self.rarely(3):
            return super().statement()
        return self.pick(self.call, self.control, self.control, self.scatter, self.inner_loop)()

    def call(self):
        self._left -= 1
        a, b, name = self.element_of(is_read=False), self.element_of(is_read=False), self.fresh("z")
        return [
            self.pick(
                f"exchange(&{a}, &{b});",
                f"both({self.value()}, &{a}, &{b});",
                f"add({self.length()}, {self.read()}, {self.row()}, {self.row()});",
                f"step({self.length()}, {self.row()}, {self.row()});",
                f"{{ pair {name} = {{{a}, {b}}}; {name} = turn({name}, {self.read()}); {a} = {name}.im; }}",
                f"{{ T {name}[4] = {{0}}; add(3, 1, {self.row()}, {name}); {a} = {name}[{self.data_index()} & 3]; }}",
                f"{{ T *{name} = {self.row()}; *{name}++ += 1; *{name} = {self.read()}; }}",
            )
        ]

    def control(self):
        first, second, label, test = self.assignment(), self.assignment(), self.fresh("over"), self.condition()
        selector = self.pick(self.counter(), self.data_index())
        return [
            self.pick(
                f"if ({test}) continue;\n{first}",
                f"{first}\nif ({test}) break;",
                f"if ({test}) goto {label};\n{first}\n{label}: {second}",
                f"switch ({selector} % 3) {{ case 0: {first} case 1: {second} break; default: {self.assignment()} }}",
                f"switch ({selector}) {{ case 1: if ({test}) break; {first} continue; case 2: {second} }}",
                f"do {{ {first} if ({test}) break; {second} }} while (0);",
            )
        ]

    def scatter(self):
        self._left -= 1
        target = self.place(
            self.pick(*self._arrays), self.pick(self.counter(), "0", self.data_index()), self.data_index()
        )
        return [f"{target} {self.pick('+=', '=', '+=', '-=')} {self.pick(self.value(), '1')};"]

    def inner_loop(self):
        name, at = self.fresh("e"), self.counter()
        self._counters.append(name)
        body, test = self.assignment(), self.condition()
        self._counters.pop()
        return [
            self.pick(
                f"for (int {name} = idx[{at} + 96]; {name} < idx[{at} + 97]; {name}++) {body}",
                f"for (int {name} = 0; {name} < idx[{at} + 96]; {name} += 2) {body}",
                f"for (int {name} = 0; {name} < m; {name}++) {{ if ({test}) break; {body} }}",
                f"for (int {name} = 1; {name} < n; {name} *= 2) {body}",
                f"{{ int {name} = 0; while (({test}) && {name} < 5) {{ {body} {name}++; }} }}",
                f"{{ int {name} = 4; do {{ {body} }} while (--{name} > 0 && ({test})); }}",
            )
        ]

    def induction(self):
        """A running index or pointer, a step that is known only at run time, or a flat counter."""
        self._counters = ["i", "j"]
        value, target, test, other = self.value(), self.element_of(is_read=False), self.condition(), self.assignment()
        self._counters = []
        rows, columns = "for (i = 0; i < n; i++)", f"for (j = 0; j < {self.pick('m', 'i', 'i + 1', '3')}; j++)"
        return self.pick(
            [f"{{ int c = {self.pick('0', 'm')}; {rows} {columns} f[c++] = {value}; out[6] = c; }}"],
            [f"{{ int c = 0; {rows} {{ {columns} {{ {target} += f[c]; c += 2; }} c -= m; }} }}"],
            [f"{{ int c = 0; {rows} {columns} if ({test}) f[c++] = {value}; out[6] = c; }}"],
            [f"{{ T *z = f; {rows} {columns} *z++ += {value}; out[6] = *z; }}"],
            [f"{rows} {{ T *z = f + i * ld; {columns} {target} = *--z; }}"],
            [f"for (i = 0; i < n; i += m % 3 + 1) {columns} {other}"],
            [f"for (int c = 0; c < n * m; c++) {{ int i = c / m, j = c % m; {other} }}"],
            [f"for (i = 0; i < n / 2.0; i++) for (j = 0; (j < m) & (j < 1e1); j++) {other}"],
        )

    def repetition(self):
        """Nests in a loop that data ends, which may swap two of their arrays."""
        self._arrays = self.pick(["p", "q"], ["p", "q", "A"], self._arrays)
        first, second = ("\n".join(self.loop(self.statements)) for _ in range(2))
        test, swap = self.condition(), self.pick("", "{ T *z = p; p = q; q = z; }")
        loop = self.pick(
            f"while (c++ < 4 && ({test})) {{ {first} {swap} {second} }}",
            f"for (c = 1; c < 5; c++) {{ {first} if ({test}) break; {second} {swap} }}",
            f"do {{ {first} {swap} }} while (({test}) && ++c < 3);",
            f"for (int e = 0; e < m / 4; e++) {{ {first} {swap} {second} }}",
            f"for (int e = 0; e < 3; e++) {{ {first} {swap} c += e; if ({test}) break; }}",
        )
        return [f"{{ int c = 0; {loop} out[6] = c; }}", "out[7] = *p;"]


@st.composite
def irregular_cases(draw):
    writer = _IrregularWriter(draw)
    lines = writer.pick(*[writer.statements] * 4, writer.induction, writer.repetition)()
    return Case(writer.element, "\n".join(lines), helpers=HELPERS)
