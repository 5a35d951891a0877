"""From a C file to its translation: extract, model, schedule, generate.

With the logger "polygen" at the DEBUG level, the result of every step is logged.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from polygen.codegen.nest import spliced
from polygen.common.context import OverBudget, exclusive
from polygen.common.diagnostics import Diagnostic, PolygenError
from polygen.common.isolation import within
from polygen.files import read_bytes, write_all
from polygen.options import Options
from polygen.report import REPORT_VERSION, describe_nest, describe_region
from polygen.schedule.bands import Band, as_written, could_be_deeper, rescheduled
from polygen.schedule.config import Config
from polygen.schedule.problem import Problem
from polygen.schedule.validate import validate
from polygen.scop.analysis.prepare import analyse
from polygen.scop.c.regions import Region, function_bodies, marked_regions
from polygen.scop.c.source import Edit, Source, decode, encode
from polygen.scop.c.unit import Unit
from polygen.scop.extract import Nests, extract
from polygen.scop.model.scop import Scop
from polygen.targets import TARGETS, Target, companion_path

_log = logging.getLogger(__name__)

# Processor time for one nest; as much again may go into an attempt with isl's scheduler.
NEST_SECONDS = 8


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


class _Nest(NamedTuple):
    lines: list[str] | None  # None if it stays as written
    kernels: Sequence[Any]  # the target's own
    facts: dict[str, Any]


def translate(path: str | PathLike[str], options: Options | None = None) -> Translation:
    """Translate a C file. Raises `PolygenError` for bad input; prints and writes nothing."""
    options = options or Options()
    if options.target not in TARGETS:
        raise PolygenError(f"there is no target {options.target!r}", help=f"the targets are {', '.join(TARGETS)}")
    config = Config.from_mapping(options.config)
    source = Source(str(path), decode(read_bytes(Path(path))))
    target = TARGETS[options.target](source, options)
    edits, kernels, entries, diagnostics = [], [], [], []

    def optimize(scop: Scop) -> _Nest:
        return within(NEST_SECONDS, lambda: _optimize(scop, target, options, config))

    with exclusive():
        unit = Unit(source, [Path(folder) for folder in options.include_dirs], [*target.defines, *options.defines])
        regions = [*marked_regions(unit), *(function_bodies(unit) if options.autodetect else ())]
        for region in sorted(regions, key=lambda region: region.span.line):
            nests = extract(unit, region, optimize)
            edits += [spliced(source, offsets, nest.lines) for offsets, nest in nests.accepted if nest.lines]
            kernels += [kernel for _, nest in nests.accepted for kernel in nest.kernels]
            messages = _refusals(region, nests, options)
            entries += _entries(region, nests, messages)
            diagnostics += [
                *messages,
                *(Diagnostic("remark", r) for _, n in nests.accepted for r in n.facts["remarks"]),
            ]
    if not entries:
        advice = (
            "" if options.autodetect else "put '#pragma scop' and '#pragma endscop' around loops, or use --autodetect"
        )
        diagnostics.append(Diagnostic("warning", f"{source.path} has no region to optimize", None, "no-region", advice))
    text = source.edited([*edits, Edit(len(source.text), len(source.text), target.ending(kernels))])
    companions = {suffix: encode(companion) for suffix, companion in target.companions(kernels).items()}
    report = {"version": REPORT_VERSION, "target": options.target, "regions": entries}
    return Translation(encode(text), companions, report, diagnostics)


def _optimize(scop: Scop, target: Target, options: Options, config: Config) -> _Nest:
    _log.debug("model of %s:\n%s", scop.span, scop)
    scop, dependences = analyse(scop, fast_math=options.fast_math)
    _log.debug("without false dependences:\n%s\ndependences: %s", scop, dependences.all)
    problem = Problem(scop, dependences, config, options.fast_math, options.always_transform)
    bands = as_written(scop.statements, dependences.all)
    if target.skews and any(map(could_be_deeper, bands)):

        def with_deeper_bands() -> _Nest:
            return _schedule_and_generate(
                problem, [rescheduled(b, dependences.all, scop.context) for b in bands], target
            )

        with suppress(OverBudget):
            return within(NEST_SECONDS, with_deeper_bands)
    return _schedule_and_generate(problem, bands, target)


def _schedule_and_generate(problem: Problem, bands: list[Band], target: Target) -> _Nest:
    plan = target.plan(problem, bands)
    facts = describe_nest(problem, plan)
    if plan.schedule is None:
        return _Nest(None, (), facts)
    _log.debug("schedule:\n%s", plan.schedule)
    validate(plan.schedule, problem.scop, problem.dependences)
    return _Nest(*target.generate(problem, plan), facts)


def _refusals(region: Region, nests: Nests[_Nest], options: Options) -> list[Diagnostic]:
    found = [refusal.diagnostic for refusal in nests.refusals]
    if not region.is_marked:
        return [replace(diagnostic, severity="remark") for diagnostic in found]
    if not nests.accepted:
        found = found or [Diagnostic("error", "the region has no loop", region.span, "empty", "put loops in it")]
        if options.strict:
            raise PolygenError(found[0].message, found[0].span, found[0].code, found[0].help)
    return [replace(diagnostic, severity="warning") for diagnostic in found]


def _entries(region: Region, nests: Nests[_Nest], refusals: list[Diagnostic]) -> list[dict[str, Any]]:
    facts = [nest.facts for _, nest in nests.accepted]
    if region.is_marked:
        return [describe_region(region.span.line, facts, refusals)]
    return [describe_region(nest["line"], [nest], []) for nest in facts]
