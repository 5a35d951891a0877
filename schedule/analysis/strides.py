"""How a statement's accesses move through memory along a loop."""

from collections.abc import Iterable, Sequence

import islpy as isl

from polygen.common import sets
from polygen.schedule.ir.tree import Loop, deepest_of, loop_for
from polygen.scop.analysis.dependences import carries, drop_carried, restrict_to
from polygen.scop.model.expr import Access, Expr, Index
from polygen.scop.model.scop import Statement, domain_of
from polygen.scop.model.types import LONG

_LARGEST_RECORD = 16  # elements, such as the channels of a pixel


def direction_of(statement: Statement, loop: Loop, fixed: Sequence[Loop]) -> list[int] | None:
    """The smallest step of a statement's counters that advances `loop` alone. None if it does not move them."""
    space = sets.set_space(statement.depth)
    steps = isl.Set.universe(space)
    for other in (loop, *fixed):
        aff = sets.only_piece(loop_for(other, statement))
        if aff is not None:  # tile loops follow from their point loops
            linear = sets.constant(0, space)
            for counter, coefficient in zip(sets.coordinates(space), sets.coefficients(aff), strict=True):
                linear = linear.add(sets.scale(counter, coefficient))
            steps = steps.intersect(linear.pos_set() if other is loop else linear.zero_set())
    for reach in (1, 8):
        if not (near := steps.intersect(sets.box(space, [(-reach, reach)] * statement.depth))).is_empty():
            return _simplest(near)
    return None


def directions_of(statement: Statement, loops: Sequence[Loop], outer: Sequence[Loop]) -> list[list[int] | None]:
    """The direction of each of some loops, with the others and the `outer` ones fixed."""
    return [direction_of(statement, loop, [*outer, *loops[:k], *loops[k + 1 :]]) for k, loop in enumerate(loops)]


def _simplest(steps: isl.Set) -> list[int]:
    """The step that changes the fewest counters, chosen greedily."""
    for counter in sets.coordinates(steps.get_space()):
        still = steps.intersect(counter.zero_set())
        steps = steps if still.is_empty() else still
    point = steps.sample_point()
    return [point.get_coordinate_val(sets.SET, k).to_python() for k in range(steps.dim(sets.SET))]


def loop_step(statement: Statement, loop: Loop, step: Sequence[int]) -> int | None:
    """How far a step of the counters moves a loop's value."""
    return index_step(Index(LONG, loop_for(loop, statement)), step)


def unit_step(statement: Statement, level: int) -> list[int]:
    """The step that advances one counter by one."""
    return [int(position == level) for position in range(statement.depth)]


def index_step(index: Expr, step: Sequence[int]) -> int | None:
    """How far a step of the counters moves an index; None where that varies or is unknown."""
    if not isinstance(index, Index):
        return None
    if aff := sets.only_piece(index.value):
        return sum(a * b for a, b in zip(sets.coefficients(aff), step, strict=False))
    involved = any(amount and index.value.involves_dims(sets.IN, k, 1) for k, amount in enumerate(step))
    return None if involved else 0


def index_steps(access: Access, step: Sequence[int]) -> list[int | None]:
    return [index_step(index, step) for index in access.indices]


def is_contiguous(access: Access, step: Sequence[int]) -> bool:
    """Whether a step moves an access to a neighbour in memory."""
    moves = index_steps(access, step)
    return bool(moves) and moves[-1] in (1, -1) and all(move == 0 for move in moves[:-1])


def locality_of(accesses: Iterable[Access], step: Sequence[int] | None) -> float:
    """A score from 1, if all accesses are contiguous along a step, down to -3, if all jump. Invariant ones get 0.5."""
    if step is None:
        return 0.0
    elements = [access for access in accesses if access.indices]

    def score(access: Access) -> float:
        if is_contiguous(access, step) or _is_interleaved(access, step, elements):
            return 1.0
        return -3.0 if any(move != 0 for move in index_steps(access, step)) else 0.5

    return sum(map(score, elements)) / max(1, len(elements))


def _is_interleaved(access: Access, step: Sequence[int], others: Sequence[Access]) -> bool:
    """Whether a step moves an access to the next of some small records, and others touch more of that record."""
    *outer, last = index_steps(access, step)
    if not access.is_affine or last is None:
        return False
    is_flat = 1 < abs(last) <= _LARGEST_RECORD and not any(outer)
    if not is_flat and not (sets.as_int(access.values[-1]) is not None and outer[-1:] == [1] and not any(outer[:-1])):
        return False
    space = sets.set_space(len(step))
    fields = (sets.on_space(a.values[-1], space) for a in others if a.array is access.array and a.is_affine)
    gaps = (sets.as_int(field.sub(sets.on_space(access.values[-1], space))) for field in fields)
    return any(0 < abs(gap or 0) < _LARGEST_RECORD for gap in gaps)


def carries_alone(loops: Sequence[Loop], position: int, dependences: isl.UnionMap) -> bool:
    """Whether one of some loops carries a dependence that none of the others does."""
    return carries(loops[position], drop_carried([*loops[:position], *loops[position + 1 :]], dependences))


def find_innermost(
    statements: Sequence[Statement], loops: Sequence[Loop], outer: Sequence[Loop], dependences: isl.UnionMap
) -> int:
    """Choose which of some permutable loops runs innermost: a contiguous one, preferably without a recurrence."""
    if len(loops) == 1:
        return 0

    def score(position: int) -> tuple[float, int]:
        loop, others = loops[position], [*loops[:position], *loops[position + 1 :]]
        total = 0.0
        for statement in deepest_of(statements):
            accesses = [effect.access for effect in statement.effects]
            total += locality_of(accesses, direction_of(statement, loop, [*outer, *others]))
            total -= 0.75 * carries_alone(loops, position, restrict_to(dependences, domain_of([statement])))
        return total, position

    return max(range(len(loops)), key=score)
