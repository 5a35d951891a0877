"""Recognize triangular computations: solves, factorizations and dynamic programs that fill a table.

Their inner statement accumulates into an element over a range of steps that depends on the element, often
from other elements of the same array. Within a tile of elements, though, most steps are *steady*: all its
elements take them, from values outside the tile. Those make a plain product.
"""

from dataclasses import dataclass

import islpy as isl

from polygen.schedule.bands import Band
from polygen.schedule.contraction import Contraction, contractions_in, level_of, mentions
from polygen.schedule.transform.points import Around
from polygen.schedule.transform.split import long_runs, steady_steps
from polygen.schedule.tree import loop_for, tiles_of
from polygen.scop.model.scop import Statement


@dataclass(frozen=True, eq=False)
class Core:
    """A statement that accumulates."""

    statement: Statement
    step: int  # its level
    contraction: Contraction | None


@dataclass(frozen=True, eq=False)
class Blocks:
    band: Band  # its first loops are the `free` ones, then come the `axes`
    free: int  # parallel loops that are no axis, such as a batch
    axes: int  # one or two loops that tell the elements apart; with two, rows come before lanes
    cores: tuple[Core, ...]

    @property
    def contraction(self) -> Contraction | None:
        return self.cores[0].contraction

    def steady(self, core: Core, side: int, around: Around) -> isl.Set:
        loops = self.band.loops
        tile = [
            *around.loops,
            *loops[: self.free],
            *(tiles_of(loop, side) for loop in loops[self.free : self.free + self.axes]),
        ]
        return steady_steps(core.statement, core.step, tile, self.band.statements)


def find_blocks(band: Band, around: Around) -> Blocks | None:
    deepest = max(statement.depth for statement in band.statements)
    found = [own for s in band.statements if s.depth == deepest and (own := _core(s, band, around))]
    if not found:
        return None
    axes = found[0][1]
    cores = tuple(core for core, own in found if own == axes and (core.contraction is None) == (len(axes) == 1))
    if not cores:
        return None
    steps = [k for k, loop in enumerate(band.loops) if level_of(loop_for(loop, cores[0].statement)) == cores[0].step]
    free = [k for k in range(len(band.loops)) if k not in (*axes, *steps)]
    if not set(free) <= set(band.parallel_loops(around.dependences)):
        return None
    blocks = Blocks(band.with_first([*free, *axes]), len(free), len(axes), cores)
    steady = blocks.steady(cores[0], 4, around)
    is_triangular = not cores[0].statement.domain.is_subset(steady)
    return blocks if is_triangular and long_runs(steady, cores[0].step) else None


def _core(statement: Statement, band: Band, around: Around) -> tuple[Core, list[int]] | None:
    """With the positions of its axes in the band."""
    stores = [effect.access for effect in statement.effects if effect.is_write]
    if len(stores) != 1 or statement.domain.n_basic_set() != 1 or statement.domain.involves_locals():
        return None
    outer = [level_of(loop_for(loop, statement)) for loop in around.loops]
    own = [level for level in range(statement.depth) if level not in outer]
    steps = [level for level in own if not mentions(stores[0], level)]
    positions = {level_of(loop_for(loop, statement)): k for k, loop in enumerate(band.loops)}
    levels = [level for level in own if level not in steps]
    if len(steps) != 1 or not levels or not all(level in positions for level in levels):
        return None
    if found := next(contractions_in(statement, [*levels, *steps], len(levels), selects=True), None):
        return Core(statement, steps[0], found), [positions[level] for level in found.levels[:2]]
    return (Core(statement, steps[0], None), [positions[levels[0]]]) if len(levels) == 1 else None
