"""Translates one nest with --mpi: spreads it over ranks, and sends each share of a step through the pipeline."""

import logging
from dataclasses import dataclass, field, replace

from polygen.codegen.mpi.program import print_spread_nest
from polygen.common.context import OverBudget
from polygen.common.diagnostics import Unsupported, printable
from polygen.common.isolation import run_isolated
from polygen.common.options import Options
from polygen.driver.mpi.report import describe_spread
from polygen.driver.nest import AnalysedNest, CompiledNest, counters_of, optimize_nest, prepare
from polygen.driver.report import EXECUTIONS
from polygen.schedule.analysis.workload import statement_weight
from polygen.schedule.cpu.sizes import LEAST_THREADED_WORK
from polygen.schedule.mpi import costs
from polygen.schedule.mpi.distribution import find_distributed
from polygen.schedule.mpi.inputs import outweighs_work
from polygen.schedule.mpi.model import NotSpread, Phase
from polygen.schedule.mpi.spread import SpreadPlan, is_marked
from polygen.schedule.planning.config import Config
from polygen.schedule.planning.execution import drop_threads
from polygen.schedule.planning.obligations import LOSES_THREADS, why_as_written
from polygen.schedule.planning.thresholds import work_bound
from polygen.scop.model.scop import Scop
from polygen.scop.normalize.prepare import prepare_part
from polygen.targets import Target

_log = logging.getLogger(__name__)
_TOO_COSTLY = "the ranks would take too long to compare their input; --always-transform spreads them all the same"


def optimize_or_spread(nest: AnalysedNest, target: Target, options: Options, config: Config) -> CompiledNest:
    """Spread a nest over the ranks, or else optimize it for each. Spreading has a quota of its own."""
    surroundings = nest.scop.surroundings
    if surroundings.has_per_rank_data and not is_marked(nest.scop, options):
        why = "this file is written for several ranks; '#pragma scop spread' says that all run them on the same data"
        return _remark_not_spread(nest, optimize_nest(nest, target, options, config), why)
    try:
        why = _why_not_allowed(nest, target, options, config)
        result = why or run_isolated(2 * nest.quota, lambda: _spread(nest, target, options, config))
    except OverBudget:
        result = "working out the messages takes too long"
    if isinstance(result, CompiledNest):
        scop = nest.compact[0]
        is_small = work_bound(scop) < min(costs.NEST, LEAST_THREADED_WORK) // statement_weight(scop.statements)
        if is_small and result.facts["spread"] and not options.always_transform:  # no size gets ranks or threads
            result.facts[EXECUTIONS] = drop_threads(result.facts[EXECUTIONS])
        return result
    if arrays := find_distributed(nest.scop, options.distribute):
        advice = f"simplify them, or do not distribute '{arrays[0].label}'"
        raise Unsupported(f"these loops cannot be spread: {result}", nest.scop.span, "distribute", advice)
    return _remark_not_spread(nest, _optimize_reproducibly(nest, target, options, config), result)


def _why_not_allowed(nest: AnalysedNest, target: Target, options: Options, config: Config) -> str:
    """Return why spreading would break one of the nest's obligations, or ""."""
    problem = nest.problem(options, config, is_low_effort=True)
    if why := why_as_written(problem, is_remote=False):  # the ranks merge their flags and errno
        return why
    must_thread = nest.scop.threaded_statements and not find_distributed(nest.scop, options.distribute)
    return LOSES_THREADS if must_thread and LOSES_THREADS in nest.plan(problem, target).remarks else ""


def _remark_not_spread(nest: AnalysedNest, alone: CompiledNest, why: str) -> CompiledNest:
    remark = printable(f"the loops at line {nest.scop.span.line} run on each rank: {why}")
    alone.facts.update(spread=False, pipelined=False, overlapped=False, remarks=[remark, *alone.facts["remarks"]])
    return alone


def spread_of(nest: AnalysedNest, options: Options, config: Config) -> SpreadPlan:
    plan = SpreadPlan(*nest.compact, options, config)
    for phase in plan.phases:
        _log.debug("%s %s: %s", [s.name for s in phase.statements], phase.manner, [*phase.axes, phase.strip])
    return plan


def _optimize_reproducibly(nest: AnalysedNest, target: Target, options: Options, config: Config) -> CompiledNest:
    """Optimize without threaded sums, whose order varies. Ranks that round differently may branch differently."""
    result = optimize_nest(nest, target, options, config)
    may_vary = options.fast_math and _has_threaded_sum(result)
    return optimize_nest(nest, target, replace(options, fast_math=False), config) if may_vary else result


def _has_threaded_sum(result: CompiledNest) -> bool:
    return bool(result.facts["reductions"] and result.facts["parallel"])


@dataclass
class _ShareCompiler:
    """Compiles shares for the node's target, and keeps the result of each."""

    target: Target
    options: Options
    config: Config
    quota: float
    may_reorder_sums: bool  # whether a sum may be reordered, and so round differently from the original
    results: list[CompiledNest] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def compile(self, share: Scop, phase: Phase) -> list[str] | None:
        if not any(statement.depth for statement in share.statements):
            return None
        config = self.config.inside(phase.level)
        if phase.is_factorization and not self.target.is_device:
            config = replace(config, tile=config.tile or costs.TILE)

        def step() -> CompiledNest:
            optimize = optimize_nest if phase.axes else _optimize_reproducibly
            return optimize(prepare(prepare_part(share), self.options, self.quota), self.target, self.options, config)

        try:
            self.results.append(run_isolated(self.quota, step))
        except OverBudget:
            self.remarks.append(f"a rank's share of the loops at line {share.span.line} takes too long to optimize")
            return None
        return self.results[-1].lines

    def sums_vary(self) -> bool:
        return self.may_reorder_sums and any(map(_has_threaded_sum, self.results))


def _spread(nest: AnalysedNest, target: Target, options: Options, config: Config) -> CompiledNest | str:
    """Spread a nest, or return the reason why not."""
    scop = nest.compact[0]
    compiler = _ShareCompiler(target, options, config, nest.quota, options.fast_math or scop.has_reorderable_sums)
    try:
        plan = spread_of(nest, options, config)
        is_too_costly = not (options.always_transform or plan.owners) and outweighs_work(plan.checked, scop)
        if is_too_costly and not compiler.may_reorder_sums:  # else the shares may have a threaded sum, which is exempt
            return _TOO_COSTLY
        lines = print_spread_nest(plan, compiler.compile, compiler.sums_vary, is_c99=target.is_c99)
    except NotSpread as why:
        return str(why)
    if is_too_costly and not compiler.sums_vary():
        return _TOO_COSTLY
    chosen: dict[str, set[int]] = {}
    for key, values in (pair for result in compiler.results for pair in result.chosen.items()):
        chosen.setdefault(key, set()).update(values)
    kernels = [kernel for result in compiler.results for kernel in result.kernels]
    facts = describe_spread(plan, [result.facts for result in compiler.results], compiler.remarks)
    sizes = [parameter.label for parameter in scop.parameters]
    offloaded = frozenset(name for result in compiler.results for name in result.offloaded)
    is_low_effort = any(result.is_low_effort for result in compiler.results)
    return CompiledNest(lines, kernels, facts, counters_of(scop), sizes, chosen, offloaded, is_low_effort)
