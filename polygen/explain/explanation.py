"""Gather everything that `polygen explain` says about a file, as plain text and numbers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import islpy as isl

from polygen.api.analysis import FileAnalysis, PlannedNest
from polygen.common.context import OverBudget, exclusive
from polygen.common.diagnostics import Diagnostic
from polygen.common.isolation import TimedOut, run_isolated
from polygen.common.options import Options
from polygen.driver.mpi.nest import spread_of
from polygen.explain import reasons
from polygen.explain.formulas import CostFormulas, Formula, format_formula
from polygen.explain.notation import Notation
from polygen.explain.picture import TilePicture, draw_tiles
from polygen.explain.reasons import Decision
from polygen.schedule.gpu.device_arrays import OnDevice
from polygen.schedule.gpu.marks import GridLaunch
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import MeshLaunch, Storage
from polygen.schedule.ir.tree import Node
from polygen.schedule.planning.decisions import Tiling
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Statement

T = TypeVar("T")
_QUOTA = 20_000_000  # isl operations for each part of a nest's explanation


class Table(NamedTuple):
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]


class SourceLoop(NamedTuple):
    line: int
    counter: str
    carries: list[str]  # the arrays whose dependences it carries


@dataclass
class NestExplanation:
    line: int
    source: str
    output: str  # empty if it stays as written
    statement_lines: dict[str, int]  # by name
    remarks: list[str]
    loops: list[SourceLoop] = field(default_factory=list)
    model: list[Table] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    declined: list[Decision] = field(default_factory=list)
    trees: dict[str, list[str]] = field(default_factory=dict)  # by title
    costs: list[Table] = field(default_factory=list)
    picture: TilePicture | None = None
    omitted: list[str] = field(default_factory=list)  # parts that took too long


class RegionExplanation(NamedTuple):
    line: int
    refusals: list[Diagnostic]
    nests: list[NestExplanation]


class Explanation(NamedTuple):
    path: str
    options: Options
    report: dict[str, Any]
    warnings: list[Diagnostic]  # other than the regions' refusals and the nests' remarks
    regions: list[RegionExplanation]
    companions: dict[str, str]


def explain_file(analysis: FileAnalysis, *, with_trees: bool = True) -> Explanation:
    """Explain a file. Only `with_trees` are the schedule trees and the pictures drawn."""
    compilation, regions = analysis.default, []
    with exclusive():
        for number, (region, found) in enumerate(compilation.regions):
            nests = [_explain_nest(analysis, p, with_trees) for p in analysis.planned if p.nest.region == number]
            refusals = [replace(refusal.diagnostic, severity="warning") for refusal in found.refusals]
            regions.append(RegionExplanation(region.span.line, refusals, nests))
    covered = {remark for region in regions for nest in region.nests for remark in nest.remarks}
    covered |= {refusal.message for region in regions for refusal in region.refusals}
    others = [diagnostic for diagnostic in compilation.diagnostics if diagnostic.message not in covered]
    path, options = analysis.source.path, analysis.options
    return Explanation(path, options, compilation.report, others, regions, compilation.companions)


def _explain_nest(analysis: FileAnalysis, planned: PlannedNest, with_trees: bool) -> NestExplanation:
    scop, offsets, replacement = planned.model.scop, planned.nest.candidate.offsets, planned.nest.replacement
    start, facts = analysis.source.literal_span(offsets.start, offsets.stop), planned.nest.result.facts
    margin = re.sub(r"[^\t]", " ", start.source_line[: start.column - 1])
    source, output = analysis.source.text[offsets.start : offsets.stop], replacement and replacement.edit.text
    lines = {statement.name: (statement.span or scop.span).line for statement in scop.statements}
    nest = NestExplanation(scop.span.line, margin + source, margin + output if output else "", lines, facts["remarks"])
    notation = Notation(scop)

    def attempt(part: str, step: Callable[[], T]) -> Iterator[T]:
        """Yield the step's result, unless it takes too long."""
        try:
            yield run_isolated(_QUOTA, step)
        except (OverBudget, TimedOut):
            nest.omitted.append(part)

    for loops, model, declined in attempt("the dependences", partial(_explain_model, planned, notation)):
        nest.loops, nest.model, nest.declined = loops, model, declined
    if "distributed" in facts:
        plan_spreading = partial(spread_of, planned.model, analysis.options, planned.problem.config)
        for rows, decisions in attempt("the spreading", lambda: reasons.describe_spreading(plan_spreading())):
            nest.model.append(Table("Over ranks", reasons.PHASE_HEAD, rows))
            nest.decisions += decisions
    for decisions in attempt("the decisions", partial(reasons.list_decisions, planned, notation)):
        nest.decisions += decisions
    if planned.plan.schedule:
        for costs, totals in attempt("the formulas", partial(_explain_costs, planned, notation)):
            nest.costs = costs
            nest.decisions += totals
    if candidates := reasons.rank_candidates(planned.problem.decisions):
        nest.costs.insert(
            0, Table("Candidates, in modelled cycles at typical sizes", reasons.CANDIDATE_HEAD, candidates)
        )
    if with_trees:
        nest.trees = next(attempt("the trees", partial(_draw_trees, planned, notation)), {})
    if with_trees and planned.plan.schedule:
        nest.picture = next(attempt("the picture", partial(draw_tiles, scop, planned.problem.decisions.tilings)), None)
    return nest


def _explain_model(planned: PlannedNest, notation: Notation) -> tuple[list[SourceLoop], list[Table], list[Decision]]:
    """Return the source loops, the tables of statements and dependences, and what those rule out."""
    scop, source = planned.model.scop, planned.model.compact[0]  # only the second has the positions of the source
    carried = reasons.list_dependences(scop, planned.model.dependences)
    statements = [
        (notation.instance(s), str(s.span.line if s.span else ""), s.text, notation.condition(s.domain, s.loops))
        for s in scop.statements
    ]
    dependences, carriers = [], defaultdict(list)
    for dependence, kind, _, level in carried:
        sink, distance = scop.by_name[dependence.sink], f"({', '.join(map(str, dependence.distance))})"
        loop = "" if level is None else sink.loops[level]
        dependences.append((f"{dependence.source} -> {sink.name}", dependence.array, kind, distance, loop))
        if level is not None and sink.name in source.by_name:
            carriers[source.by_name[sink.name].position[: level + 1]].append(dependence.array)
    counters = {s.position[: level + 1]: name for s in source.statements for level, name in enumerate(s.loops)}
    tokens = planned.nest.candidate.unit.tokens
    found = {loop.token: (loop.name, list[str]()) for loop in source.absorbed_loops}
    found |= {token: (counters.get(at, ""), sorted(set(carriers[at]))) for at, token in source.loop_tokens.items()}
    found |= {source.repetition.token: ("", [])} if source.repetition else {}
    loops = [SourceLoop(tokens.span(token).line, *found[token]) for token in sorted(found)]
    tables = [
        Table("Statements", ("name", "line", "text", "domain"), statements),
        Table("Dependences", ("between", "array", "kind", "distance", "carried by"), dependences),
    ]
    return loops, tables, reasons.list_declined(planned, carried, notation)


def _draw_trees(planned: PlannedNest, notation: Notation) -> dict[str, list[str]]:
    """Draw the source's tree, its permutable bands, and the final tree a layer at a time. Repeats are left out."""
    model, schedule = planned.model, planned.plan.schedule
    trees = {"As written": notation.tree(model.scop.original_schedule)}
    if schedule is not None:
        leaf = isl.Schedule.from_domain(model.scop.domain).get_root().child(0)
        bands = [model.deeper.get(band, band) for band in model.bands]
        freed = tree.build_sequence(leaf, bands, lambda band: band.statements, lambda at, band: band.insert_bands(at))
        trees |= {
            "Distributed and skewed into permutable bands": notation.tree(freed.get_schedule()),
            "Fused, split, tiled and reordered": notation.tree(schedule, lambda mark: False),
            "Mapped to the hardware": notation.tree(schedule, lambda mark: not isinstance(mark, Storage)),
            "With local copies and transfers": notation.tree(schedule),
        }
    return dict(next(repeats) for _, repeats in groupby(trees.items(), itemgetter(1)))


def _explain_costs(planned: PlannedNest, notation: Notation) -> tuple[list[Table], list[Decision]]:
    """Return the tables of local memory and of traffic, and their totals."""
    scop, schedule, formulas = planned.model.scop, planned.plan.schedule, CostFormulas(planned.model.scop)
    assert schedule is not None
    tables, totals = [], []
    for node, buffers, peak in formulas.memory(schedule):
        mark = tree.mark_of(node)
        owner = {MeshLaunch: " in each core's LDM", GridLaunch: " in each block"}.get(type(mark), "")
        names = tuple(statement.name for statement in notation.statements_below(node)) if mark else ()
        total = Decision("Local memory", f"{format_formula(peak)} bytes{owner}", names, notation.version_of(node))
        rows = dict.fromkeys((notation.buffer(buffer), format_formula(size)) for buffer, size in buffers)
        title = f"Local memory{owner}{total.scope}"
        tables.append(Table(title, ("buffer", "bytes"), [*rows, ("at once", format_formula(peak))]))
        totals.append(total)

    is_on_gpu = bool(tree.marks_in(schedule, OnDevice))
    arrays = (array for array in scop.arrays if array.rank and not array.is_temporary)
    title = "Traffic if each element moved once" + ", as over the link to the GPU" * is_on_gpu
    tables.append(_traffic(title, {array: formulas.compulsory_traffic(array) for array in arrays}))
    near = "the blocks" if is_on_gpu else "LDM" if tree.marks_in(schedule, MeshLaunch) else "the cache"
    ends = f"between memory and {near}"
    for tiling, statements in _innermost(planned.problem.decisions.tilings):
        assert tiling.leaf is not None
        if moved := formulas.traffic(tiling, statements):
            amount = "a data-dependent number of" if None in moved.values() else format_formula(sum(moved.values()))
            names = tuple(statement.name for statement in statements)
            totals.append(Decision("Traffic", f"{amount} bytes {ends}", names, notation.version_of(tiling.leaf)))
            tables.append(_traffic(f"Traffic {ends}{totals[-1].scope}", moved))
    return tables, totals


def _traffic(title: str, moved: Mapping[Array, Formula]) -> Table:
    rows = [(array.label, "depends on the data" if n is None else format_formula(n)) for array, n in moved.items()]
    total = [("total", format_formula(sum(moved.values())))] if len(rows) > 1 and None not in moved.values() else []
    return Table(title, ("array", "bytes"), [*rows, *total])


def _innermost(tilings: Sequence[Tiling]) -> Iterator[tuple[Tiling, list[Statement]]]:
    """Yield each tiling with those of its statements that no tiling inside it cuts further."""
    placed = [(tiling, _path(tiling.leaf)) for tiling in tilings if tiling.leaf and (tiling.cuts or not tiling.outer)]
    for number, (tiling, path) in enumerate(placed):
        inside = [other for other, other_path in placed[number + 1 :] if other_path[: len(path)] == path]
        finer = {statement.name for other in inside for statement in other.statements}
        if statements := [statement for statement in tiling.statements if statement.name not in finer]:
            yield tiling, statements


def _path(node: Node) -> list[int]:
    return [node.get_ancestor_child_position(ancestor) for ancestor in tree.ancestors(node)]
