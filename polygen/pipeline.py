"""From a C file to its translation: find the nests, optimize each (`stages.py`), and join the results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import starmap
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from polygen.blocks import for_regions, translated_blocks
from polygen.codegen.mpi.handles import rewritten
from polygen.codegen.mpi.runtime import runtime_for
from polygen.codegen.nest import Replacement, spliced
from polygen.common.context import exclusive
from polygen.common.diagnostics import Diagnostic
from polygen.files import read_source, write_all
from polygen.languages import lowered
from polygen.options import Options
from polygen.remarks import loops_in, refusals_in, unmet_sizes
from polygen.report import REPORT_VERSION, describe_region
from polygen.schedule.config import Configs
from polygen.scop.analysis.assumptions import Assumptions
from polygen.scop.c.handles import uses_of
from polygen.scop.c.preprocess import mpi_include_dirs
from polygen.scop.c.regions import Region, function_bodies, marked_regions
from polygen.scop.c.source import Edit, Source, encode
from polygen.scop.c.unit import Unit
from polygen.scop.extract import Candidate, Nests, extract
from polygen.scop.lowered import extras_of
from polygen.spreading import check_ranks, translated
from polygen.stages import Generated, analysed
from polygen.targets import Target, files_at, target_for


@dataclass(frozen=True)
class Translation:
    source: bytes  # the input, with its nests replaced
    companions: dict[str, bytes]  # other files, by what replaces the `.c` of the output's name
    report: dict[str, Any]
    diagnostics: list[Diagnostic]

    def files_at(self, output: str | PathLike[str]) -> dict[Path, bytes]:
        """Every file, by the path that it has if the source is at `output`."""
        return files_at(Path(output), self.source, self.companions)

    def write(self, output: str | PathLike[str]) -> None:
        """Write all the files or none."""
        write_all(self.files_at(output))


@dataclass(frozen=True)
class Nest:
    """A modelled nest and what became of it."""

    candidate: Candidate
    replacement: Replacement | None  # None if it stays as written
    result: Generated
    region: int  # as a config counts them


class Searched(NamedTuple):
    region: Region
    nests: Nests[Generated]


@dataclass(frozen=True)
class Compilation:
    """A translation before it is joined into bytes, for tools that need to know where each nest went."""

    unit: Unit
    target: Target
    regions: list[Searched]
    nests: list[Nest]
    edits: list[Edit]  # all but those of the nests
    companions: dict[str, str]
    report: dict[str, Any]
    diagnostics: list[Diagnostic]

    def joined(self) -> Translation:
        source = self.unit.source
        text = source.edited([*(nest.replacement.edit for nest in self.nests if nest.replacement), *self.edits])
        companions = {suffix: encode(companion) for suffix, companion in self.companions.items()}
        return Translation(encode(text), companions, self.report, self.diagnostics)


def translate(path: str | PathLike[str], options: Options | None = None) -> Translation:
    """Translate C, a stencil or an ionic model. Raises `PolygenError` for bad input; prints and writes nothing."""
    return compile_source(read_source(path), options or Options()).joined()


def compile_source(source: Source, options: Options) -> Compilation:
    source, options = lowered(source, options)
    check_ranks(options)
    target, configs = target_for(source, options), Configs(options.config)
    searched: list[Searched] = []
    with exclusive():
        assumptions = Assumptions(options.assume)
        include_dirs = [*map(Path, options.include_dirs), *(mpi_include_dirs() if options.mpi else ())]
        unit = Unit(source, include_dirs, [*target.defines, *options.defines], has_ranks=options.mpi)
        own_options = for_regions(unit, options)

        def optimize(candidate: Candidate) -> Generated:
            return translated(analysed(candidate, options, assumptions), target, own_options, config)

        regions = [*marked_regions(unit), *(function_bodies(unit) if options.autodetect else ())]
        for region in sorted(regions, key=lambda region: region.span.lowered_line or region.span.line):
            target.check(config := configs.of_region(len(searched)))
            nests = extract(unit, region, optimize)
            searched += [Searched(region, nests)] if region.is_marked or nests.accepted or nests.refusals else []
        compilation = _assembled(unit, target, searched, options, configs)
    configs.check(loops_by_region(compilation))
    return compilation


def recompiled(earlier: Compilation, options: Options, generate: Callable[[int, Nest], Generated]) -> Compilation:
    """The same nests, each generated anew from its number and its earlier self."""
    results = starmap(generate, enumerate(earlier.nests))
    searched = [
        Searched(region, replace(nests, accepted=[(candidate, next(results)) for candidate, _ in nests.accepted]))
        for region, nests in earlier.regions
    ]
    return _assembled(earlier.unit, earlier.target, searched, options, Configs(options.config))


def loops_by_region(compilation: Compilation) -> list[list[str]]:
    return [loops_in(nests) for _, nests in compilation.regions]


def _assembled(unit: Unit, target: Target, searched: list[Searched], options: Options, configs: Configs) -> Compilation:
    extras = extras_of(unit.source)
    nests, entries, diagnostics = [], [], list(extras.diagnostics)
    for number, (region, found) in enumerate(searched):
        refusals = refusals_in(region, found, options)
        for candidate, result in found.accepted:
            replacement = spliced(unit.source, candidate.offsets, result.lines) if result.lines else None
            nests.append(Nest(candidate, replacement, result, number))
        entries += _entries(region, found, refusals)
        remarks = [text for _, result in found.accepted for text in result.facts["remarks"]]
        remarks += unmet_sizes(region, found, configs.of_region(number))
        diagnostics += [*refusals, *(Diagnostic("remark", text) for text in remarks)]
    modelled = [nest.candidate.offsets for nest in nests]
    blocks = translated_blocks(unit, options, configs, modelled)
    diagnostics += blocks.diagnostics
    if not entries and not blocks.entries:
        advice = "" if options.autodetect else "put '#pragma scop' and '#pragma endscop' around loops, or --autodetect"
        message = f"{unit.source.path} has no region to optimize"
        diagnostics.append(Diagnostic("warning", message, None, "no-region", advice))
    diagnostics += Assumptions(options.assume).unused([name for nest in nests for name in nest.result.sizes])
    kernels = [kernel for nest in nests for kernel in nest.result.kernels]
    report = {"version": REPORT_VERSION, "target": options.target, "regions": entries}
    report |= {"blocks": blocks.entries} if blocks.entries else {}
    edits = list(rewritten(uses_of(unit, options.distribute, modelled))) if options.distribute else []
    edits += blocks.edits
    new_code = [*(line for nest in nests for line in nest.result.lines or ()), *(edit.text for edit in edits)]
    runtime = runtime_for(new_code, unit, options.grid)
    start, end = unit.source.start_of(1), len(unit.source.text)
    edits += [Edit(start, start, runtime.opening), Edit(end, end, runtime.ending)]
    companions = target.companions(kernels) | dict(extras.companions)
    return Compilation(unit, target, searched, nests, edits, companions, report, diagnostics)


def _entries(region: Region, nests: Nests[Generated], refusals: list[Diagnostic]) -> list[dict[str, Any]]:
    facts = [result.facts for _, result in nests.accepted]
    if region.is_marked:
        return [describe_region(region.span.line, facts, refusals)]
    return [describe_region(nest["line"], [nest], []) for nest in facts]
