"""Read off a finished tree how each of a statement's source loops runs: on threads, in lanes, or in order.

A loop of the tree stands for the innermost source counter that it involves and that the loops above leave free. So a
tile loop stands for the loop that it cuts, and a skewed `i + t` for `i`. Of a wavefront's loops, the first counts the
waves and the others run in parallel within each.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace

import islpy as isl

from polygen.common import sets
from polygen.common.context import OverBudget, budget
from polygen.common.records import ValueRecord
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import DeviceMapping, HostFallback, Parallel, RegisterTile, Simd, Storage
from polygen.schedule.ir.tree import Kind, Loop, Node
from polygen.schedule.planning.problem import Plan
from polygen.scop.analysis.dependences import Dependences
from polygen.scop.model.scop import Scop, Statement, domain_of

_BUDGET = 1_000_000  # for each question about the values of a loop


class Execution(ValueRecord):
    """How one statement runs. Picklable: no isl objects.

    Its loops are numbered from the inside, the innermost being -1. Those numbers hold for a rank's share too, which
    lacks some outer loops.
    """

    parallel: frozenset[int] = frozenset()
    vectorized: frozenset[int] = frozenset()
    is_transformed: bool = False  # it is offloaded, tiled, reordered, or in threads or lanes
    regrouped: frozenset[int] = frozenset()  # loops that were distributed or fused
    why_on_host: str = ""

    def __or__(self, other: "Execution") -> "Execution":
        """Combine the executions of a statement's pieces or versions."""
        return Execution(
            self.parallel | other.parallel,
            self.vectorized | other.vectorized,
            self.is_transformed or other.is_transformed,
            self.regrouped | other.regrouped,
            self.why_on_host or other.why_on_host,
        )


def merge_executions(parts: Iterable[Mapping[str, Execution]]) -> dict[str, Execution]:
    executions: dict[str, Execution] = {}
    for name, execution in (pair for part in parts for pair in part.items()):
        executions[name] = executions.get(name, Execution()) | execution
    return executions


def drop_threads(executions: Mapping[str, Execution]) -> dict[str, Execution]:
    return {name: replace(execution, parallel=frozenset()) for name, execution in executions.items()}


def executions_of(plan: Plan, scop: Scop, dependences: Dependences) -> dict[str, Execution]:
    """How each statement of a plan runs, by its name."""
    if plan.schedule is None:
        return {}
    reader = _ExecutionReader(scop, plan.recomputed)
    executions = merge_executions(reader.visit(plan.schedule.get_root().child(0), _LoopPath(scop.by_name)))
    for producer in plan.recomputed:  # consumers come first
        (array,) = producer.writes
        feeds = sets.maps_in(dependences.flow[array].intersect_domain(domain_of([producer])))
        consumers = (executions.get(part.get_tuple_name(sets.OUT) or "", Execution()) for part in feeds)
        levels = frozenset(level for consumer in consumers for level in consumer.parallel if -level <= producer.depth)
        executions = merge_executions([executions, {producer.name: Execution(levels, is_transformed=True)}])
    return executions


def shared_levels(statement: Statement, loops: Iterable[Loop], above: Sequence[Loop]) -> frozenset[int]:
    """The source loops that some loops of a tree stand for, but for those that only ever run once."""
    levels = set()
    for loop in loops:
        value, space = tree.loop_for(loop, statement), sets.set_space(statement.depth)
        if (involved := tree.levels_in(value)) and _can_vary(statement, value, above):
            free = (k for k in reversed(involved[1:]) if _can_vary(statement, sets.coordinate(space, k), above))
            levels.add(next(free, involved[0]) - statement.depth)
    return frozenset(levels)


def _can_vary(statement: Statement, value: isl.PwAff, above: Sequence[Loop]) -> bool:
    """Whether a function of a statement's counters can take several values in one iteration of the loops above."""
    with suppress(OverBudget), budget(_BUDGET):
        values = sets.relation(sets.set_space(statement.depth), [value]).set_tuple_name(sets.IN, statement.name)
        return not tree.placement_of(above, statement).reverse().apply_range(values).is_single_valued()
    return True


class _LoopPath(ValueRecord):
    """What the nodes above a node say."""

    statements: Mapping[str, Statement]  # with those that marks have added
    loops: tuple[Loop, ...] = ()
    bodies: tuple[frozenset[str], ...] = ()  # for each of the loops, the source's statements in it
    threads: tuple[tuple[Loop, int], ...] = ()  # each with the number of loops above it
    lanes: tuple[tuple[Loop, int], ...] = ()
    pending: object = None  # the mark for the next band
    execution: Execution = field(default_factory=Execution)


class _ExecutionReader:
    def __init__(self, scop: Scop, recomputed: Sequence[Statement]) -> None:
        self._scop, self._recomputed = scop, recomputed

    def visit(self, node: Node, path: _LoopPath) -> Iterator[dict[str, Execution]]:
        kind = sets.kind_of(node)
        if kind == Kind.leaf:
            yield from (self._at_leaf(statement, path) for statement in tree.statements_at(node, path.statements))
        elif kind == Kind.band:
            path = self._inside_band(node, path)
        elif kind == Kind.mark:
            path = _inside_mark(tree.mark_of(node), path)
        elif kind == Kind.filter and sets.kind_of(node.parent()) in (Kind.sequence, Kind.set):
            path = replace(path, statements=_pieces_in(node.filter_get_filter(), path.statements))
        for child in tree.children(node):
            yield from self.visit(child, path)

    def _inside_band(self, band: Node, path: _LoopPath) -> _LoopPath:
        loops, depth, mark = tree.loops_of(band), len(path.loops), path.pending
        statements = tree.statements_at(band, path.statements)
        if isinstance(mark, Parallel) and mark.axes:
            path = replace(path, threads=(*path.threads, *((loop, depth) for loop in mark.divisible_loops(loops))))
        elif isinstance(mark, Parallel):
            threads = _collapsible_loops(loops, path.loops, statements, mark.least_trips)
            path = replace(path, threads=(*path.threads, *((loop, depth) for loop in threads)))
        elif isinstance(mark, Simd) or (isinstance(mark, RegisterTile) and mark.lanes > 1):
            path = replace(path, lanes=(*path.lanes, (loops[-1], depth)))
        body = frozenset(statement.name for statement in statements if statement.name in self._scop.by_name)
        return replace(path, loops=(*path.loops, *loops), bodies=(*path.bodies, *[body] * len(loops)), pending=None)

    def _at_leaf(self, statement: Statement, path: _LoopPath) -> dict[str, Execution]:
        def levels(loops: Sequence[tuple[Loop, int]]) -> frozenset[int]:
            return frozenset().union(*(shared_levels(statement, [loop], path.loops[:depth]) for loop, depth in loops))

        if statement.name not in self._scop.by_name:  # a copy of a recomputed statement, or a transfer
            originals = (producer for producer in self._recomputed if producer.span is statement.span)
            return {producer.name: Execution(vectorized=levels(path.lanes)) for producer in originals}
        parallel, vectorized = levels(path.threads), levels(path.lanes)
        if parallel or vectorized or not _has_source_loops(statement, path.loops):
            return {statement.name: path.execution | Execution(parallel, vectorized, is_transformed=True)}
        bodies = enumerate(path.bodies)
        regrouped = (level - statement.depth for level, body in bodies if body != self._body(statement, level))
        return {statement.name: path.execution | Execution(regrouped=frozenset(regrouped))}

    def _body(self, statement: Statement, level: int) -> set[str]:
        """The statements in one of a statement's source loops."""
        prefix = statement.position[: level + 1]
        return {other.name for other in self._scop.statements if other.position[: level + 1] == prefix}


def _inside_mark(mark: object, path: _LoopPath) -> _LoopPath:
    match mark:
        case Parallel() | Simd() | RegisterTile():
            return replace(path, pending=mark)
        case Storage():
            added = {statement.name: statement for statement in mark.added if isinstance(statement, Statement)}
            return replace(path, statements={**path.statements, **added})
        case HostFallback():
            return replace(path, execution=Execution(why_on_host=mark.reason))
        case DeviceMapping():
            threads = ((loop, len(path.loops)) for loop in mark.parallel_loops)
            return replace(path, threads=(*path.threads, *threads), execution=Execution(is_transformed=True))
    return path


def _pieces_in(instances: isl.UnionSet, statements: Mapping[str, Statement]) -> dict[str, Statement]:
    """The statements, of which those that a filter names are cut down to its instances."""
    pieces = dict(statements)
    for part in sets.sets_in(instances):
        if (name := sets.name_of(part)) in statements and not part.plain_is_universe():
            pieces[name] = replace(statements[name], domain=statements[name].domain.intersect(part))
    return pieces


def _has_source_loops(statement: Statement, loops: Sequence[Loop]) -> bool:
    counters = sets.coordinates(sets.set_space(statement.depth))
    offsets = (tree.loop_for(loop, statement).sub(counter) for loop, counter in zip(loops, counters, strict=True))
    return len(loops) == statement.depth and all(sets.as_int(offset) == 0 for offset in offsets)


def _collapsible_loops(
    loops: list[Loop], above: Sequence[Loop], statements: list[Statement], least_trips: int
) -> list[Loop]:
    """The loops of a band that OpenMP's threads share: those from the first on whose bounds do not involve each other.

    None does if the band is certain to have fewer than `least_trips` iterations.
    """
    loops = [loop for loop in loops if any(_can_vary(s, tree.loop_for(loop, s), above) for s in statements)]
    count, depth = 1, len(above)
    with suppress(OverBudget), budget(_BUDGET):
        points = tree.iterations_of([*above, *loops], statements)
        while count < len(loops):
            prefix = points.project_out(sets.SET, depth + count + 1, len(loops) - count - 1)
            product = prefix.eliminate(sets.SET, depth, count).intersect(prefix.eliminate(sets.SET, depth + count, 1))
            if not product.is_subset(prefix):
                break
            count += 1
        if math.prod(sets.length_of(points, depth + k) for k in range(min(count, len(loops)))) < least_trips:
            return []
    return loops[:count]
