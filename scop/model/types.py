"""C's arithmetic types and their conversions, on the LP64 machines that polygen targets."""

from typing import Literal

from polygen.common.records import ValueRecord


class Scalar(ValueRecord):
    """An arithmetic type. Of two operands, the one of lower `rank` is converted."""

    name: str
    kind: Literal["signed", "unsigned", "char", "bool", "real", "complex"]
    size: int
    rank: int

    @property
    def is_integer(self) -> bool:
        return self.kind not in ("real", "complex")

    @property
    def lowest(self) -> int:
        """The least value that converts to this type unchanged. Plain `char` may or may not be signed."""
        return -(1 << (8 * self.size - 1)) if self.kind == "signed" else 0

    @property
    def highest(self) -> int:
        return 1 if self.kind == "bool" else (1 << (8 * self.size - (self.kind != "unsigned"))) - 1

    def holds(self, other: "Scalar") -> bool:
        """Whether every value of the integer type `other` converts to this one unchanged."""
        low, high = (-128, 255) if other.kind == "char" else (other.lowest, other.highest)
        return self == other or (self.lowest <= low and high <= self.highest)


_INTEGERS = (("short", 2), ("int", 4), ("long", 8), ("long long", 8))
_REALS = (("float", 4), ("double", 8), ("long double", 16))
SCALARS = {
    scalar.name: scalar
    for scalar in (
        Scalar("_Bool", "bool", 1, 0),
        Scalar("char", "char", 1, 1),
        Scalar("signed char", "signed", 1, 1),
        Scalar("unsigned char", "unsigned", 1, 1),
        *(Scalar(name, "signed", size, rank) for rank, (name, size) in enumerate(_INTEGERS, 2)),
        *(Scalar(f"unsigned {name}", "unsigned", size, rank) for rank, (name, size) in enumerate(_INTEGERS, 2)),
        *(Scalar(name, "real", size, rank) for rank, (name, size) in enumerate(_REALS, 6)),
        *(Scalar(f"{name} _Complex", "complex", 2 * size, rank) for rank, (name, size) in enumerate(_REALS, 6)),
    )
}
INT = SCALARS["int"]
LONG = SCALARS["long"]
POINTER = Scalar("void *", "unsigned", 8, 4)
SIZE = SCALARS["unsigned long"]
FLOAT = SCALARS["float"]
DOUBLE = SCALARS["double"]
LONG_DOUBLE = SCALARS["long double"]


def complex_of(real: Scalar) -> Scalar:
    return SCALARS[f"{real.name} _Complex"] if real.kind == "real" else real


def unsigned_of(integer: Scalar) -> Scalar:
    return SCALARS["unsigned " + integer.name.removeprefix("un").removeprefix("signed ")]


def promote_integer(scalar: Scalar) -> Scalar:
    """Apply the integer promotions."""
    return INT if scalar.rank < INT.rank else scalar


def common_type(left: Scalar, right: Scalar) -> Scalar:
    """The type that the usual arithmetic conversions give two operands."""
    low, high = sorted((promote_integer(left), promote_integer(right)), key=lambda scalar: scalar.rank)
    if not high.is_integer:
        return complex_of(high) if low.kind == "complex" else high
    return unsigned_of(high) if low.kind == "unsigned" and not high.holds(low) else high


def may_alias(a: Scalar, b: Scalar) -> bool:
    """Whether C lets an object of one type be reached through the other."""
    if 1 in (a.size, b.size):
        return True
    return (a is POINTER) == (b is POINTER) and a.is_integer == b.is_integer and (a.size == b.size or a.rank == b.rank)
