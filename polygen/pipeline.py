"""From a C file to its translation: extract, model, schedule, generate.

With the logger "polygen" at the DEBUG level, the result of every step is logged.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from polygen.codegen.nest import Replacement, spliced
from polygen.common.context import OverBudget, exclusive
from polygen.common.diagnostics import Diagnostic, PolygenError, Unsupported
from polygen.common.isolation import within
from polygen.files import read_bytes, write_all
from polygen.options import Options
from polygen.report import REPORT_VERSION, describe_nest, describe_region
from polygen.schedule.bands import Band, as_written, could_be_deeper, rescheduled
from polygen.schedule.config import Config
from polygen.schedule.problem import Problem
from polygen.schedule.transform.recompute import bypassing
from polygen.schedule.validate import validate
from polygen.scop.analysis.prepare import analyse
from polygen.scop.c.regions import Region, function_bodies, marked_regions
from polygen.scop.c.source import Edit, Source, decode, encode
from polygen.scop.c.unit import Unit
from polygen.scop.extract import Candidate, Nests, extract
from polygen.targets import TARGETS, Target, companion_path

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Translation:
    source: bytes  # the input, with its nests replaced
    companions: dict[str, bytes]  # other files, by what replaces the `.c` of the output's name
    report: dict[str, Any]
    diagnostics: list[Diagnostic]

    def files_at(self, output: str | PathLike[str]) -> dict[Path, bytes]:
        """Every file, by the path that it has if the source is at `output`."""
        others = {companion_path(Path(output), suffix): data for suffix, data in self.companions.items()}
        return {Path(output): self.source, **others}

    def write(self, output: str | PathLike[str]) -> None:
        """Write all the files or none."""
        write_all(self.files_at(output))


@dataclass(frozen=True)
class Nest:
    """A modelled nest and what became of it."""

    candidate: Candidate
    replacement: Replacement | None  # None if it stays as written
    kernels: Sequence[Any]  # the target's own
    facts: dict[str, Any]


@dataclass(frozen=True)
class Compilation:
    """A translation before it is joined into bytes, for tools that need to know where each nest went."""

    unit: Unit
    nests: list[Nest]
    ending: str
    companions: dict[str, str]
    report: dict[str, Any]
    diagnostics: list[Diagnostic]

    def joined(self) -> Translation:
        source = self.unit.source
        edits = [nest.replacement.edit for nest in self.nests if nest.replacement]
        text = source.edited([*edits, Edit(len(source.text), len(source.text), self.ending)])
        companions = {suffix: encode(companion) for suffix, companion in self.companions.items()}
        return Translation(encode(text), companions, self.report, self.diagnostics)


class _Generated(NamedTuple):
    lines: list[str] | None
    kernels: Sequence[Any]
    facts: dict[str, Any]


def translate(path: str | PathLike[str], options: Options | None = None) -> Translation:
    """Translate a C file. Raises `PolygenError` for bad input; prints and writes nothing."""
    return compile_file(path, options or Options()).joined()


def compile_file(path: str | PathLike[str], options: Options) -> Compilation:
    if options.target not in TARGETS:
        raise PolygenError(f"there is no target {options.target!r}", help=f"the targets are {', '.join(TARGETS)}")
    config = Config.from_mapping(options.config)
    source = Source(str(path), decode(read_bytes(Path(path))))
    target = TARGETS[options.target](source, options)

    nests, entries, diagnostics = [], [], []
    with exclusive():
        unit = Unit(source, [Path(folder) for folder in options.include_dirs], [*target.defines, *options.defines])
        regions = [*marked_regions(unit), *(function_bodies(unit) if options.autodetect else ())]
        for region in sorted(regions, key=lambda region: region.span.line):
            found = extract(unit, region, lambda candidate: _optimize(candidate, target, options, config))
            refusals = _refusals(region, found, options)
            for candidate, (lines, kernels, facts) in found.accepted:
                nests.append(
                    Nest(candidate, spliced(source, candidate.offsets, lines) if lines else None, kernels, facts)
                )
            entries += _entries(region, found, refusals)
            diagnostics += refusals
            diagnostics += [Diagnostic("remark", text) for _, nest in found.accepted for text in nest.facts["remarks"]]
    if not entries:
        advice = "" if options.autodetect else "put '#pragma scop' and '#pragma endscop' around loops, or --autodetect"
        diagnostics.append(Diagnostic("warning", f"{source.path} has no region to optimize", None, "no-region", advice))
    kernels = [kernel for nest in nests for kernel in nest.kernels]
    report = {"version": REPORT_VERSION, "target": options.target, "regions": entries}
    return Compilation(unit, nests, target.ending(kernels), target.companions(kernels), report, diagnostics)


def _optimize(candidate: Candidate, target: Target, options: Options, config: Config) -> _Generated:
    scop = candidate.model()
    if not scop.statements:
        raise Unsupported("these loops compute nothing", scop.span, "empty", "leave them outside the region")
    _log.debug("model of %s:\n%s", scop.span, scop)
    scop, dependences = analyse(scop, fast_math=options.fast_math)
    _log.debug("without false dependences:\n%s\ndependences: %s", scop, dependences.all)
    problem = Problem(scop, dependences, config, options.fast_math, options.always_transform, options.micro_kernel)
    bands = as_written(scop.statements, dependences.all)
    if target.can_hurry or any(map(could_be_deeper, bands)):
        deepen = partial(rescheduled, dependences=dependences.all, context=scop.context)
        with suppress(OverBudget):  # this attempt has an allowance of its own
            return within(candidate.seconds, lambda: _schedule_and_generate(problem, bands, deepen, target))
    return _schedule_and_generate(replace(problem, is_hurried=True), bands, lambda band: band, target)


def _schedule_and_generate(
    problem: Problem, bands: list[Band], deepen: Callable[[Band], Band], target: Target
) -> _Generated:
    plan = target.plan(problem, bands, deepen)
    facts = describe_nest(problem, plan)
    if plan.schedule is None:
        return _Generated(None, (), facts)
    _log.debug("schedule:\n%s", plan.schedule)
    validate(plan.schedule, problem.scop, plan.dependences or bypassing(problem.dependences, plan.recomputed))
    return _Generated(*target.generate(problem, plan), facts)


def _refusals(region: Region, nests: Nests[_Generated], options: Options) -> list[Diagnostic]:
    found = [refusal.diagnostic for refusal in nests.refusals]
    if not region.is_marked:
        return [replace(diagnostic, severity="remark") for diagnostic in found]
    if not nests.accepted:
        found = found or [Diagnostic("error", "the region has no loop", region.span, "empty", "put loops in it")]
        if options.strict:
            raise PolygenError(found[0].message, found[0].span, found[0].code, found[0].help)
    return [replace(diagnostic, severity="warning") for diagnostic in found]


def _entries(region: Region, nests: Nests[_Generated], refusals: list[Diagnostic]) -> list[dict[str, Any]]:
    facts = [nest.facts for _, nest in nests.accepted]
    if region.is_marked:
        return [describe_region(region.span.line, facts, refusals)]
    return [describe_region(nest["line"], [nest], []) for nest in facts]
