"""Random nests.

Values stay bounded by construction. A *state* array only gets means of states and inputs. A *sum* array only
accumulates, and no other statement reads it. Conditions read inputs alone, so that rounding cannot flip them.
"""

from dataclasses import dataclass
from random import Random

from nestbench.nest import ELEMENTS, Kernel, Nest, draw_nest

COUNT = 220
_TYPES = "f64 f64 f64 f32 f32 f32 i32 i32 u32 i64 i16 u16 u8 i8".split()
_COUNTERS, _EXTENTS = "ijkl", "nmpq"


def random_nests(seed: int) -> list[Nest]:
    return [_Generator(Random(f"{seed} {number}")).generate(f"s{seed}n{number:03}") for number in range(COUNT)]


@dataclass
class _Array:
    name: str
    role: str  # input, state or sum
    counters: list[str]  # one for each subscript
    strides: list[int]
    margins: list[int]  # the largest offset in each subscript so far


class _Generator:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.type = random.choice(_TYPES)
        self.is_real = ELEMENTS[self.type].is_real
        self.depth = random.choice([1, 2, 2, 2, 2, 3, 3, 3, 4])
        self.has_time_loop = self.depth > 1 and self.chance(0.25)
        self.counters = list(_COUNTERS[: self.depth - self.has_time_loop])
        self.extents = dict(zip(self.counters, _EXTENTS, strict=False))
        self.triangle = ""  # the counter whose range depends on the one before
        if len(self.counters) > 1 and self.chance(0.25):
            level = random.randrange(1, len(self.counters))
            self.extents[self.counters[level]] = self.extents[self.counters[level - 1]]
            self.triangle = self.counters[level] if self.chance(0.75) else ""
        self.arrays: list[_Array] = []
        self.work: list[str] = []
        self.scalars = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def generate(self, name: str) -> Nest:
        body = " ".join(self.loop([]) for _ in range(1 + self.chance(0.3)))
        extents, work = list(dict.fromkeys(self.extents.values())), "+".join(self.work)
        if self.has_time_loop:
            body, extents, work = f"for t(steps) {{ {body} }}", ["steps", *extents], f"steps*({work})"
        kernel = Kernel(name, self.type, " ".join(extents), work, "; ".join(map(self.declare, self.arrays)))
        return draw_nest("random", kernel, self.type, f"depth{self.depth}", body)

    def declare(self, array: _Array) -> str:
        lengths = (
            _affine(self.extents[counter], stride, margin)
            for counter, stride, margin in zip(array.counters, array.strides, array.margins, strict=True)
        )
        return f"{'W' if array.role == 'sum' else 'T'} {array.name}[{']['.join(lengths) or 1}]"

    def header(self, outer: list[str]) -> str:
        counter = self.counters[len(outer)]
        bounds = f"0, {self.extents[counter]}"
        if counter == self.triangle:
            bounds = self.random.choice([f"0, {outer[-1]}", f"0, {outer[-1]} + 1", f"{outer[-1]}, {bounds[3:]}"])
        if self.chance(0.1):
            return f"down {counter}({bounds})"
        return f"for {counter}({bounds}{', 2' if self.chance(0.06) else ''})"

    def loop(self, outer: list[str]) -> str:
        header, counters = self.header(outer), self.counters[: len(outer) + 1]
        if counters == self.counters:
            parts = [self.statement(counters) for _ in range(self.random.choice([1, 1, 1, 2, 2, 3]))]
        elif len(counters) == len(self.counters) - 1 and self.chance(0.35):
            parts = [self.accumulate_in_scalar(counters) if self.chance(0.6) else self.use_scratch_row(counters)]
        else:
            parts = [self.loop(counters) for _ in range(1 + self.chance(0.12))]
            if self.chance(0.25):
                parts.insert(self.random.randint(0, len(parts)), self.statement(counters))
        return f"{header} {{ {' '.join(parts)} }}"

    def new_scalar(self) -> str:
        self.scalars += 1
        return f"s{self.scalars}"

    def accumulate_in_scalar(self, outer: list[str]) -> str:
        scalar, total = self.new_scalar(), self.access("sum", outer)
        loop = f"{self.header(outer)} {self.guard(self.counters)}{scalar} += {self.term(self.counters)};"
        return f"W {scalar} = 0; {loop} {total} {self.random.choice(['=', '+='])} {scalar};"

    def use_scratch_row(self, outer: list[str]) -> str:
        counters, header = self.counters, self.header(outer)
        row = _Array(f"row{len(self.arrays)}", "scratch", counters[-1:], [1], [0])
        self.arrays.append(row)
        element = f"{row.name}[{counters[-1]}]"
        produce = f"{header} {element} = {self.mean(counters, [])};"
        return (
            f"{produce} {header} {self.access('state', counters[-3:], whole=True)} = {self.mean(counters, [element])};"
        )

    def statement(self, counters: list[str]) -> str:
        guard = self.guard(counters)
        if len(counters) == 4 or self.chance(0.3):
            kept = self.random.sample(counters, len(counters) - 1)
            total = self.access("sum", sorted(kept), whole=True)
            if self.chance(0.2):
                return f"{guard}{total} = MAX({total}, {self.term(counters)});"
            return f"{guard}{total} += {self.term(counters)};"
        array = self.array("state", counters, whole=True)
        # Other offsets into the target make recurrences and shifts in place.
        is_recurrence = self.chance(0.45)
        target = self.subscript(array, 0.4 if is_recurrence else 0)
        reads = [self.subscript(array, 0.5) for _ in range(self.random.randint(1, 2) if is_recurrence else 0)]
        reads += [target] if self.chance(0.3) else []
        if self.chance(0.15):
            scalar = self.new_scalar()
            held = f"T {scalar} = {self.mean(counters, [])};"
            return f"{held} {guard}{target} = {self.mean(counters, [scalar, *reads])};"
        return f"{guard}{target} = {self.mean(counters, reads)};"

    def guard(self, counters: list[str]) -> str:
        if self.chance(0.08):
            return f"if ({self.access('input', counters)} > {'0.6' if self.is_real else 7}) "
        if self.chance(0.08):
            first, last = self.random.choice(counters), counters[-1]
            tests = [f"{first} > 0", f"{first} % 2 == 0", f"{last} < {self.extents[last]} - 1"]
            tests += [f"{first} != {last}", f"{first} <= {last}", f"({first} + {last}) % 2"] if first != last else []
            return f"if ({self.random.choice(tests)}) "
        return ""

    def operand(self, counters: list[str]) -> str:
        states = [array for array in self.arrays if array.role == "state" and set(array.counters) <= set(counters)]
        if states and self.chance(0.4):
            value = self.subscript(self.random.choice(states), 0.25)
        else:
            value = self.access("input", counters)
        is_call = self.is_real and self.chance(0.06)
        self.work.append("*".join(["12" if is_call else "0.7", *(self.extents[counter] for counter in counters)]))
        return self.random.choice([f"SQRT({value})", f"EXP(-{value})"]) if is_call else value

    def term(self, counters: list[str]) -> str:
        if self.type == "u8" or self.chance(0.3):  # products of bytes could overflow a long sum
            return self.operand(counters)
        return f"{self.operand(counters)} * {self.operand(counters)}"

    def mean(self, counters: list[str], given: list[str]) -> str:
        terms = [*given, *(self.operand(counters) for _ in range(self.random.randint(1, 2 if given else 3)))]
        if len(terms) == 2 and self.chance(0.15):
            return f"{self.random.choice(['MIN', 'MAX'])}({', '.join(terms)})"
        if len(terms) == 1:
            return terms[0]
        total = " + ".join(terms)
        return f"{1 / len(terms)} * ({total})" if self.is_real else f"({total}) >> {(len(terms) - 1).bit_length()}"

    def access(self, role: str, counters: list[str], *, whole: bool = False) -> str:
        return self.subscript(self.array(role, counters, whole=whole), 0.2 if role == "input" else 0)

    def array(self, role: str, counters: list[str], *, whole: bool = False) -> _Array:
        """An array, old or new, that some of the counters subscript, or all of them if it is `whole`."""
        if not whole:
            rank = min(3, max(1, len(counters) - self.random.choice([0, 0, 1, 1, 2])))
            counters = sorted(self.random.sample(counters, rank))
        known = [array for array in self.arrays if array.role == role and sorted(array.counters) == counters]
        if known and self.chance(0.6):
            return self.random.choice(known)
        order = self.random.sample(counters, len(counters)) if self.chance(0.35) else counters
        strides = [self.random.randint(2, 3) if self.chance(0.06) else 1 for _ in order]
        name = f"{ {'input': 'x', 'state': 'a', 'sum': 'sum'}[role] }{len(self.arrays)}"
        self.arrays.append(_Array(name, role, order, strides, [0] * len(order)))
        return self.arrays[-1]

    def subscript(self, array: _Array, offset_chance: float) -> str:
        counters = array.counters
        if len(counters) == 2 and len({self.extents[counter] for counter in counters}) == 1 and self.chance(0.2):
            counters = counters[::-1]
        offsets = [self.random.choice([1, 1, 1, 2, 2, 3, 4, 8]) if self.chance(offset_chance) else 0 for _ in counters]
        array.margins = list(map(max, array.margins, offsets))
        return f"{array.name}[{']['.join(map(_affine, counters, array.strides, offsets)) or 0}]"


def _affine(variable: str, factor: int, offset: int) -> str:
    return (f"{factor} * " if factor > 1 else "") + variable + (f" + {offset}" if offset else "")
