"""Uses of memory as lowering meets them, before it is known how each array has to be modelled."""

from dataclasses import dataclass

import islpy as isl

from polygen.scop.lower.polynomial import Polynomial, counters_in, without_counters
from polygen.scop.lower.syntax import Node, Place, Subscript
from polygen.scop.model.expr import Expr, key
from polygen.scop.model.types import Scalar

POINTER = Scalar("void *", "unsigned", 8, 4)


@dataclass(frozen=True, eq=False)
class Reference(Expr):
    serial: int
    node: Node
    place: Place
    indices: tuple[Polynomial | Expr, ...]  # one for each subscript of the place
    where: isl.Set
    is_write: bool
    is_speculative: bool
    pointer: "Reference | None"  # the load of the last pointer on the way, unless that is a variable
    # The same indices in terms of data that the nest never changes, if they can be computed ahead.
    replayed: tuple[Polynomial | Expr, ...] | None

    @property
    def is_affine(self) -> bool:
        return all(isinstance(index, Polynomial) for index in self.indices)

    @property
    def is_invariant(self) -> bool:
        return all(isinstance(index, Polynomial) and index.is_invariant for index in self.indices)

    @property
    def follows_pointer(self) -> bool:
        return any(isinstance(step, Subscript) and step.through_pointer for step in self.place.steps)

    def __str__(self) -> str:
        return "".join(self._parts())

    def _parts(self) -> list[str]:
        parts = [f"{self.place.root.name}@{self.place.root.position}"]
        indices = iter(self.indices)
        for step in self.place.steps:
            index = step if isinstance(step, str) else next(indices)
            parts.append(
                f".{index}" if isinstance(step, str) else f"[{key(index) if isinstance(index, Expr) else index}]"
            )
        return parts

    @property
    def container(self) -> tuple[str, isl.Set]:
        """The element whose members this selects, and the values of its indices. If one member exists, all do."""
        parts = self._parts()
        while parts[-1].startswith("."):
            parts.pop()
        values = [value for index in self.indices if isinstance(index, Polynomial) for value in index.terms.values()]
        used = frozenset(counters_in(*values))
        return "".join(parts), without_counters(self.where, used)
