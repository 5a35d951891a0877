"""The types that a declaration can have, as far as polygen needs to tell them apart."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeGuard

from polygen.common.records import ValueRecord
from polygen.scop.model.types import SCALARS, Scalar

BASIC_WORDS = frozenset("void char short int long float double signed unsigned _Bool _Complex".split())


class Pointer(ValueRecord):
    """A pointer type. Of the qualifiers, only `restrict` is kept."""

    target: "CType"
    restrict: bool = False


class ArrayOf(ValueRecord):
    """An array type, whose length is left as tokens."""

    element: "CType"
    length: range  # the tokens between the brackets


class FunctionOf(ValueRecord):
    """A function type, whose parameters are left as tokens."""

    result: "CType"
    parameters: range  # the tokens between the parentheses


class Struct:
    """A struct type. Its members are read on first use, since it may point to itself or be completed later."""

    def __init__(self, find_body: Callable[[], range], read_members: Callable[[int], dict[str, "CType"]]) -> None:
        self._find_body, self._read_members = find_body, read_members

    @cached_property
    def body(self) -> range:
        """The tokens of its members, with the braces. Empty if the type is incomplete."""
        return self._find_body()

    @cached_property
    def members(self) -> dict[str, "CType"]:
        return self._read_members(self.body.start) if self.body else {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Struct) and self.body == other.body

    def __hash__(self) -> int:
        return hash(self.body)


class Opaque(ValueRecord):
    """A type that polygen does not model. `what` completes the sentence "it is ..."."""

    what: str


class UnionType(Opaque):
    """A union type. Its members overlap, so loops cannot use it, but a function that they call can."""

    layout: Struct


CType = Scalar | Pointer | ArrayOf | FunctionOf | Struct | Opaque
VOID = Opaque("void")


def decay(declared: CType) -> CType:
    """The type of a value: a pointer for an array, and without `restrict`."""
    if isinstance(declared, ArrayOf):
        return Pointer(declared.element)
    return Pointer(declared.target) if isinstance(declared, Pointer) else declared


def is_integer(declared: CType) -> TypeGuard[Scalar]:
    return isinstance(declared, Scalar) and declared.is_integer


def split_array(declared: CType) -> tuple[list[range], CType]:
    """The lengths of an array type's dimensions, and the type of its elements. Any other type has no dimensions."""
    lengths = []
    while isinstance(declared, ArrayOf):
        lengths.append(declared.length)
        declared = declared.element
    return lengths, declared


def basic_type(words: Iterable[str]) -> CType:
    """The type that keywords such as `long unsigned int` spell."""
    words = list(words)
    if "void" in words:
        return VOID
    size = ["long"] * words.count("long") + [word for word in words if word in ("short", "char", "_Bool")]
    real = [word for word in words if word in ("float", "double")]
    if "_Complex" in words:
        name = [*size, *(real or ["double"]), "_Complex"]
    elif "unsigned" in words or ("signed" in words and "char" in words):
        name = ["unsigned" if "unsigned" in words else "signed", *(size or ["int"])]
    else:
        name = size + real or ["int"]
    return SCALARS.get(" ".join(name)) or Opaque(f"of type {' '.join(words)}")
