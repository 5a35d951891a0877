"""The decisions that a schedule tree carries to the code generator, as payloads of mark nodes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.scop.model.expr import Access, Array, Expr, Index, Op
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import LONG, Scalar


@dataclass(frozen=True, eq=False)
class Buffer:
    """A dense local array. One that `replaces` another array holds the box of it that starts at `origin`."""

    array: Array
    sizes: tuple[int | isl.PwAff, ...]  # functions of the parameters where not constant
    replaces: Array | None = None
    # Functions of the loops above the buffer's mark, which `loops` gives for each statement:
    slot: tuple[isl.PwAff, ...] = ()  # leading indices, which choose among rotating copies
    origin: tuple[isl.PwAff, ...] = ()
    loops: tuple[isl.UnionPwAff, ...] = ()
    is_zeroed: bool = False  # padding is computed on, and should not hold NaNs or denormals

    @property
    def bytes(self) -> int | None:
        total = self.array.element.size
        for size in self.sizes:
            if not isinstance(size, int):
                return None
            total *= size
        return total

    def locate(self, access: Access, space: isl.Space, loops: list[isl.PwAff]) -> Access:
        """Where an element is kept, for a statement on `space` whose enclosing loops have the values `loops`."""
        if not self.sizes:
            return Access(access.type, self.array, ())
        indices: list[Expr] = [Index(LONG, sets.compose(slot, space, loops)) for slot in self.slot]
        for index, start in zip(access.indices, self.origin, strict=True):
            offset = sets.compose(start, space, loops)
            if isinstance(index, Index):
                indices.append(Index(LONG, sets.on_space(index.value, space).sub(offset)))
            else:
                indices.append(Op(LONG, "-", (Op(LONG, "cast", (index,)), Index(LONG, offset))))
        return Access(access.type, self.array, tuple(indices))


class Reduction(NamedTuple):
    operator: str
    array: Array  # stands for one element, which a `Storage` above keeps in a scalar


@dataclass(frozen=True, eq=False)
class Action:
    """Something other than computing, such as a transfer. The target's template for `kind` prints it."""

    domain: isl.Set
    kind: str
    operands: dict[str, Expr] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return sets.name_of(self.domain)


@dataclass(frozen=True, eq=False)
class Storage:
    """Buffers that live for one execution of the subtree, and what extension nodes below add to fill them.

    The coordinates of an added statement start with the values of the loops above it. It sees the
    arrays as they are outside this mark.
    """

    buffers: tuple[Buffer, ...] = ()
    added: tuple[Statement | Action, ...] = ()


@dataclass(frozen=True)
class Parallel:
    """The loops of the band below run on threads."""

    is_balanced: bool  # iterations take equally long
    reductions: tuple[Reduction, ...] = ()


@dataclass(frozen=True)
class Simd:
    """The loop below is innermost, and runs in vector lanes."""

    length: int
    reductions: tuple[Reduction, ...] = ()


@dataclass(frozen=True)
class Stream:
    """Elements of a buffer that a register tile walks: `start`, then so many further per row, lane and step."""

    name: str  # of the `Local` that stands for the current element
    start: Access
    per_row: int
    per_lane: int
    per_step: int
    is_aligned: bool = False


@dataclass(frozen=True, eq=False)
class RegisterTile:
    """The subtree is computed by a micro-kernel that keeps `rows` x `vectors` accumulators in registers.

    It always computes a whole tile: what lies outside the statement's domain lands in padding.
    """

    active: isl.Set  # the values of the loops above for which there is work
    steps: isl.PwAff
    element: Scalar
    rows: int
    vectors: int
    lanes: int
    accumulator: Stream
    streams: tuple[Stream, ...]
    row_values: dict[str, Expr]  # scalar expressions over the streams, by the name of their `Local`
    lane_values: dict[str, Expr]
    update: Expr  # assigns to the accumulator, from the values
    whole: isl.Set | None  # the tiles that are updated in place, not in the accumulator's buffer
    row_starts: tuple[Expr, ...]  # the first element of each row of such a tile


@dataclass(frozen=True)
class Offload:
    """The subtree runs on every core of the mesh, with the parameters `ROW` and `COLUMN` set."""

    arrays: tuple[tuple[Array, isl.Set], ...]  # those in main memory, each with the parameters at which it is used
    copies: int  # of each rotating buffer


@dataclass(frozen=True)
class Tile:
    """One execution of the subtree is a tile. isl scans skewed tiles far faster if it can take each as a point."""


ROW, COLUMN = "row", "column"

Mark = Storage | Parallel | Simd | RegisterTile | Offload | Tile
