"""Physical units, as `.units(...)` spells them."""

import ast
import math
import re
from dataclasses import field
from functools import cache

from polygen.common.records import ValueRecord

_PREFIXES = {"f": -15, "p": -12, "n": -9, "u": -6, "m": -3, "c": -2, "d": -1, "k": 3, "M": 6, "G": 9}
_BASES = ("m", "g", "s", "A", "K", "mol")
_DERIVED = {
    "L": "dm^3",
    "l": "L",
    "M": "mol/L",
    "N": "kg*m/s^2",
    "J": "N*m",
    "C": "A*s",
    "V": "J/C",
    "F": "C/V",
    "S": "A/V",
    "ohm": "V/A",
    "Ohm": "ohm",
    "W": "J/s",
    "Pa": "N/m^2",
    "Hz": "1/s",
}
_LONGEST_TEXT, _LARGEST_DECADE = 200, 100

_SYMBOLS = (*_BASES, *_DERIVED)
UNITS_HELP = f"combine unitless, {', '.join(_SYMBOLS)} with * / ^ and the prefixes {' '.join(_PREFIXES)}, as in uA/cm^2"


class UnknownUnit(Exception):
    """The text spells no unit. The message says why."""


class PhysicalUnit(ValueRecord):
    """A product of powers of the base units, times a power of ten."""

    powers: tuple[float, ...] = (0,) * len(_BASES)
    decade: float = 0  # it is 10 to this power times the product of the bases
    # The factors that are spelled as times or frequencies, such as the 1/ms of mV/ms: their power, and their decade.
    time: tuple[float, float] = field(default=(0, 0), compare=False)
    text: str = field(default="", compare=False)  # safe in a comment of C

    @property
    def is_in_range(self) -> bool:
        return abs(self.decade) <= _LARGEST_DECADE and abs(self.time[1]) <= _LARGEST_DECADE

    def times(self, other: "PhysicalUnit", power: float = 1) -> "PhysicalUnit":
        powers = tuple(a + b * power for a, b in zip(self.powers, other.powers, strict=True))
        time = self.time[0] + other.time[0] * power, self.time[1] + other.time[1] * power
        return PhysicalUnit(powers, self.decade + other.decade * power, time)

    def factor_to(self, other: "PhysicalUnit") -> float | None:
        """Return the factor that converts a value to the other unit, or None if they measure different things."""
        ratio = self.times(other, -1)
        return None if any(abs(power) > 1e-9 for power in ratio.powers) else 10.0 ** round(ratio.decade, 12)

    def time_factor_to(self, other: "PhysicalUnit") -> float | None:
        """Convert only the time, as from 1/us to mM/ms. Returns None unless both have the same power of time."""
        return 10.0 ** round(self.time[1] - other.time[1], 12) if self.time[0] == other.time[0] != 0 else None


@cache
def parse_unit(spelled: str) -> PhysicalUnit:
    text = re.sub("[\xb5\u03bc\udcb5]", "u", spelled).strip()
    formula = re.sub(r"(?<=[\w)])(\s+|\.)(?=[A-Za-z(])", "*", text).replace("^", "**")
    try:
        if len(text) > _LONGEST_TEXT or not re.fullmatch(r"[\w\s*/^().+-]+", text, re.ASCII):
            raise SyntaxError
        unit = _evaluate(ast.parse(" ".join(formula.split()), mode="eval").body)
    except (SyntaxError, ValueError):
        raise UnknownUnit("this is not a unit") from None
    if not unit.is_in_range:
        raise UnknownUnit("this unit is too large or too small")
    shown = "".join(formula.split()).replace("**", "^").replace("*", ".")
    return PhysicalUnit(unit.powers, unit.decade, unit.time, shown)


def _evaluate(node: ast.expr) -> PhysicalUnit:
    match node:
        case ast.Name(id=name):
            return _look_up(name)
        case ast.Constant(value=int() | float() as value):
            return PhysicalUnit(decade=math.log10(value))
        case ast.BinOp(op=ast.Mult() | ast.Div()):
            return _evaluate(node.left).times(_evaluate(node.right), 1 if isinstance(node.op, ast.Mult) else -1)
        case ast.BinOp(op=ast.Pow()):
            return PhysicalUnit().times(_evaluate(node.left), float(ast.unparse(node.right)))
    raise SyntaxError


def _look_up(name: str) -> PhysicalUnit:
    """Return the unit with this symbol, which may have a prefix. A digit at its end is a power, as in `cm2`."""
    if name in ("unitless", "dimensionless"):
        return PhysicalUnit()
    stem, power = (name[:-1], int(name[-1])) if name[-1].isdigit() else (name, 1)
    for prefix, symbol in (("", stem), (stem[:1], stem[1:])):
        if symbol in _SYMBOLS and (not prefix or prefix in _PREFIXES):
            base = PhysicalUnit(tuple(other == symbol for other in _BASES))
            plain = parse_unit(_DERIVED[symbol]) if symbol in _DERIVED else base
            decade = plain.decade + _PREFIXES.get(prefix, 0)
            time = {"s": (1, decade), "Hz": (-1, decade)}.get(symbol, (0, 0))
            return PhysicalUnit().times(PhysicalUnit(plain.powers, decade, time), power)
    raise UnknownUnit(f"there is no unit '{name}'")
