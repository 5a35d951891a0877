"""The contractions that a GPU can run from shared memory, and the values that a block fetches for them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.schedule.analysis.contraction import Contraction, find_contraction, mentions
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Loop
from polygen.schedule.transform.promotion import is_accumulator
from polygen.scop.model.expr import Access, Array, Call, Expr, Op, children, is_op, pull_back, structural_key, walk
from polygen.scop.model.scop import Scop, Statement


class GpuContraction(Contraction):
    """A contraction whose counters are the loops around it: the host's, the parallel ones, and then the summed ones."""

    part: Band
    first_axis: int  # the level of the first parallel loop
    first_summed: int  # that of the first summed loop
    changing: Collection[Array]  # what the rest of the kernel writes

    def operands(self, row: int, lane: int) -> list[Expr]:
        """The largest values that ignore one of two parallel loops. Empty unless each of the loops has one."""
        levels = self.first_axis + row, self.first_axis + lane
        values = _largest_subexpressions(self.statement.body, lambda value: self._can_be_fetched(value, levels))
        return values if all(any(mentions(value, level) for value in values) for level in levels) else []

    def uncoalesced_loads(self, lane: int) -> list[Expr]:
        """The loads that run along memory with the step, in a different row for each iteration of a parallel loop."""
        level = self.first_axis + lane

        def is_uncoalesced(value: Expr) -> bool:
            if not isinstance(value, Access) or not mentions(value, level) or not self._can_be_fetched(value):
                return False
            return mentions(value.indices[-1], self.step) and not mentions(value.indices[-1], level)

        return _largest_subexpressions(self.statement.body, is_uncoalesced)

    def _can_be_fetched(self, expr: Expr, levels: Sequence[int] = ()) -> bool:
        accesses = [node for node in walk(expr) if isinstance(node, Access)]
        if not self.is_operand(expr, levels) or any(access.array in self.changing for access in accesses):
            return False
        return any(mentions(access, self.step) for access in accesses)


def _largest_subexpressions(body: Expr, is_wanted: Callable[[Expr], bool]) -> list[Expr]:
    """The largest wanted parts of a body that are evaluated unconditionally, apart from those in subscripts."""

    def search(expr: Expr) -> Iterator[Expr]:
        if is_wanted(expr):
            yield expr
        elif not isinstance(expr, Access):
            for operand in children(expr)[: 1 if is_op(expr, "if", "?:", "&&", "||") else None]:
                yield from search(operand)

    return list({structural_key(value): value for value in search(body)}.values())


def elements_in(value: Expr) -> list[Access]:
    return [node for node in walk(value) if isinstance(node, Access) and node.indices]


def loads_in(value: Expr) -> list[Access]:
    """The array elements that a value always loads, apart from those in subscripts."""
    accesses = _largest_subexpressions(value, lambda part: isinstance(part, Access))
    return [access for access in accesses if isinstance(access, Access) and children(access)]


def find_gpu_contraction(
    part: Band, outer: Sequence[Loop], shared: int, changing: Collection[Array], scop: Scop
) -> GpuContraction | None:
    """Match a band inside the loops `outer`, whose first `shared` loops are parallel."""
    statement = part.statements[0]
    if len(part.statements) > 1 or part.has_inner_loops or len(part.loops) == shared:
        return None
    if not all(is_accumulator(outer, part.loops[:shared], [statement], scop, array) for array in statement.writes):
        return None
    if not all(statement.domain.is_subset(stores.domain()) for stores in statement.writes.values()):
        return None  # each thread would load and store all its targets
    placement = tree.placement_of([*outer, *part.loops], statement)
    pieces = isl.PwMultiAff.from_map(placement.reverse().reset_tuple_id(sets.OUT)).coalesce()
    counters = [pieces.get_pw_aff(level).gist(pieces.domain()) for level in range(statement.depth)]
    if not all(sets.only_piece(counter) and counter.domain().plain_is_universe() for counter in counters):
        return None
    points = placement.range().coalesce()
    arguments = sets.tuple_of(points.get_space(), counters, sets.set_space(statement.depth))
    renumbered = Statement(points.set_tuple_name(statement.name), pull_back(statement.body, arguments))
    summed = range(len(outer) + shared, renumbered.depth)
    if not (found := find_contraction(renumbered, summed)):
        return None
    return GpuContraction(renumbered, found.targets, found.step, part, len(outer), summed.start, changing)


def is_safe_to_speculate(body: Expr, kept: Collection[Array]) -> bool:
    """Whether a body is safe to run on padding, given that the arrays `kept` are in registers or shared memory."""
    for node in walk(body):
        if isinstance(node, Call) and not node.in_library and not node.choice:
            return False
        if isinstance(node, Op) and node.op.rstrip("=") in ("/", "%") and node.type.is_integer:
            return False
    return all(access.array in kept for access in elements_in(body))


def substitute(expr: Expr, stand_ins: dict[str, Access]) -> Expr:
    """Replace subexpressions by their stand-ins, from the outside in so that the largest wins."""
    if stand_in := stand_ins.get(structural_key(expr)):
        return stand_in
    if isinstance(expr, Op | Call):
        return replace(expr, operands=tuple([substitute(operand, stand_ins) for operand in expr.operands]))
    if isinstance(expr, Access):  # a subscript may read a target, which is in a register
        return replace(expr, indices=tuple([substitute(index, stand_ins) for index in expr.indices]))
    return expr
