"""Decide whether a run of the original and one of the translation agree, and locate the difference if not."""

from itertools import zip_longest
from os.path import commonprefix

from polygen.common.diagnostics import Code, PolygenError, Span, printable
from polygen.common.records import ValueRecord
from polygen.scop.c.source import decode
from polygen.verify.harness import Harness
from polygen.verify.probes import INDEX
from polygen.verify.programs import Invocation
from polygen.verify.results import RunResult, RuntimeState

_QUOTED_COLUMNS = 100


class RunComparator(ValueRecord):
    """Compares two runs, and words a difference in terms of the user's nests, variables and sizes."""

    harness: Harness
    invocation: Invocation

    def check(self, original: RunResult, translation: RunResult, *, compares_output: bool) -> None:
        """Raises `PolygenError` unless the two did the same."""
        state, finding = translation.state, translation.finding
        if finding[:1] == ["differs"]:
            raise self._explain_difference(state, finding[1:])
        if original.has_crashed:
            message = f"the original {original.ending}"
            advice = "check that it runs by itself, in an empty folder and with the arguments given to --args"
            raise self._make_error(original.state, message, "original-fails", advice, original.stderr_tail)
        if translation.status is None or (original.status is None and not translation.has_crashed):
            advice = "use smaller sizes, or raise --timeout"
            raise self._make_error(state, "the programs ran out of time", "timeout", advice)
        if finding:
            message = f"the two versions stop running the same loops in the same order; the original {original.ending}"
            advice = "the program must do the same on every run, and call the loops from one thread"
            raise self._make_error(state, message, "mismatch", advice, original.stderr_tail)
        if translation.status != original.status:
            message = f"the translation {translation.ending}"
            message += f", but the original {original.ending}" if state.current is None and original.status else ""
            raise self._make_error(state, message, "mismatch", "", translation.stderr_tail)
        if compares_output:
            self._check_output(state, original, translation)

    def _check_output(self, state: RuntimeState, original: RunResult, translation: RunResult) -> None:
        with original.output.open("rb") as first, translation.output.open("rb") as second:
            for number, lines in enumerate(zip_longest(first, second, fillvalue=b""), 1):
                if lines[0] != lines[1]:
                    start = max(0, len(commonprefix(lines)) - _QUOTED_COLUMNS // 2)  # noqa: RUF071
                    quoted = _quote_both(*(decode(line[start:][:_QUOTED_COLUMNS]).rstrip("\n") for line in lines))
                    advice = "if the program prints something new on every run, add --ignore-output"
                    raise self._make_error(state, f"line {number} of the output differs", "mismatch", advice, quoted)

    def _explain_difference(self, state: RuntimeState, words: list[str]) -> PolygenError:
        number, part, indices = int(words[0]), int(words[1]), [int(word) for word in words[4:]]
        if state.current is not None:
            series = self.harness.nests[state.current].probe.series[number]
            name, scalar = series.pattern, series.type
            for index in indices:
                name = name.replace(INDEX, str(index), 1)
        else:
            assert self.invocation.driven is not None
            variable = self.invocation.driven.variables[number]
            name, scalar = variable.describe(indices), variable.element
        is_inexact = self.harness.tolerances and not scalar.is_integer
        name = f"the {('real', 'imaginary')[part]} part of {name}" if scalar.kind == "complex" else name
        advice = "if terms cancel in this sum, raise --tolerance" if is_inexact else ""
        return self._make_error(state, f"{name} differs", "mismatch", advice, _quote_both(*words[2:4]))

    def _make_error(
        self, state: RuntimeState, message: str, code: Code, advice: str, details: str = ""
    ) -> PolygenError:
        _, driven, _, call = self.invocation
        span = driven.span if driven else None
        if state.current is not None:
            nest = self.harness.nests[state.current]
            span, sizes = nest.scop.span, nest.probe.format_sizes(state.sizes)
            message += f" in run {state.nests[state.current].runs + 1} of these loops"
            message += f", with {sizes}" if sizes and not call else ""
        message += f", in the call {call}" if call else ""
        return _Failure(message, span, code, advice, details)


class _Failure(PolygenError):
    """An error with `details`, such as both values or a program's standard error, after the quoted source line."""

    def __init__(self, message: str, span: Span | None, code: Code, advice: str, details: str) -> None:
        super().__init__(message, span, code, advice)
        self._details = details

    def __str__(self) -> str:
        head, label, advice = str(self.diagnostic).partition("\nhelp: ")
        return head + printable(self._details) + label + advice


def _quote_both(original: str, translation: str) -> str:
    return f"\n  original:    {original}\n  translation: {translation}"
