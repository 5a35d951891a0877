"""A parsed stencil. Each `where` is a range of offsets in its file."""

from functools import cached_property
from graphlib import TopologicalSorter
from typing import Generic, NamedTuple, TypeVar

from polygen.common.records import ValueRecord

T = TypeVar("T")
ELEMENT_BYTES = {"float": 4, "double": 8}


class Clause(ValueRecord, Generic[T]):
    """The value of a clause such as `domain(...)`, and its place in the file."""

    value: T
    where: range


class Widths(NamedTuple):
    """The numbers of layers below and above a range, along one dimension."""

    below: int
    above: int


class StencilArgument(ValueRecord):
    name: str
    element: str
    extents: tuple[int, ...]  # none for a scalar
    where: range


class StencilSubscript(NamedTuple):
    offset: int
    is_relative: bool  # to the point that is computed, along the dimension at the subscript's position


class StencilRead(ValueRecord):
    """A read of an argument or of another kernel's values."""

    name: str  # of an argument or a kernel
    subscripts: tuple[StencilSubscript, ...]
    where: range


class StencilKernel(ValueRecord):
    """An expression that is computed at each point of a domain."""

    name: str
    domain: Clause[tuple[range, ...]]
    expression: Clause[tuple[StencilRead | str, ...]]  # numbers, operators and parentheses are text
    tile: Clause[tuple[int, ...]] | None
    where: range

    @property
    def reads(self) -> list[StencilRead]:
        return [part for part in self.expression.value if isinstance(part, StencilRead)]


class Stencil(ValueRecord):
    name: str
    arguments: dict[str, StencilArgument]
    kernels: dict[str, StencilKernel]
    operation: str  # the kernel that gives the result
    iterations: int
    ranks: Clause[tuple[int, ...]] | None  # along each dimension
    given_halo: Clause[tuple[Widths, ...]] | None
    where: range

    @property
    def grid(self) -> StencilArgument:
        return next(iter(self.arguments.values()))

    @property
    def result(self) -> StencilKernel:
        return self.kernels[self.operation]

    @cached_property
    def sorted_kernels(self) -> list[StencilKernel]:
        """The kernels in dependence order. Raises `CycleError`."""
        sorter = TopologicalSorter[str]()
        for name, kernel in self.kernels.items():
            sorter.add(name, *(read.name for read in kernel.reads if read.name in self.kernels))
        return [self.kernels[name] for name in sorter.static_order()]

    @cached_property
    def live_kernels(self) -> list[StencilKernel]:
        """The kernels that the result depends on, in dependence order."""
        needed = {self.result.name}
        for kernel in reversed(self.sorted_kernels):
            needed.update(read.name for read in kernel.reads if kernel.name in needed)
        return [kernel for kernel in self.sorted_kernels if kernel.name in needed]

    @cached_property
    def reach(self) -> tuple[Widths, ...]:
        """The distances from a point of the result at which the grid is read, through all kernels."""
        return tuple(map(self._reach_along, range(len(self.grid.extents))))

    def _reach_along(self, dimension: int) -> Widths:
        ends = {self.grid.name: (0, 0)}  # the least and the greatest offset
        for kernel in self.live_kernels:
            reads = (read for read in kernel.reads if read.name in ends)
            if offsets := [end + read.subscripts[dimension].offset for read in reads for end in ends[read.name]]:
                ends[kernel.name] = min(offsets), max(offsets)
        low, high = ends.get(self.operation, (0, 0))
        return Widths(max(0, -low), max(0, high))

    @property
    def margins(self) -> tuple[Widths, ...]:
        """The layers of the grid outside the result's domain. They cover the reach, since reads are in bounds."""
        pairs = zip(self.result.domain.value, self.grid.extents, strict=True)
        return tuple(Widths(points.start, extent - points.stop) for points, extent in pairs)

    @property
    def halo(self) -> tuple[Widths, ...]:
        return self.given_halo.value if self.given_halo else self.margins
