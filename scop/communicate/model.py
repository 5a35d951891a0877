"""The model of a block: integer sets, with C text for whatever is left to run time.

Generators whose bounds are affine are the coordinates of a transfer's `domain`, and affine filters are its
constraints. The other generators and filters are `deferred`: they run, in their order, at each point of the domain.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum

import islpy as isl

from polygen.common import sets
from polygen.common.diagnostics import Span
from polygen.common.records import Record, ValueRecord
from polygen.scop.c.declarations import Declaration
from polygen.scop.model.effects import relation_on
from polygen.scop.model.scop import Scop
from polygen.scop.model.types import Scalar

BUILT_IN_OPERATORS = ("sum", "prod", "min", "max")


class Uniformity(IntEnum):
    """How uniform a value is across the ranks. A value computed from several has the highest level of theirs."""

    SAME = 0
    UNSURE = 1  # it comes from input, from memory or from a caller that is not in sight
    BY_RANK = 2


class BlockInput(ValueRecord):
    """A variable, element or call that a block reads from its surroundings."""

    text: str
    uniformity: Uniformity
    is_comparable: bool  # an integer that can be read ahead, so that ranks can find out whether they agree on it
    variables: frozenset[Declaration]

    @property
    def depends_on_rank(self) -> bool:
        return self.uniformity == Uniformity.BY_RANK


class IntegerExpr(ValueRecord):
    """An expression, and its value as a function of the transfer's coordinates if that is affine."""

    text: str
    value: isl.PwAff | None
    names: frozenset[str] = frozenset()  # the generators that it mentions
    inputs: tuple[BlockInput, ...] = ()


class Generator(ValueRecord):
    """A variable of a `where` clause, and the intervals that it runs over."""

    name: str
    intervals: tuple[tuple[IntegerExpr, IntegerExpr], ...]


class Slice(ValueRecord):
    first: IntegerExpr
    length: IntegerExpr


class TransferSide(ValueRecord):
    """The source or the target of a transfer. `steps` lead from `base` to the elements; a string is a member."""

    base: str
    steps: tuple[str | IntegerExpr | Slice, ...]
    rank: tuple[IntegerExpr, ...]
    root: Declaration | None  # None for a computed value, which `base` then is
    element: Scalar | None  # None for a struct
    pointers: tuple[int, ...]  # the steps that follow a pointer
    names: frozenset[str]  # the generators in all but the rank
    span: Span

    @property
    def slices(self) -> list[Slice]:
        return [step for step in self.steps if isinstance(step, Slice)]

    def element_at(self, indices: list[str]) -> str:
        """Return the text of one element, given a subscript for each slice."""
        text, remaining = self.base, iter(indices)
        for step in self.steps:
            text += step if isinstance(step, str) else f"[{next(remaining) if isinstance(step, Slice) else step.text}]"
        return text

    @property
    def sample(self) -> str:
        """An expression with the type of the elements, which mentions no generator."""
        return self.base + "".join(step if isinstance(step, str) else "[0]" for step in self.steps)


class BlockTransfer(Record):
    """One statement of a block: `target <<= source where clauses`."""

    target: TransferSide
    source: TransferSide
    operator: str | None  # one of `BUILT_IN_OPERATORS`, or the user's function
    is_built_in: bool
    clauses: tuple[Generator | IntegerExpr, ...]  # all of them, as written
    deferred: tuple[Generator | IntegerExpr, ...]
    names: tuple[str, ...]  # of the domain's coordinates
    domain: isl.Set  # with both ranks in the grid, where they are affine
    span: Span

    @property
    def generators(self) -> list[str]:
        return [clause.name for clause in self.clauses if isinstance(clause, Generator)]

    @property
    def is_exact(self) -> bool:
        """Whether the domain and the ranks' affine values say exactly who sends to whom."""
        return not self.deferred and all(part.value is not None for part in self.source.rank + self.target.rank)

    @property
    def has_exact_writes(self) -> bool:
        """Whether the model has exactly the writes that happen. A filter that differs between ranks may select one."""
        filters = [read for clause in self.clauses if isinstance(clause, IntegerExpr) for read in clause.inputs]
        is_global = not filter_nonuniform(filters) and not any(read.depends_on_rank for read in self.inputs)
        return self.is_exact and is_global and all(part.value is not None for part in integers_in(self.target.steps))

    @property
    def inputs(self) -> list[BlockInput]:
        """The inputs that decide which values go from where to where."""
        parts = [*self.source.rank, *self.target.rank]
        for clause in self.clauses:
            parts += [end for pair in clause.intervals for end in pair] if isinstance(clause, Generator) else [clause]
        return [operand for part in parts for operand in part.inputs]

    def ranks_of(self, side: TransferSide) -> isl.Map:
        """Map the domain to a side's rank, with any value for a coordinate that is not affine."""
        return relation_on(self.domain, (part.value for part in side.rank))


class CommunicateBlock(Record):
    """The model of a `@communicate` block."""

    transfers: tuple[BlockTransfer, ...]
    extents: tuple[IntegerExpr, ...]  # of the grid, as functions of the parameters
    coordinates: tuple[IntegerExpr, ...]  # of this rank, likewise
    has_shape: bool  # whether the program gives the extents, so that some ranks may be left out
    scop: Scop  # without statements: the parameters, and what was taken from macros
    counts: isl.Set  # equates the variables that hold the number of ranks, or an extent, with it
    sizes: isl.Set  # equates size macros with their values in the file as translated
    reached: Uniformity  # whether all ranks come here together
    mentioned: tuple[str, ...]  # the program's variables and functions
    span: Span

    @property
    def inputs(self) -> list[BlockInput]:
        return list(dict.fromkeys(operand for transfer in self.transfers for operand in transfer.inputs))

    @property
    def grid_inputs(self) -> list[BlockInput]:
        return [operand for extent in self.extents for operand in extent.inputs]

    @property
    def shape_inputs(self) -> list[BlockInput]:
        """The inputs that the lengths of the slices depend on."""
        sides = (side for transfer in self.transfers for side in (transfer.target, transfer.source))
        return list(dict.fromkeys(operand for side in sides for part in side.slices for operand in part.length.inputs))

    @property
    def extent_values(self) -> list[isl.PwAff]:
        return [extent.value for extent in self.extents if extent.value is not None]

    @property
    def grid(self) -> isl.Set:
        space = sets.set_space(len(self.extents))
        return restrict_to_grid(isl.Set.universe(space), list(sets.coordinates(space)), self.extent_values)

    def with_at_least(self, ranks: int) -> isl.Set:
        """Return the parameters for a grid with so many ranks along each axis whose extent is not fixed."""
        result = self.counts
        for extent in self.extent_values:
            large = result.intersect(sets.shift(extent, -ranks).nonneg_set())
            result = result.intersect(extent.pos_set()) if large.is_disjoint(self.sizes) else large
        return result


def restrict_to_grid(points: isl.Set, coordinates: list[isl.PwAff | None], extents: list[isl.PwAff]) -> isl.Set:
    for value, extent in zip(coordinates, extents, strict=True):
        if value is not None:
            is_below = value.lt_set(sets.on_space(extent, points.get_space()))
            points = points.intersect(value.nonneg_set()).intersect(is_below)
    return points.coalesce()


def integers_in(steps: Iterable[str | IntegerExpr | Slice]) -> Iterator[IntegerExpr]:
    """Yield the subscripts among a side's steps, and the start and length of each slice."""
    for step in steps:
        if not isinstance(step, str):
            yield from (step.first, step.length) if isinstance(step, Slice) else (step,)


def filter_nonuniform(inputs: list[BlockInput]) -> list[BlockInput]:
    return [operand for operand in inputs if operand.uniformity != Uniformity.SAME]
