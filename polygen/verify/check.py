"""The `verify` pipeline: translate a file, build both versions with probes, run them, and summarize the result."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike

from polygen.common.diagnostics import Diagnostic, PolygenError
from polygen.common.options import Options
from polygen.driver.files import read_source
from polygen.driver.mpi.options import refuse_blocks
from polygen.driver.pipeline import Compilation, compile_source
from polygen.driver.remarks import consolidate, line_span
from polygen.frontends import lower_source
from polygen.scop.c.lowered import extras_of
from polygen.verify import gaps
from polygen.verify.calls import CallFitter, CallPlanner, DriverCall
from polygen.verify.comparator import RunComparator
from polygen.verify.drivers import WRITE_A_MAIN, Warn
from polygen.verify.harness import EXACT, Harness, RunSettings
from polygen.verify.instrument import NestOffsets, locate_nests
from polygen.verify.probes import format_sizes
from polygen.verify.programs import Invocation, ProgramPair
from polygen.verify.ranks import count_ranks
from polygen.verify.results import NEW, NestTally, RunResult, TakenPaths
from polygen.verify.verdict import Verdict, describe_calls, describe_nest, format_count


class VerifySettings(RunSettings, kw_only=True):
    """How `verify` builds and runs the programs. docs/guide/verify.md describes the corresponding flags."""

    timeout: float = 300.0  # seconds, for each run
    ignore_output: bool = False


def verify(
    path: str | PathLike[str],
    options: Options | None = None,
    settings: VerifySettings | None = None,
    on_diagnostic: Callable[[Diagnostic], None] = lambda _: None,
) -> Verdict:
    """Compare a file with its translation. Raises `PolygenError` if they differ, or if no new code was compared.

    `on_diagnostic` gets the translation's own messages, and the warnings, as they come up.
    """
    is_forced = options is not None and options.always_transform
    options, settings = replace(options or Options(), always_transform=True), settings or VerifySettings()
    source, options = lower_source(read_source(path), options, is_trial=True)
    grid = extras_of(source).ranks
    ranks = count_ranks(options, settings.ranks, 4, grid)
    compilation = compile_source(source, options, EXACT, is_traced=True)
    for diagnostic in compilation.diagnostics:
        on_diagnostic(diagnostic)
    warnings = [diagnostic for diagnostic in compilation.diagnostics if diagnostic.severity == "warning"]
    verdict = Verdict(source.path, options.target + f" with {ranks} ranks" * (ranks > 1), warnings)

    def warn(diagnostics: Iterable[Diagnostic]) -> None:
        for diagnostic in consolidate(diagnostics, compilation.unit):
            warnings.append(replace(diagnostic, severity="warning"))
            on_diagnostic(warnings[-1])

    if not grid:
        refuse_blocks(compilation.unit)
    if not (nests := [nest for nest in compilation.nests if nest.replacement]):
        span = compilation.regions[0].region.span if compilation.regions else line_span(source, 1)
        raise PolygenError(f"nothing to verify: no loop of {source.path} was transformed", span, "nothing-verified")
    harness = Harness(nests, options, settings, warn)
    with harness.open_programs(settings.timeout, ranks) as programs:
        runs = (_DistributedRuns if grid else _Runs)(harness, programs, not settings.ignore_output)
        checked = runs.compare_all(compilation, verdict, warn)
        verdict.totals = dict(programs.totals)
        gaps.require_launches(compilation, programs, runs.paths)
        spread = gaps.check_spreading(compilation, programs, warn) if ranks and not grid else []
        if not is_forced:
            verdict.defaults += gaps.check_default_translation(harness, checked, runs.repeat)
            verdict.defaults += gaps.explain_default_spreading(spread, programs)
    return verdict


class _Runs:
    """Runs both versions, checks that they agree, and adds up what the runs covered."""

    def __init__(self, harness: Harness, programs: ProgramPair, compares_output: bool) -> None:
        self._harness, self._programs, self._compares_output = harness, programs, compares_output
        self._tallies = [NestTally() for _ in harness.nests]
        self._largest: dict[int, tuple[int, Invocation]] = {}  # for each nest, the run with the most values of new code
        self.paths = TakenPaths()

    def compare_all(self, compilation: Compilation, verdict: Verdict, warn: Warn) -> list[int]:
        """Build and compare both versions. Returns the numbers of the nests whose new code computed a number."""
        harness, unit = self._harness, compilation.unit
        spans = (unit.tokens.span(nest.candidate.positions.start) for nest in compilation.nests if not nest.replacement)
        warn(Diagnostic("warning", "these loops are left as written", span, "not-verified") for span in spans)
        harness.build(self._programs, compilation.joined(is_probed=True), {})
        self._build_translation(compilation)
        calls = list(map(self._drive, harness.planners))
        ending = ["after each call: its arrays from end to end, and its result"]
        if not calls:
            original = self._count(Invocation(tuple(harness.settings.arguments)))
            output = format_count(original.output.stat().st_size, "byte")
            ending = [f"{output} of output, and the exit status"] * self._compares_output
            if original.status:
                warn([Diagnostic("warning", f"both versions {original.ending}{original.stderr_tail}")])
        checked = [number for number, tally in enumerate(self._tallies) if tally.new_numbers]
        found = gaps.find_gaps(harness, self._tallies, self.paths)
        warn(gap for gap in found if checked or gap.message != found[0].message)
        if not checked:
            raise gaps.make_unverified_error(found)
        nests = [describe_nest(nest, self._tallies[k]) for k, nest in enumerate(harness.nests) if self._tallies[k].runs]
        verdict.tolerances, verdict.coverage = harness.tolerances, [*calls, *nests, *ending]
        return checked

    def repeat(self, compilation: Compilation) -> TakenPaths:
        """Compare another translation, on the largest runs."""
        self._build_translation(compilation)
        paths = TakenPaths()
        for invocation in dict.fromkeys(invocation for _, invocation in self._largest.values()):
            paths.add(self._compare(invocation)[1])
        return paths

    def _build_translation(self, compilation: Compilation) -> None:
        places = locate_nests(compilation)
        for offsets in (nest.candidate.offsets for nest in compilation.nests if not nest.replacement):
            places[offsets] = NestOffsets(places[offsets].translated, places[offsets].translated)  # it is all fallback
        self._harness.build(self._programs, compilation.joined(is_probed=True), places)

    def _compare(self, invocation: Invocation) -> tuple[RunResult, RunResult]:
        runs = self._programs.compare(invocation)
        RunComparator(self._harness, invocation).check(*runs, compares_output=self._compares_output)
        return runs

    def _count(self, invocation: Invocation) -> RunResult:
        """Compare one run of each version, and count what that covered. Returns the original's."""
        original, translation = self._compare(invocation)
        self.paths.add(translation)
        for number, tally in enumerate(translation.state.nests):
            self._tallies[number] = self._tallies[number].merge(tally)
            if tally.new_numbers and (number not in self._largest or tally.values >= self._largest[number][0]):
                self._largest[number] = tally.values, invocation
        return original

    def _drive(self, planner: CallPlanner) -> str:
        """Compare and describe a function's planned calls. Those that the original fails shrink, or are left out."""
        driven, planned = planner.driven, planner.calls()
        made: list[dict[str, int]] = []
        known: list[DriverCall] = []  # those that work and have something to do
        for wanted in planned:
            fitter = CallFitter(self._programs, planner, seed=len(made) + 1)
            call, invocation, outcome = fitter.fit(wanted, known if all(wanted.sizes.values()) else ())
            sizes = format_sizes(values := planner.values(call))
            failure = f"with {sizes or 'made-up data'} it {outcome.ending}{outcome.stderr_tail}"
            if outcome.status == 0 and (call is wanted or values not in made):
                self._count(invocation._replace(call=f"{driven.name}({sizes})"))
                made.append(values)
                known += [call] if all(call.sizes.values()) else []
        if not known:
            message = f"the original '{driven.name}' fails on made-up data: {failure}"
            raise PolygenError(message, driven.span, "no-driver", WRITE_A_MAIN)
        return describe_calls(driven.name, made, len(planned) - len(made))


class _DistributedRuns(_Runs):
    """Runs code in which each rank holds only its block of the data, so that probes cannot compare with the original.

    The front end's `main` does the comparing. It stops at a difference, or prints how many finite values agreed.
    """

    def compare_all(self, compilation: Compilation, verdict: Verdict, warn: Warn) -> list[int]:
        nests, outcome = self._harness.nests, self._run(compilation)
        self.paths.add(outcome)
        if not (values := int(outcome.output.read_text())):
            raise PolygenError("nothing was verified: no value is finite", nests[0].scop.span, "nothing-verified")
        if not (checked := [number for number in range(len(nests)) if NEW in self.paths.by_nest[number]]):
            raise gaps.make_unverified_error(gaps.find_gaps(self._harness, self._tallies, self.paths))
        blocks = f"each rank's block with its halo, about {values:,} values"
        verdict.coverage = [f"{blocks}, against one run on the whole grid"]
        return checked

    def repeat(self, compilation: Compilation) -> TakenPaths:
        return TakenPaths().add(self._run(compilation))

    def _run(self, compilation: Compilation) -> RunResult:
        self._build_translation(compilation)
        outcome = self._programs.run_alone("translation", Invocation(()), None)
        if outcome.status != 0:
            message = f"the translation {outcome.ending}{outcome.stderr_tail}"
            raise PolygenError(message, self._harness.nests[0].scop.span, "mismatch")
        return outcome
