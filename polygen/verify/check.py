"""Translate a file, probe both versions, run them, and say what that showed."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from polygen.blocks import refuse_blocks
from polygen.common.context import exclusive
from polygen.common.diagnostics import Diagnostic, PolygenError
from polygen.files import read_source
from polygen.languages import lowered
from polygen.options import Options
from polygen.pipeline import compile_source
from polygen.scop.c.source import Source, decode
from polygen.scop.lowered import extras_of
from polygen.verify.calls import Call, Planner, fitted
from polygen.verify.instrument import Versions, instrumented, runtime, tolerances_for
from polygen.verify.judge import Judge, spelled
from polygen.verify.kernels import WRITE_A_MAIN, Kernel, driver, has_main, kernels_for
from polygen.verify.nests import Nest, replaced_nests
from polygen.verify.outcome import Outcome, Tally
from polygen.verify.own_data import verify_own_data
from polygen.verify.probes import Probe, probe
from polygen.verify.programs import Programs
from polygen.verify.ranks import check_spreading, ranks_for
from polygen.verify.verdict import Coverage, Driven, Verdict


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to build and run. docs/verify.md describes the flags that these come from."""

    arguments: Sequence[str] = ()  # the program's
    compiler_arguments: Sequence[str] = ()
    timeout: float = 300.0  # seconds, for each run
    tolerance: float | None = None
    ignore_output: bool = False
    ranks: int | None = None  # with MPI; 4 by default


def verify(
    path: str | PathLike[str],
    options: Options | None = None,
    settings: Settings | None = None,
    on_diagnostic: Callable[[Diagnostic], None] = lambda _: None,
) -> Verdict:
    """Raises `PolygenError` if the versions differ, or if no new code was put to the test.

    `on_diagnostic` gets the translation's own messages, and the warnings, as they come up.
    """
    options, settings = replace(options or Options(), always_transform=True), settings or Settings()
    source, options = lowered(read_source(path), options, is_trial=True)
    ranks = ranks_for(options, settings.ranks, 4)
    compilation = compile_source(source, options)
    translation, unit = compilation.joined(), compilation.unit
    for diagnostic in translation.diagnostics:
        on_diagnostic(diagnostic)
    if extras_of(source).ranks:
        return verify_own_data(compilation, options, settings.ranks, settings.compiler_arguments, settings.timeout)
    refuse_blocks(unit)
    warnings = [diagnostic for diagnostic in translation.diagnostics if diagnostic.severity == "warning"]

    def warn(diagnostic: Diagnostic) -> None:
        warnings.append(replace(diagnostic, severity="warning"))
        on_diagnostic(warnings[-1])

    translated = Source(str(path), decode(translation.source))
    with exclusive():
        nests = replaced_nests(compilation)
        if not nests:
            raise PolygenError(f"nothing to verify: no loop of {path} was optimized", code="nothing-verified")
        probes = [probe(nest.scop) for nest in nests]
        kernels = [] if has_main(unit, settings.compiler_arguments) else kernels_for(unit, nests, warn)
        planners = [Planner(k, [nest.scop for nest in nests if nest.function is k.function]) for k in kernels]
    if kernels and settings.arguments:
        raise PolygenError(f"{path} has no main to pass arguments to", code="no-driver", help="leave out --args")
    for line in (nest.result.facts["line"] for nest in compilation.nests if not nest.replacement):
        warn(Diagnostic("warning", f"the loops at line {line} are left as written", None, "not-verified"))

    tolerances = tolerances_for(settings.tolerance, is_exact=not options.fast_math)
    ending = driver(kernels) + "\n" if kernels else extras_of(source).main
    versions = Versions(*(f"{text}\n{ending}" for text in instrumented(source, translated, nests, probes)))
    with tempfile.TemporaryDirectory(prefix="polygen-verify-") as scratch:
        programs = Programs(Path(scratch).absolute(), Path(path), len(nests), settings.timeout, ranks=ranks)
        support = runtime(tolerances, has_driver=bool(kernels))
        extra = settings.compiler_arguments
        programs.build(versions, translation.companions, support, options, extra, has_driver=bool(kernels))
        runs = _Runs(programs, Judge(nests, probes, not settings.ignore_output, not tolerances))
        driven = [runs.drive(number, *pair) for number, pair in enumerate(zip(kernels, planners, strict=True))]
        if not kernels:
            original = runs.compare(settings.arguments)
            if original.status:
                warn(Diagnostic("warning", f"both versions {original.ending}{original.last_words}"))
        check_spreading(compilation, Path(scratch), ranks, warn)

    coverage = [_coverage(*parts) for parts in zip(nests, probes, runs.tallies, strict=True)]
    for nest, tally in zip(nests, runs.tallies, strict=True):
        for message, advice in _gaps(tally, has_driver=bool(kernels)):
            warn(Diagnostic("warning", message, nest.scop.span, "not-verified", advice))
    if not any(tally.values > tally.not_finite for tally in runs.tallies):
        raise PolygenError("nothing was verified: no optimized loop computed a number", code="nothing-verified")
    output_bytes = None if settings.ignore_output else runs.output_bytes
    return Verdict(
        str(path),
        options.target + f" with {ranks} ranks" * (ranks > 1),
        tolerances,
        coverage,
        driven,
        output_bytes,
        programs.totals,
        warnings,
    )


class _Runs:
    """Runs that agreed, added up."""

    def __init__(self, programs: Programs, judge: Judge) -> None:
        self._programs, self._judge = programs, judge
        self.tallies = [Tally() for _ in judge.nests]
        self.output_bytes = 0

    def compare(self, arguments: Sequence[str], kernel: Kernel | None = None, call: str = "") -> Outcome:
        original, translation = self._programs.compare(arguments)
        replace(self._judge, kernel=kernel, call=call).check(original, translation)
        self.tallies = [known.plus(new) for known, new in zip(self.tallies, translation.state.nests, strict=True)]
        self.output_bytes += original.output.stat().st_size
        return original

    def drive(self, number: int, kernel: Kernel, planner: Planner) -> Driven:
        """Calls on which the original itself fails are made smaller, or left out."""
        driven, failure = Driven(kernel.name), ""
        known: Call | None = None  # the first call that works and has something to do

        def words(call: Call) -> list[str]:
            return [str(number), *planner.words(call, seed=len(driven.calls) + 1)]

        def works(call: Call) -> bool:
            nonlocal failure
            outcome = self._programs.measure(words(call))
            failure = f"with {spelled(planner.values(call).items()) or 'made-up data'} it {outcome.ending}"
            failure += outcome.last_words
            return outcome.status == 0

        for call in planner.calls():
            if not works(call):
                smaller = fitted(call, known, works) if known and all(call.sizes.values()) else None
                if smaller is None or planner.values(smaller) in driven.calls or not works(smaller):
                    driven.left_out += 1
                    continue
                call = smaller
            values = planner.values(call)
            self.compare(words(call), kernel, f"{kernel.name}({spelled(values.items())})")
            driven.calls.append(values)
            known = known or (call if all(call.sizes.values()) else None)
        if known is None:
            declaration = kernel.function.declaration
            message = f"the original '{kernel.name}' fails on made-up data: {failure}"
            raise PolygenError(message, declaration.scope.tokens.span(declaration.position), "no-driver", WRITE_A_MAIN)
        return driven


def _coverage(nest: Nest, probed: Probe, tally: Tally) -> Coverage:
    variables = dict.fromkeys(series.label for series in probed.series)
    return Coverage(nest.scop.span, tally, list(variables), [label for label, _ in probed.sizes])


def _gaps(tally: Tally, *, has_driver: bool) -> Iterator[tuple[str, str]]:
    """Why agreement says little about a nest, and the way out."""
    advice = WRITE_A_MAIN if has_driver else "give the program --args or -D options that make it use them"
    if not tally.runs:
        yield "these loops never ran", advice
    elif not tally.values:
        yield "these loops left nothing to compare: they were empty, unused, or out of the model's range", advice
    elif not tally.new_runs:
        yield "a safety test failed on every run, so only the original loops ran", "try arrays that do not overlap"
    elif 2 * tally.not_finite > tally.values:
        yield f"{tally.not_finite:,} of the {tally.values:,} values are NaN or infinite", WRITE_A_MAIN * has_driver
