"""The log of what a strategy decided, from which the space of configs and the explanations are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import islpy as isl

from polygen.schedule.ir import tree
from polygen.schedule.ir.tree import Loop, LoopCounter, Node
from polygen.schedule.planning.config import TILE_PREFIX, Config
from polygen.scop.model.scop import Statement


class TiledLoop(NamedTuple):
    """A loop and its tile size."""

    loop: Loop
    size: int
    cores: int = 1  # the number of neighbouring tiles that fetch their common data only once


class Tiling(NamedTuple):
    """One level of tiles over some statements."""

    statements: Sequence[Statement]
    outer: Sequence[Loop]  # the loops around the tiles
    cuts: Sequence[TiledLoop]
    leaf: Node | None  # where they were built; None for the slices in which a tile streams its summed loop


class PricedCandidate(NamedTuple):
    """A candidate that a search has ranked."""

    statements: Sequence[Statement]
    name: str
    cycles: tuple[float, float]  # modelled at typical sizes, on one thread and on all
    is_chosen: bool = False


@dataclass
class DecisionLog:
    """The tunable values that a strategy used for one nest, and the tiles that it built."""

    values: dict[str, set[int]] = field(default_factory=dict)  # by config key, each that a part of the nest used
    options: dict[str, Sequence[int]] = field(default_factory=dict)  # those worth trying, if not the key's usual ones
    orders: list[tuple[str, ...]] = field(default_factory=list)  # names of loops that an `order` would permute
    tilings: list[Tiling] = field(default_factory=list)
    candidates: list[PricedCandidate] = field(default_factory=list)  # for each group of statements
    versions: list[PricedCandidate] = field(default_factory=list)  # for the whole nest
    # Each says, without building anything, why the hardware cannot hold a kernel under a config. None if it can.
    limits: list[Callable[[Config], str | None]] = field(default_factory=list)
    # The cost model's seconds for the nest, as a geometric mean over these values of the parameters:
    modelled_time: tuple[float, Sequence[isl.Set]] | None = None

    def extend(self, other: "DecisionLog") -> None:
        """Add what was logged while a candidate was built, now that it has won."""
        for key, values in other.values.items():
            self.values.setdefault(key, set()).update(values)
        self.orders += other.orders
        self.tilings += other.tilings
        self.candidates += other.candidates

    def log_value(self, key: str, value: int, options: Sequence[int] = ()) -> None:
        self.values.setdefault(key, set()).add(value)
        if options:
            self.options[key] = options

    def log_tile_size(self, counter: LoopCounter | None, size: int, options: Sequence[int] = ()) -> None:
        if counter:
            self.log_value(TILE_PREFIX + counter.name, size, options)

    def log_order(self, loops: Sequence[Loop], statements: Sequence[Statement]) -> None:
        counters = filter(None, (tree.counter_of(loop, statements) for loop in loops))
        self.orders.append(tuple(dict.fromkeys(counter.name for counter in counters)))

    def log_tiling(
        self, statements: Sequence[Statement], outer: Sequence[Loop], cuts: list[TiledLoop], leaf: Node | None = None
    ) -> None:
        self.tilings.append(Tiling(statements, outer, cuts, leaf))
