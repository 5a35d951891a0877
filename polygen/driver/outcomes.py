"""What became of each source loop of a modelled nest, and why. This runs in the nest's child process."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from polygen.common.context import OverBudget, budget
from polygen.common.diagnostics import printable
from polygen.common.isolation import run_isolated
from polygen.common.options import Options
from polygen.driver.nest import AnalysedNest, CompiledNest, optimize_nest, prepare
from polygen.driver.report import CAVEATS, EXECUTIONS, LoopOutcome, executions_in
from polygen.schedule.planning.config import Config
from polygen.schedule.planning.execution import Execution
from polygen.scop.analysis.dependences import FLOW_BUDGET, carries, drop_carried, restrict_to
from polygen.scop.analysis.reductions import match_update
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Statement, domain_of, source_loop
from polygen.targets import Target

_log = logging.getLogger(__name__)
_NESTED = "it is inside a parallel region of the source, so it gets threads only if OpenMP may nest teams"
_KEPT_WITH_HOST = "it goes with the loop around it, which is kept"
_REPEATS = "data ends it, so it keeps its order, with one entry test for all its iterations"
_KEPT_REPEATING = LoopOutcome("kept", "data ends it, and the loops inside it are kept")


def compile_nest(nest: AnalysedNest, target: Target, options: Options, config: Config) -> CompiledNest:
    """Optimize a nest, and say what became of each of its source loops. To be run in a child, with a quota."""
    result = _optimize(nest, target, options, config)
    is_nested = nest.is_in_parallel_region and not target.is_device and not result.facts.get("spread")
    if is_nested and result.facts["parallel"]:
        result = replace(result, facts=result.facts | {CAVEATS: [_NESTED, *result.facts[CAVEATS]]})
    advice = {} if options.fast_math or is_nested else _advise_fast_math(nest, result, target, options, config)
    return add_outcomes(nest, result, advice, is_forced=options.always_transform)


def _optimize(nest: AnalysedNest, target: Target, options: Options, config: Config) -> CompiledNest:
    if not options.mpi:
        return optimize_nest(nest, target, options, config)
    from polygen.driver.mpi.nest import optimize_or_spread

    return optimize_or_spread(nest, target, options, config)


def add_outcomes(
    nest: AnalysedNest, result: CompiledNest, advice: Mapping[str, str], *, is_forced: bool
) -> CompiledNest:
    """Add each source loop's outcome to a result.

    `advice` is by the name of a statement. If it `is_forced`, new loops count as transformed even if like the old.
    """
    scop, dependences = nest.compact
    approximated = dict.fromkeys([*nest.dependences.approximated, *dependences.approximated])
    remarks = [*result.facts["remarks"]]
    judge = _LoopJudge(nest, result, advice, list(approximated), is_forced and result.lines is not None)
    remarks[1:1] = dict.fromkeys([*advice.values(), *map(_describe_approximation, approximated)])
    loops = {token: judge.outcome_of(prefix) for prefix, token in scop.loop_tokens.items()}
    for loop in reversed(scop.absorbed_loops):
        host = loops[loop.host]
        gone = LoopOutcome(host.outcome, loop.fate if host.outcome == "transformed" else _KEPT_WITH_HOST)
        loops[loop.token] = gone if loop.fate else host
    if scop.repetition:
        loops[scop.repetition.token] = LoopOutcome("transformed", _REPEATS) if result.lines else _KEPT_REPEATING
    return replace(result, facts=result.facts | {"remarks": remarks}, outcomes=loops)


def _describe_approximation(array: Array) -> str:
    return printable(
        f"the exact dependences on '{array.label}' exceed the analysis budget, so conservative ones are used, "
        "which may rule out threads, vectors or tiles"
    )


def _advise_fast_math(
    nest: AnalysedNest, result: CompiledNest, target: Target, options: Options, config: Config
) -> dict[str, str]:
    """A remark for each statement that only `--fast-math` would give threads, found by planning again with it."""
    now: Mapping[str, Execution] = result.facts[EXECUTIONS]
    serial = [s for s in nest.compact[0].statements if s.depth and not now.get(s.name, Execution()).parallel]
    sums = {statement: _ordered_reductions(statement) for statement in serial}
    if not any(sums.values()):
        return {}
    fast = replace(options, fast_math=True)

    def attempt() -> dict[str, Execution]:
        freed = prepare(nest.compact, fast, nest.quota)
        if options.mpi:  # a rank's shares are planned only as their code is generated
            return dict(_optimize(freed, target, fast, config).facts[EXECUTIONS])
        problem = freed.problem(fast, config, is_low_effort=result.is_low_effort)
        return executions_in(problem, freed.plan(problem, target))

    try:
        then = run_isolated(nest.quota, attempt)
    except Exception:  # advice must not cost the user the nest
        _log.debug("no translation of %s with --fast-math", nest.scop.span, exc_info=True)
        return {}
    advice = {}
    for statement in (s for s in serial if sums[s] and then.get(s.name, Execution()).parallel):
        names = " and ".join(f"'{array.label}'" for array in sums[statement])
        line = (statement.span or nest.scop.span).line
        advice[statement.name] = printable(
            f"the statement at line {line} would run in parallel with --fast-math, "
            f"which lets the updates of {names} change their order"
        )
    return advice


def _ordered_reductions(statement: Statement) -> list[Array]:
    """The arrays that a statement reduces into, in an order that only `--fast-math` may change."""
    return [
        array
        for array, stores in statement.writes.items()
        if match_update(statement, array, fast_math=True) and not match_update(statement, array, fast_math=False)
        if not stores.is_injective()
    ]


@dataclass
class _LoopJudge:
    """Derives the outcome of a source loop from how its statements run."""

    nest: AnalysedNest
    result: CompiledNest
    advice: Mapping[str, str]
    approximated: list[Array]
    is_forced: bool

    def outcome_of(self, prefix: tuple[int, ...]) -> LoopOutcome:
        """`prefix` is what the positions of the loop's statements start with."""
        level = len(prefix) - 1
        statements = [s for s in self.nest.compact[0].statements if s.position[: level + 1] == prefix]
        if not statements:
            return LoopOutcome("kept", "it never runs, or computes nothing but counters")
        # A loop may be distributed, and its parts run differently. It goes by those that do most of the work.
        depth = max(statement.depth for statement in statements)
        deepest = [statement for statement in statements if statement.depth == depth]
        in_parallel = [s for s in statements if level - s.depth in self._execution(s).parallel]
        parallel = any(statement in in_parallel for statement in deepest)
        vectorized = any(level - s.depth in self._execution(s).vectorized for s in deepest)
        is_transformed = any(self._is_transformed(statement, level) for statement in statements)

        reasons = [] if is_transformed else [*self._why_kept(statements, level)]
        if in_parallel and (serial := [s for s in deepest if not self._execution(s).parallel]):
            reasons.append(f"it is split, and its {_statements_at(serial)} not run in parallel")
        reasons += [self.advice[s.name] for s in statements if s.name in self.advice]
        if not parallel:
            reasons += [_describe_approximation(a) for a in self.approximated if any(a in s.arrays for s in statements)]
        reasons += self.result.facts[CAVEATS] if parallel or vectorized else ()
        reason = printable("; ".join(dict.fromkeys(reasons)))
        return LoopOutcome("transformed" if is_transformed else "kept", reason, parallel, vectorized)

    def _execution(self, statement: Statement) -> Execution:
        execution: Execution = self.result.facts[EXECUTIONS].get(statement.name, Execution())
        return execution

    def _is_transformed(self, statement: Statement, level: int) -> bool:
        execution = self._execution(statement)
        is_new = self.is_forced or level - statement.depth in execution.regrouped
        return execution.is_transformed or (is_new and not execution.why_on_host)

    def _why_kept(self, statements: Sequence[Statement], level: int) -> Iterator[str]:
        if carriers := self._carriers(statements, level):
            yield f"it carries a dependence on {' and '.join(repr(label) for label in carriers)}"
        if self.result.lines is None:
            lines = {statement.span.line for statement in statements if statement.span}
            remarks = self.result.facts["remarks"]
            subjects = {remark: re.match(r"the statement at line (\d+)", remark) for remark in remarks}
            yield from [remark for remark, about in subjects.items() if not about or int(about[1]) in lines] or remarks
        else:
            on_host = [why for s in statements if (why := self._execution(s).why_on_host)]
            yield from [f"it stays on the host: {why}" for why in on_host] or ["no other order was found to be faster"]

    def _carriers(self, statements: Sequence[Statement], level: int) -> list[str]:
        """The arrays whose dependences a source loop carries."""
        *outer, loop = (source_loop(statements, k) for k in range(level + 1))
        domain, labels = domain_of(statements), []
        with suppress(OverBudget), budget(FLOW_BUDGET):
            for array, relation in self.nest.dependences.by_array.items():
                labels += [array.label] if carries(loop, drop_carried(outer, restrict_to(relation, domain))) else []
        return list(dict.fromkeys(labels))


def _statements_at(statements: Sequence[Statement]) -> str:
    lines = list(dict.fromkeys(str(statement.span.line) for statement in statements if statement.span))
    return f"statement at line {lines[0]} does" if len(lines) == 1 else f"statements at lines {', '.join(lines)} do"
