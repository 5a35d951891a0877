"""Hypothesis strategies for random C loop nests, and for configs. They suit every target.

Programs are free of undefined behaviour by construction: counters stay within -8..26, so
subscripts stay within the margin that driver.c leaves around the middle of each array.
"""

import re
from dataclasses import dataclass, replace

from hypothesis import strategies as st

from polygen.scop.c.declarations import KEYWORDS
from polygen.scop.c.lexer import map_tokens

ELEMENT_TYPES = ["double", "float", "unsigned", "unsigned long", "unsigned char"]
_NAMES = "ijk"
_VARIABLES = "n i m j s p k t f q r w ld u g out T MIN MAX".split()


@dataclass(frozen=True)
class Case:
    element: str
    body: str
    names: tuple[str, ...] = ()  # for the `_VARIABLES` in turn, and then for macros that nothing uses
    helpers: str = ""

    def __repr__(self):
        return f"Case({self.element!r}, '''\n{self.body}''', {self.names})"

    @property
    def source(self):
        renamed = dict(zip(_VARIABLES, self.names, strict=False))
        macros = "".join(f"#define {name} 7\n" for name in self.names[len(_VARIABLES) :])
        return macros + map_tokens(self._plain_source, lambda word: renamed.get(word, word))

    @property
    def _plain_source(self):
        signature = "(int n, int m, int ld, T *p, T *q, T *f, T **r, T *out)"
        start = "int i = -1, j = -2, k = -3; T s = out[0], t = out[1], u = out[2], w[192] = {0}, g[36][36] = {{0}};"
        end = "out[0] = s; out[1] = t; out[3] = i + 9; out[4] = j + 9; out[5] = w[96];"  # u and k are dead
        return f"""typedef {self.element} T;
extern T A[192][192], B[192][192], C[192][192], x[192], y[192];
extern int idx[192];
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
{self.helpers}
void original{signature} {{
{start}
{self.body}
{end}
}}
void translated{signature} {{
{start}
#pragma scop
{self.body}
#pragma endscop
{end}
}}
"""


class NestWriter:
    """Draws one program. The first choice of every list is the plainest, which is what hypothesis shrinks to."""

    def __init__(self, draw):
        self._draw = draw
        self.element = self.pick(*ELEMENT_TYPES)
        self._counters = []  # as `int` expressions
        self._scalars = ["s", "t", "u"]
        self._left = self.pick(2, 1, 3, 4)  # statements
        # Few arrays in one program, so that statements do depend on each other.
        kinds = st.sampled_from(["A", "B", "C", "x", "y", "p", "q", "f", "r", "w"])
        self._arrays = draw(st.lists(kinds, min_size=2, max_size=3, unique=True))

    def pick(self, *choices):
        return self._draw(st.sampled_from(choices))

    def rarely(self, one_in):
        return self._draw(st.integers(1, one_in)) == one_in

    def counter(self):
        return self.pick(*reversed(self._counters)) if self._counters else "1"

    def index(self, usual=None):
        a = usual or self.counter()
        if not self.rarely(5):
            return self.pick(a, a, a, f"{a} + 1", f"{a} - 1", f"{a} - 2")
        b = self.counter()
        return self.pick(
            "0", f"n - 1 - {a}", f"{a} + {b}", f"{a} - {b}", f"2 * {a}", f"{a} / 2", f"{a} % 3", "m", f"{a} + n"
        )

    def place(self, name, row, column):
        if name in "ABC":
            return f"{name}[{row} + 96][{column} + 96]"
        flat = {
            "f": f"f[({row}) * ld + {column}]",
            "r": f"r[{row}][{column}]",
            "g": f"g[{row} + 4][{column} + 4]",
            "p": f"p[{column}]",
            "q": f"q[{column}]",
        }
        return flat.get(name, f"{name}[{column} + 96]")

    def element_of(self, *, is_read):
        if self.rarely(5):
            return self.pick(*self._scalars)
        inner = self._counters[-2:] if len(self._counters) > 1 and not self.rarely(4) else [None, None]
        column = f"idx[{self.counter()} + 96]" if is_read and self.rarely(14) else self.index(inner[1])
        return self.place(self.pick(*self._arrays), self.index(inner[0]), column)

    def value(self):
        terms = [self.element_of(is_read=True) for _ in range(self.pick(1, 2, 3))]
        if self.rarely(8):
            terms.append(f"(T)({self.counter()} + 9)")
        if self.rarely(8):
            terms[0] = f"({self.condition()} ? {terms[0]} : {self.element_of(is_read=True)})"
        weights = (
            ["(T)0.375", "(T)0.25", "(T)-0.125", "(T)0.0625"] if self.element[0] in "df" else ["3u", "5u", "7u", "11u"]
        )
        return " + ".join(f"{weight} * {term}" for weight, term in zip(weights, terms, strict=False))

    def condition(self):
        a, b = self.counter(), self.counter()
        data = f"{self.element_of(is_read=True)} > {self.element_of(is_read=True)}"
        return self.pick(
            f"{a} > 2", data, f"{a} != {b} + 1", f"{a} % 2 == 0", f"{a} + {b} < n", f"{a} == 0 || {b} == m - 1", "n > m",
            f"{a} > 0 && {data}", f"(unsigned){a} - 2 < 5",
        )  # fmt: skip

    def assignment(self):
        self._left -= 1
        target = self.element_of(is_read=False)
        if self.rarely(12):
            value = self.element_of(is_read=True)
            return f"{target} = {value} > {target} ? {value} : {target};"
        return f"{target} {self.pick('=', '+=', '=', '-=')} {self.value()};"

    def header(self, name):
        """A loop's header, and its counter as an `int`."""
        outer = self.counter() if self._counters else "1"
        low = self.pick("0", "0", "1", "0", "-2", outer, f"{outer} + 1", f"MAX(0, {outer} - 2)", "m / 2")
        high = self.pick("n", "m", "n", "m", "n - 1", "5", outer, f"MIN(n, {outer} + 3)", "(n + m) / 2")
        if self.rarely(6):
            kind = self.pick("unsigned", "unsigned long", "unsigned char")
            size = self.pick("n", "m")
            up, down = f"{name} = 0; {name} < {size}; {name}++", f"{name} = {size}; {name}-- > 0;"
            return f"for ({kind} {self.pick(up, down, up.replace('<', '!='))})", f"(int){name}"
        step = self.pick(1, 1, 1, 1, 1, -1, 1, 2, 3, -2)
        declared = self.pick("int ", "", "long ")
        if step > 0:
            return f"for ({declared}{name} = {low}; {name} {self.pick('<', '<', '<=')} {high}; {name} += {step})", name
        return f"for ({declared}{name} = {high}; {name} >= {low}; {name} -= {-step})", name

    def loop(self, inside):
        header, counter = self.header(_NAMES[len(self._counters)])
        self._counters.append(counter)
        scalars = list(self._scalars)
        lines = []
        if self.rarely(6):
            name = f"v{len(self._counters)}"
            lines.append(f"T {name} = {self.value()};")
            self._scalars += [name, name]
        lines += inside()
        self._scalars = scalars
        self._counters.pop()
        return [f"{header} {{", *(f"  {line}" for line in lines), "}"]

    def statements(self):
        lines = self.statement()
        while self._left > 0 and self.rarely(2):
            lines += self.statement()
        return lines

    def statement(self):
        depth = len(self._counters)
        if depth == 0 or (depth == 1 and not self.rarely(3)) or (depth == 2 and self.rarely(4)):
            return self.loop(self.statements)
        if self.rarely(6):
            lines = [f"if ({self.condition()}) {{", *(f"  {line}" for line in self.statement())]
            return [*lines, *(["} else {", f"  {self.assignment()}"] if self.rarely(3) else []), "}"]
        return [self.assignment()]

    def contraction(self):
        """Variations on a matrix product, which random statements would hardly ever form."""
        self.element = self.pick("double", "float", self.element)
        target, left, right = self._draw(st.permutations(["C", "A", "B", "r" if self.rarely(4) else "f"]))[:3]
        c, a, b = (
            self.place(name, *(pair[::-1] if self.rarely(3) else pair))
            for name, pair in ((target, ("i", "j")), (left, ("i", "k")), (right, ("k", self.pick("j", "j + 1"))))
        )
        term = self.pick(f"{a} * {b}", f"s * {a} * {b}", f"({a} - {b}) * ({a} - {b})", f"{a} * (x[k + 96] + {b})")
        bounds = {
            "i": f"i = {self.pick('0', '1', '-3')}; i < n",
            "j": f"j = {self.pick('0', '0', 'i', '2')}; j < {self.pick('m', 'm', 'i', 'n')}",
            "k": f"k = {self.pick('0', '1')}; k < {self.pick('m', 'n', '(n + m) / 2', 'i')}",
        }
        i, j, k = (f"for ({self.pick('int ', '')}{bounds[name]}; {name}++)" for name in _NAMES)
        total = self.pick(c, "u", "t")
        first = self.pick(f"{total} = 0;", f"{total} = {c} * 3;")
        last = "" if total == c and not self.rarely(3) else f"{c} = {total} + y[j + 96];"
        return self.pick(
            [i, f"  {j} {{", f"    {first}", f"    {k} {total} += {term};", f"    {last}", "  }"],
            [i, f"  {k}", f"    {j} {c} {self.pick('+=', '-=')} {term};"],
            [f"{i} for (int j = 0; j < m + 2; j++) {c} *= 3;", f"{i} {j} {k} {c} = {term} + {c};"],
        )

    def update(self, target, left, right):
        """One step of a sum of products, or of a least or greatest sum."""
        total = f"{left} + {right}"
        return self.pick(
            f"{target} -= {left} * {right} / 16;", f"{target} = {target} + {left} / 32 * {right};",
            f"{target} = MIN({target}, {total});", f"if ({total} > {target}) {target} = {total};",
        )  # fmt: skip

    def triangular(self):
        """Solves, factorizations and tables: the steps of an element depend on where it is, and may read its array."""
        name, other = self.pick(("A", "B"), ("A", "A"), ("f", "C"), ("r", "B"))
        column = "j" if self.rarely(2) or other == name else "0"
        target, total = self.place(name, "i", column), self.pick(None, None, "u", "t")
        rows = self.pick("i = 0; i < n; i++", "i = n - 1; i >= 0; i--", "i = 1; i < n; i++")
        columns = self.pick("j = 0; j < m; j++", "j = 0; j < i; j++", "j = i + 1; j < n; j++", "j = 0; j <= i; j++")
        ranges = ["k = 0; k < i", "k = i + 1; k < n", "k = 1; k <= i"]
        ranges += ["k = 0; k < j", "k = i + 1; k < j", "k = 0; k < MIN(i, j)"] * (column == "j")
        left = self.place(other, *self.pick(("i", "k"), ("i", "k"), ("k", "i")))
        right = self.place(self.pick(name, name, "C"), *self.pick(("k", column), ("k + 1", column), (column, "k")))
        lines = [f"{total} = {self.pick(target, '1')};"] if total else [self.pick("", f"{target} += x[i + 96];")]
        lines.append(f"for ({self.pick(*ranges)}; k++) {self.update(total or target, left, right)}")
        if total or self.rarely(2):
            lines.append(f"{target} = {total or target} / 2 + {self.pick('1', self.place(other, column, column))};")
        headers = [f"for ({rows})", *[f"for ({columns})"] * (column == "j")]
        return [*headers, "{", *lines, "}"]

    def conditional(self):
        """Updates of an element that ignores some loops, under a condition on data that may never hold."""
        name, source, other = self._draw(st.permutations(["A", "B", "C", self.pick("f", "r")]))[:3]
        row, column = self.pick(("0", "j"), ("i", "0"), ("0", "0"), ("i", "j"))
        target, has_steps = self.place(name, row, column), (row, column) == ("i", "j") or self.rarely(4)
        value = self.place(source, "i", "j")
        value = f"{self.place(source, 'i', 'k')} + {self.place(other, 'k', 'j')}" if has_steps else value
        never = f"{value} - 9" if self.element[0] in "df" else f"({value}) * 0"
        value = self.pick(never, value)
        update = self.pick(
            f"if ({value} > {target}) {target} = {value};",
            f"if ({value} > {target}) {target} += {self.place(other, 'i', 'j')};",
            f"if ({value} > 0) {target} += 1;",
        )
        loops = ["for (i = 0; i < n; i++)", "for (j = 0; j < m; j++)", *["for (k = 0; k < n; k++)"] * has_steps]
        return [*self._draw(st.permutations(loops)), f"  {update}"]

    def pivot(self):
        """Every element depends on one row and one column."""
        name, at = self.pick("A", "f", "r"), self.pick("k", "k", "k + 1", "2")
        left, right = self.place(self.pick(name, "B"), "i", at), self.place(self.pick(name, name, "B"), at, "j")
        loops = f"for (k = 0; k < n / 2; k++) for (i = 0; i < n; i++) for (j = {self.pick('0', 'k')}; j < m; j++)"
        return [loops, f"  {self.update(self.place(name, 'i', 'j'), left, right)}"]

    def streams(self):
        """Products of one matrix and its transpose with vectors."""
        name, lines = self.pick("A", "f", "r"), []
        cell = self.place(name, "i", "j")
        for _ in range(self.pick(2, 3)):
            into, source = self._draw(st.permutations(["x", "y", "w", "p"]))[:2]
            first, other = self.pick("ij", "ji")
            update = f"{self.place(into, '0', first)} += {cell} * {self.place(source, '0', other)} / 64;"
            lines.append(f"for (i = 0; i < n; i++) for (j = 0; j < {self.pick('m', 'm', 'i')}; j++)")
            lines.append(f"  {self.pick(update, update, update, f'{cell} += x[i + 96] * y[j + 96] / 8;')}")
        return lines

    def sweeps(self):
        """Recurrences along independent rows or columns, or over a whole table, with clamped subscripts and totals."""

        def cell(name, j="j"):
            return self.place(name, *((j, "i") if name in turned else ("i", j)))

        names = self._draw(st.permutations(["A", "B", "g", "f"]))[:3]
        turned, lines = self._draw(st.sets(st.sampled_from(names))), []
        for _ in range(self.pick(1, 2, 3)):
            into, source = self._draw(st.permutations(names))[:2]
            header, before = self.pick(("j = 1; j < m; j++", "j - 1"), ("j = m - 1; j >= 0; j--", "j + 1"))
            terms = [
                self.pick(cell(into, before), "u"),
                cell(source, self.pick("j", "j", "MAX(j - 2, 0)", "MIN(j + 1, m - 1)")),
            ]
            terms += [self.place(into, "i - 1", "j")] * self.rarely(5)
            extra = self.pick(
                "", f"u = {cell(into)};", f"s = MAX(s, {cell(into)});", f"if (j < m - 1) t += {cell(source)};"
            )
            lines += [self.pick("u = 1;", f"{cell(into, '0')} = u = 2;"), f"for ({header}) {{"]
            lines += [f"  {cell(into)} = ({' + '.join(terms)}) / 3; {extra}", "}"]
        lines = ["for (i = 0; i < n; i++) {", *lines, "}"]
        return ["for (k = 0; k < 2; k++)", *lines] if self.rarely(3) else lines

    def chain(self):
        """A stencil into a grid that nothing else uses, and a stencil of that; sometimes for several steps."""
        source, target = self.pick(("A", "B"), ("A", "A"), ("f", "C"))

        def stencil(place):
            offsets = st.tuples(st.integers(-2, 2), st.integers(-2, 2))
            points = self._draw(st.lists(offsets, min_size=1, max_size=4, unique=True))
            return " + ".join(f"{k + 1} * {place(f'i + {a}', f'j + {b}')} / 11" for k, (a, b) in enumerate(points))

        margin = self.pick(2, 2, 1)
        lines = [
            f"for (i = -{margin}; i < n + 2; i++) for (j = -2; j < m + 2; j++)",
            f"  g[i + 4][j + 4] = {stencil(lambda *at: self.place(source, *at))};",
            "for (i = 0; i < n; i++) for (j = 0; j < m; j++)",
            f"  {self.place(target, 'i', 'j')} {self.pick('=', '+=')} {stencil(lambda a, b: f'g[{a} + 4][{b} + 4]')};",
        ]
        return ["for (k = 0; k < (n + m) / 8; k++) {", *lines, "}"] if self.rarely(2) else lines

    def scratch_row(self):
        """A row that is written and then read in each outer iteration."""
        row = self.pick("w", "y", "q")

        def phases():
            fill = self.loop(lambda: [f"{self.place(row, '0', self._counters[-1])} = {self.value()};"])
            use = self.loop(
                lambda: [f"{self.element_of(is_read=False)} += {self.place(row, '0', self._counters[-1])};"]
            )
            return fill + (
                use if self.rarely(3) else [fill[0], f"  C[i + 96][j + 96] = {self.place(row, '0', 'j')};", "}"]
            )

        return self.loop(phases)


@st.composite
def cases(draw):
    writer = NestWriter(draw)
    shapes = [writer.contraction, writer.triangular] * 2 + [writer.pivot, writer.streams, writer.sweeps, writer.sweeps]
    shape = writer.pick(*[writer.statements] * 8, *shapes, writer.scratch_row, writer.chain, *[writer.conditional] * 3)
    lines = shape()
    return Case(writer.element, "\n".join(lines))


def with_names_from(case, generated):
    """The same program, with names for its variables and for some macros that its translation has in `generated`."""
    words = set(re.findall(r"\b[A-Za-z]\w*", re.sub(r"(?s)/\*.*?\*/|#line[^\n]*", "", generated)))
    names = sorted(words - set(re.findall(r"\w+", case.source)) - KEYWORDS - {"defined"})
    return st.permutations(names).map(lambda order: replace(case, names=tuple(order[:100])))


# The nests are small, so only narrow vectors let them span several register tiles.
_NARROW = {"simdlen": st.just(2), "register_vectors": st.integers(1, 2), "register_rows": st.integers(1, 3)}
configs = st.fixed_dictionaries({"tile": st.sampled_from([4, 8]), "tile_inner": st.sampled_from([4, 16]), **_NARROW})
configs |= st.fixed_dictionaries(
    {"tile": st.sampled_from([4, 1, 2, 3, 8]), "tile_inner": st.sampled_from([4, 1, 3, 8, 16])},
    optional={
        "tile_reduction": st.sampled_from([1, 2, 5]),
        "register_rows": st.integers(1, 3),
        "register_vectors": st.integers(1, 2),
        "simdlen": st.sampled_from([2, 4, 8]),
        "buffers": st.integers(1, 3),
        "fuse": st.integers(0, 1),
        "tile_time": st.sampled_from([1, 2, 3]),
        "gets_ahead": st.integers(0, 2),
        "puts_late": st.integers(0, 2),
        "broadcast": st.sampled_from([1, 0]),
    },
) | st.just({})
