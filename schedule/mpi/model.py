"""The model of a spread nest: serial loops that all ranks run, around phases that they partition.

    for t                       SerialLoop
      for i, j: B = f(A)          Phase: each rank runs the instances whose `axes` lie in its block
      for i, j: A = g(B)          Phase

One execution of a phase, or of one of its strips, is a *step*. Every rank has its own copy of memory and runs its
share of a step in source order. After the step it sends the values of it that other ranks will read. So only flow
dependences matter between ranks: the others are between different copies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Reduction
from polygen.schedule.ir.tree import Loop
from polygen.schedule.mpi.axes import runs_along_rows
from polygen.scop.analysis.dependences import drop_carried, restrict_to
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Statement, domain_of, source_loop

MAX_AXES = 3


class NotSpread(Exception):
    """Raised for a nest that cannot be spread, or would gain nothing. The argument is the reason."""


class ValueRange(NamedTuple):
    """The least and the greatest value of a coordinate, as functions of the parameters."""

    first: isl.PwAff
    last: isl.PwAff

    @classmethod
    def of(cls, values: isl.Set, position: int = 0) -> "ValueRange":
        plain = values.remove_divs().coalesce()
        return cls(plain.dim_min(position).coalesce(), plain.dim_max(position).coalesce())

    def everywhere(self) -> "ValueRange":
        """Extend the range to all parameters: it is 0 to -1 where there are no values."""
        return ValueRange(*(sets.choose(end.domain(), end, sets.constant(-k)) for k, end in enumerate(self)))


@dataclass(eq=False)
class RankLayout:
    """A box that is cut into a block for each rank at run time. Phases with the same layout are aligned."""

    labels: tuple[str, ...]  # of its axes
    points: isl.Set  # all the positions in it
    model: "Phase | None" = None  # the phase that it was made for; None for the owners of a distributed array

    @property
    def axes(self) -> int:
        return len(self.labels)

    @property
    def ends(self) -> list[ValueRange]:
        return [ValueRange.of(self.points, axis) for axis in range(self.axes)]


class Phase(Record):
    """Statements that are partitioned together, inside `level` serial loops. Without `axes`, every rank runs all.

    In a parallel phase no value passes from one position to another. In a pipeline every dependence follows the
    `directions`, and none goes back along `strip`.
    """

    statements: tuple[Statement, ...]
    level: int
    axes: tuple[Loop, ...] = ()  # each instance's position
    directions: tuple[int, ...] = ()  # of a pipeline: for each axis 1, -1, or 0 if nothing passes along it
    strip: Loop | None = None  # a pipeline without one is a relay: one rank works at a time
    reductions: tuple[Reduction, ...] = ()  # each rank has a partial result, and all get the total after the step
    layout: RankLayout | None = None

    @property
    def is_parallel(self) -> bool:
        return bool(self.axes) and not self.directions

    @property
    def is_concurrent(self) -> bool:
        """Whether ranks work on it at the same time."""
        return self.is_parallel or self.strip is not None

    @property
    def manner(self) -> str:
        """How the phase runs, in words for the user."""
        if self.directions:
            return "as a pipeline" if self.strip else "one rank after another"
        return "in blocks" if self.axes else "on every rank"

    @property
    def is_factorization(self) -> bool:
        """Whether it is a pipeline in which each position sums over a range that varies.

        The node's code for that is made of whole tiles, which isl cannot cut at arbitrary places in good time.
        """
        is_deep = self.strip is not None and self.main.depth - self.level > max(2, len(self.axes) + 1)
        return is_deep and not self.main.domain.remove_divs().is_box()

    @property
    def has_strips_of_rows(self) -> bool:
        return self.strip is not None and not self.is_factorization and not runs_along_rows(self.strip, self.main)

    @cached_property
    def main(self) -> Statement:
        return max(self.statements, key=lambda statement: statement.depth)

    @property
    def outer(self) -> list[Loop]:
        return [source_loop(self.statements, level) for level in range(self.level)]

    def values(self, loops: Sequence[Loop]) -> isl.Set:
        return tree.iterations_of(loops, self.statements)

    def positions(self, statement: Statement) -> isl.Map:
        return tree.placement_of(self.axes, statement)

    def within(self, relation: isl.UnionMap) -> isl.UnionMap:
        """Return the part of a relation that starts and ends in one execution of the phase."""
        return drop_carried(self.outer, restrict_to(relation, domain_of(self.statements)))

    def reduces(self, array: Array) -> bool:
        return any(reduction.array is array for reduction in self.reductions)

    def in_step(self, statement: Statement) -> isl.Set:
        """Return a statement's instances in the current execution of the phase."""
        points, space = statement.domain, statement.domain.get_space()
        for level in range(self.level):
            points = points.intersect(sets.coordinate(space, level).eq_set(sets.parameter(counter_name(level), space)))
        return points

    @cached_property
    def runs(self) -> isl.Set:
        """The parameters and outer counters for which it has instances."""
        return sets.unite(self.in_step(statement).params() for statement in self.statements)

    def ends_in_step(self, loop: Loop) -> ValueRange:
        parts = (tree.placement_of([loop], s).intersect_domain(self.in_step(s)).range() for s in self.statements)
        return ValueRange.of(sets.unite(parts))


class SerialLoop(Record):
    """A loop of the source that every rank runs whole."""

    statements: tuple[Statement, ...]
    level: int
    body: tuple["Phase | SerialLoop", ...]


def phases_in(body: Sequence[Phase | SerialLoop]) -> Iterator[Phase]:
    for part in body:
        yield from phases_in(part.body) if isinstance(part, SerialLoop) else [part]


def counter_name(level: int) -> str:
    """Return the name of the parameter for a serial loop's counter."""
    return f"serial{level}"
