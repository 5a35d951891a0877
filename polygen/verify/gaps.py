"""Explain why a nest's new code was not compared, or would not run by default, from the logs of its runs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from polygen.codegen.c.entry_tests import FallbackCause
from polygen.codegen.mpi.locations import name_of
from polygen.common.diagnostics import Diagnostic, PolygenError, Span
from polygen.driver.pipeline import Compilation, compile_source
from polygen.scop.c.source import decode
from polygen.verify.drivers import WRITE_A_MAIN, Warn
from polygen.verify.harness import EXACT, Harness
from polygen.verify.programs import ProgramPair
from polygen.verify.ranks import SPREADING_LOG, check_launcher
from polygen.verify.results import NEW, UNTESTED, NestTally, TakenPaths

_DEFAULT = "the default translation, without --always-transform,"
_NO_GPU = re.compile(r"polygen: cannot use a GPU \((.*)\)")
_LOGGED = re.compile(r"^(.*:\d+): (.*)$", re.MULTILINE)
_SPREAD, _ONE_RANK = "spread", "there is only one rank"  # as the runtime logs them

_UNSEEN = "'{}' is not compared after these loops, since only running them tells which elements they store"


class Gap(NamedTuple):
    """A reason why a nest's new code was not compared, and what the user can do about it."""

    message: str
    advice: str = ""


def find_gaps(harness: Harness, tallies: Sequence[NestTally], paths: TakenPaths) -> list[Diagnostic]:
    return [
        Diagnostic("warning", gap.message, nest.scop.span, "not-verified", gap.advice)
        for number, (nest, tally) in enumerate(zip(harness.nests, tallies, strict=True))
        for gap in _gaps_of(tally, paths.by_nest[number], paths.runtime_warnings, has_driver=bool(harness.planners))
    ] + [
        Diagnostic("warning", _UNSEEN.format(label), nest.scop.span, "not-verified", "have the program print it")
        for nest in harness.nests
        for label in nest.probe.unseen * (not harness.planners)  # a driver compares its arrays whole
    ]


def make_unverified_error(gaps: Sequence[Diagnostic]) -> PolygenError:
    """The error for a comparison in which every nest has a gap."""
    message = f"nothing was verified, since no new code computed a number: {gaps[0].message}"
    return PolygenError(message, gaps[0].span, "nothing-verified", gaps[0].help)


def require_launches(compilation: Compilation, programs: ProgramPair, paths: TakenPaths) -> None:
    """Raise `PolygenError` if a translation has kernels, but only its host code ran."""
    offloaded = [nest for nest in compilation.nests if nest.result.facts["offloaded"]]
    gap = _find_missing_gpu(paths.runtime_warnings)
    if offloaded and not programs.totals.get("launches") and (gap or not programs.ranks):
        gap = gap or Gap("these sizes leave the device nothing to do")
        span = compilation.unit.tokens.span(offloaded[0].candidate.positions.start)
        message = f"nothing was verified, since no kernel was launched: {gap.message}"
        raise PolygenError(message, span, "nothing-verified", gap.advice)


def check_default_translation(
    harness: Harness, checked: Sequence[int], trial: Callable[[Compilation], TakenPaths]
) -> Iterator[str]:
    """A note for each of the `checked` nests whose new code would not run by default. `trial` builds and runs."""
    options = replace(harness.options, always_transform=False, strict=False)
    default = compile_source(harness.source, options, EXACT, is_traced=True)
    by_offsets = {nest.candidate.offsets: nest for nest in default.nests}
    if any(nest.candidate.offsets not in by_offsets for nest in harness.nests):
        yield f"{_DEFAULT} divides the loops into other nests, so it would not run the code that was checked"
        return
    counterparts = {number: by_offsets[harness.nests[number].candidate.offsets] for number in checked}
    paths = trial(default) if any(nest.replacement for nest in counterparts.values()) else TakenPaths()
    for number, nest in counterparts.items():
        if not nest.replacement:
            why = "; ".join(["it leaves these loops as written", *nest.result.facts["remarks"][-1:]])
        elif NEW not in (taken := paths.by_nest[number]):
            why = _explain_fallback(taken, paths.runtime_warnings).message if taken else "these loops are not reached"
        else:
            continue
        yield f"line {harness.nests[number].scop.span.line}: {_DEFAULT} would not run the new code: {why}"


def _gaps_of(tally: NestTally, taken: Sequence[str], warnings: str, *, has_driver: bool) -> Iterator[Gap]:
    advice = WRITE_A_MAIN if has_driver else "give the program --args or -D options that make it use them"
    if not taken:
        yield Gap("these loops never ran", advice)
    elif NEW not in taken:
        why = _explain_fallback(taken, warnings)
        yield Gap(f"only the original loops ran, because {why.message}", why.advice or advice)
    elif not tally.runs:
        where = "only inside other nests or on other threads, where they are not compared by themselves"
        yield Gap(f"these loops ran {where}", "call them from the main thread too")
    elif not tally.new_runs:
        yield Gap("the new code left nothing to compare: what these loops compute is empty or never used", advice)
    elif 2 * tally.not_finite > tally.values or not tally.new_numbers:
        yield Gap(f"{tally.not_finite:,} of the {tally.values:,} values are NaN or infinite", WRITE_A_MAIN * has_driver)


def _explain_fallback(paths: Iterable[str], runtime_warnings: str) -> Gap:
    """Why a nest fell back on its original loops. Empty runs count only if there were no others."""
    causes = {path: _explain_path(path, runtime_warnings) for path in paths if path != NEW}
    found = [gap for path, gap in causes.items() if path != FallbackCause.EMPTY.name] or list(causes.values())
    return Gap(", or ".join(dict.fromkeys(gap.message for gap in found)), found[0].advice)


def _find_missing_gpu(runtime_warnings: str) -> Gap | None:
    complaint = _NO_GPU.search(runtime_warnings)
    return Gap(f"no GPU could be used ({complaint[1]})", "check that a device is visible") if complaint else None


def _explain_path(path: str, runtime_warnings: str) -> Gap:
    if path == UNTESTED:  # every test passed, so it was a resource that failed
        memory = Gap("the new code's buffers were too large, or could not be allocated", "try smaller sizes")
        return _find_missing_gpu(runtime_warnings) or memory
    name, *subjects = path.split("\t")
    cause = FallbackCause[name]
    return Gap(cause.message.format(*subjects), cause.advice)


def _take_log(programs: ProgramPair) -> dict[str, dict[str, None]]:
    """Read and clear the MPI runtime's log: the distinct outcomes of each nest, by its file and line."""
    log = programs.scratch / SPREADING_LOG
    outcomes: dict[str, dict[str, None]] = defaultdict(dict)
    for place, outcome in _LOGGED.findall(decode(log.read_bytes()) if log.exists() else ""):
        outcomes[place][_SPREAD if (outcome, programs.ranks) == (_ONE_RANK, 1) else outcome] = None
    log.unlink(missing_ok=True)
    return outcomes


def explain_default_spreading(spread: Sequence[Span], programs: ProgramPair) -> Iterator[str]:
    """A note for each nest that `--always-transform` had `spread`, and the default translation's runs did not."""
    outcomes = _take_log(programs)
    for span in spread:
        if _SPREAD not in (logged := outcomes[name_of(span)]):
            why = next(iter(logged), "there is too little work at these sizes, or for the input that ranks compare")
            yield f"line {span.line}: the default translation would not spread these loops: {why}"


def check_spreading(compilation: Compilation, programs: ProgramPair, warn: Warn) -> list[Span]:
    """The nests that the runs spread. Raises `PolygenError` if there is none, and warns of each that ran alone."""
    outcomes = _take_log(programs)
    spread: list[Span] = []
    causes: list[tuple[Span, str, bool]] = []  # with whether it was found at run time
    for nest in compilation.nests:
        span, facts = compilation.unit.tokens.span(nest.candidate.positions.start), nest.result.facts
        logged = outcomes[name_of(span)]
        if not facts["spread"]:
            causes.append((span, facts["remarks"][0].partition(": ")[2], False))
        elif _SPREAD not in logged:
            causes.append((span, next(iter(logged), "they never ran, or were empty"), bool(logged)))
        else:
            spread.append(span)
    if not spread:
        if any(why == _ONE_RANK for _, why, _ in causes):
            check_launcher(programs.scratch, programs.ranks)
        span, why, _ = max(causes, key=lambda cause: cause[2])
        raise PolygenError(f"no nest was spread over the ranks; for these loops, {why}", span, "nothing-verified")
    for span, why, _ in (cause for cause in causes if cause[2]):
        warn([Diagnostic("warning", f"these loops were never spread: {why}", span, "not-verified")])
    return spread
