"""A nest of the benchmark: a kernel in shorthand, and the choices that make one C function of it.

The shorthand is C with these additions:

    for i(n)   for i(1, n)   for i(0, n, 2)    loops over a half-open range
    down i(n)  down i(1, n)                    the same ranges, from the top
    T, W                                       the element type, and the type in which to sum it
    SQRT, EXP, ABS, FMA, 0.5                   functions and constants of the element type

Arrays are declared as in `T A[n][m]; int at[n]=0:m; T L[n][n]=dominant; T:point p[n]`: after `=` comes the range of
the data or a request for a dominant diagonal, and after `T:` the name of a struct of such elements.
"""

import re
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

Layout = Literal["vla", "flat", "rows"]
LAYOUTS: tuple[Layout, ...] = ("vla", "flat", "rows")


class Element(NamedTuple):
    c_name: str
    width: int  # in bytes
    wide: str  # the key of the type in which to sum
    data: str  # the default range of the data

    @property
    def is_real(self) -> bool:
        return self.c_name in ("float", "double")


ELEMENTS = {
    "u8": Element("unsigned char", 1, "i32", "0:256"),
    "i8": Element("signed char", 1, "i32", "0:16"),
    "u16": Element("unsigned short", 2, "u32", "0:1024"),
    "i16": Element("short", 2, "i32", "0:16"),
    "u32": Element("unsigned", 4, "u32", "0:1024"),
    "i32": Element("int", 4, "i32", "0:16"),
    "i64": Element("long long", 8, "i64", "0:1024"),
    "f32": Element("float", 4, "f32", "0.25:1"),
    "f64": Element("double", 8, "f64", "0.25:1"),
}
STRUCTS = {"point": "x y z", "pixel": "r g b a", "particle": "x y z vx vy vz mass", "pair": "re im"}
_DECLARATION = re.compile(r"(\w+)(?::(\w+))? (\w+)\[(.*)\](?:=(.*))?")


class Array(NamedTuple):
    name: str
    element: Element
    struct: str  # empty for an array of numbers
    lengths: list[str]  # expressions in the extents
    data: str  # LOW:HIGH, or "dominant"

    @property
    def size(self) -> str:
        """An expression for how many numbers it holds."""
        members = len(STRUCTS[self.struct].split()) if self.struct else 1
        return "*".join([str(members), *(f"({length})" for length in self.lengths)])


class Kernel(NamedTuple):
    """What the spellings of a computation share."""

    name: str
    types: str  # keys of `ELEMENTS`: there are nests for each
    extents: str  # the names of its sizes
    work: str  # an expression for its operations, roughly; it sets the sizes of each shape
    arrays: str
    helpers: str = ""  # functions that a spelling may call, one on each line


@dataclass(frozen=True)
class Nest:
    family: str
    kernel: Kernel
    type: str
    spelling: str
    body: str
    layout: Layout = "vla"
    is_restrict: bool = False
    fixed_shape: str = ""  # if not empty, the sizes are macros with the values of this shape

    @property
    def group(self) -> str:
        """Nests of one group do the same work on the same types, at the same sizes."""
        return f"{self.family}/{self.kernel.name}_{self.type}"

    @property
    def name(self) -> str:
        macros = self.fixed_shape and f"fixed_{self.fixed_shape}"
        words = [self.spelling, self.layout, "restrict" if self.is_restrict else "", macros]
        return f"{self.group}-{'_'.join(filter(None, words))}"

    @property
    def extents(self) -> list[str]:
        return self.kernel.extents.split()

    @property
    def arrays(self) -> list[Array]:
        keys = {"T": self.type, "W": ELEMENTS[self.type].wide, "int": "i32"}
        arrays = []
        for declaration in self.kernel.arrays.split("; "):
            match = _DECLARATION.fullmatch(declaration)
            assert match, declaration
            key, struct, name, lengths, data = match.groups("")
            element = ELEMENTS[keys.get(key, key)]
            arrays.append(Array(name, element, struct, lengths.split("]["), data or element.data))
        return arrays

    def has_row_pointers(self, array: Array) -> bool:
        return self.layout == "rows" and len(array.lengths) == 2


def draw_nest(family: str, kernel: Kernel, element: str, spelling: str, body: str) -> Nest:
    """A nest whose layout, `restrict` and macros depend on its name alone, so that other nests do not change it."""
    random = Random(f"{family} {kernel.name} {element} {spelling}")
    ranks = {declaration.count("[") for declaration in kernel.arrays.split("; ")}
    (layout,) = random.choices(LAYOUTS, [2, 2, 1 if 2 in ranks else 0])
    shapes = ["square"] if family == "respelled" else ["square", "square", "small", "tiny"]
    fixed_shape = random.choice(shapes) if random.random() < 0.08 else ""
    return Nest(family, kernel, element, spelling, body, layout, random.random() < 0.5, fixed_shape)
