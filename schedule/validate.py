"""Check a finished tree against the dependences, knowing nothing of how it was made."""

import islpy as isl

from polygen.common import sets
from polygen.common.diagnostics import IllegalTransform
from polygen.common.sets import kind_of
from polygen.schedule import tree
from polygen.schedule.marks import Offload, Parallel, Simd, Waves
from polygen.schedule.tree import Kind, Loop, Node
from polygen.scop.analysis.dependences import Dependences, backward, forward, tied
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop


def validate(schedule: isl.Schedule, scop: Scop, dependences: Dependences) -> None:
    """Raise `IllegalTransform` unless every dependence runs forward, and none is carried by a parallel loop."""
    _Validator(scop).visit(schedule.get_root().child(0), dependences.by_array, None)


class _Validator:
    def __init__(self, scop: Scop) -> None:
        self._scop = scop

    def visit(self, node: Node, pending: dict[Array, isl.UnionMap], parallel: Parallel | Simd | None) -> None:
        """`pending` are the dependences that nothing above has ordered yet."""
        pending = {array: relation for array, relation in pending.items() if not relation.is_empty()}
        kind = kind_of(node)
        if not pending:
            return
        if kind == Kind.leaf:
            self._forbid(pending, "is not ordered by any loop")
        elif kind in (Kind.sequence, Kind.set):
            earlier = sets.union_set([])
            for child in (node.child(position) for position in range(node.n_children())):
                here = child.filter_get_filter()
                leaving = {array: relation.intersect_domain(here) for array, relation in pending.items()}
                self._forbid({array: part.intersect_range(earlier) for array, part in leaving.items()}, "is reversed")
                self.visit(child.child(0), {array: part.intersect_range(here) for array, part in leaving.items()}, None)
                earlier = earlier.union(here)
        elif kind == Kind.band:
            for loop in tree.loops_of(node):
                pending = self._inside(loop, pending, parallel)
            self.visit(node.child(0), pending, None)
        elif kind == Kind.filter:  # which core runs an instance: both ends must be on the same one
            here = node.filter_get_filter()
            leaving = {array: part.intersect_domain(here).subtract_range(here) for array, part in pending.items()}
            self._forbid(leaving, "crosses from one core to another")
            self.visit(node.child(0), pending, None)
        else:
            mark = tree.mark_of(node)
            if isinstance(mark, Waves):
                pending = self._inside(mark.loop, pending, None)
            elif isinstance(mark, Offload):
                reduced = {reduction.array for reduction in mark.reductions}
                pending = {array: part for array, part in pending.items() if array not in reduced}
            self.visit(node.child(0), pending, mark if isinstance(mark, Parallel | Simd) else parallel)

    def _inside(
        self, loop: Loop, pending: dict[Array, isl.UnionMap], parallel: Parallel | Simd | None
    ) -> dict[Array, isl.UnionMap]:
        self._forbid({array: backward(part, loop) for array, part in pending.items()}, "is reversed by a loop")
        if parallel:
            reduced = {reduction.array for reduction in parallel.reductions}
            crossing = {array: forward(part, loop) for array, part in pending.items() if array not in reduced}
            self._forbid(crossing, "crosses iterations of a parallel loop")
        return {array: tied(part, loop) for array, part in pending.items()}

    def _forbid(self, relations: dict[Array, isl.UnionMap], what: str) -> None:
        for array, relation in relations.items():
            for part in sets.maps_in(relation):
                if not part.is_empty():
                    source, sink = (self._scop.by_name[part.get_tuple_name(end) or ""] for end in (sets.IN, sets.OUT))
                    raise IllegalTransform(
                        f"the dependence on '{array.label}' from {source.span} to {sink.span} {what}",
                        sink.span,
                        "illegal",
                    )
