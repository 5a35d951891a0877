"""What a successful comparison covered, and what it did not."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from polygen.common.diagnostics import Diagnostic, Span
from polygen.verify.judge import spelled
from polygen.verify.outcome import Tally


@dataclass(frozen=True)
class Coverage:
    """Of one nest that the translation replaced."""

    span: Span
    tally: Tally
    variables: list[str]
    size_names: list[str]

    def __str__(self) -> str:
        tally = self.tally
        text = f"line {self.span.line}: {_count(tally.values, 'value')}"
        text += f" of {', '.join(self.variables)}" if self.variables else ""
        text += f" in {_count(tally.runs, 'run')}"
        text += f" ({tally.new_runs:,} of the new code)" if tally.new_runs < tally.runs else ""
        sizes = spelled(zip(self.size_names, tally.sizes, strict=False))
        return text + (f", {'the largest ' if tally.runs > 1 else ''}with {sizes}" if sizes else "")


@dataclass
class Driven:
    """Of one function that a generated driver called."""

    name: str
    calls: list[Mapping[str, int]] = field(default_factory=list)
    left_out: int = 0  # calls on which the original failed

    def __str__(self) -> str:
        values = {name: [call[name] for call in self.calls] for name in self.calls[0]}
        ranges = ", ".join(f"{name} = {min(own)}..{max(own)}" for name, own in values.items())
        text = f"{self.name}: {_count(len(self.calls), 'generated call')}{f' with {ranges}' if ranges else ''}"
        return text + (f"; the original fails on {self.left_out} more" if self.left_out else "")


@dataclass(frozen=True)
class Verdict:
    """The two versions matched. With `warnings`, some of the file was not put to the test."""

    path: str
    target: str
    tolerances: Mapping[str, float]  # by type; empty if the comparison was exact
    nests: list[Coverage]
    driven: list[Driven]
    output_bytes: int | None  # None if the output was not compared
    totals: Mapping[str, float]  # the simulator's
    warnings: list[Diagnostic]
    notes: list[str] = field(default_factory=list)  # what else was compared
    defaults: list[str] = field(default_factory=list)  # where the default translation would not run the new code

    def __str__(self) -> str:
        limits = ", ".join(f"{limit:g} for {name}" for name, limit in self.tolerances.items() if name != "long double")
        how = f"within a tolerance of {limits}" if limits else "bit for bit"
        target = f"{self.target} (simulated)" if self.totals else self.target
        caveat = f", but see the {_count(len(self.warnings), 'warning')}" if self.warnings else ""
        lines = [*map(str, self.driven), *(str(nest) for nest in self.nests if nest.tally.runs), *self.notes]
        if self.driven:
            lines.append("after each call: its arrays from end to end, and its result")
        elif self.output_bytes is not None:
            lines.append(f"{_count(self.output_bytes, 'byte')} of output, and the exit status")
        lines += [f"simulated: {', '.join(self._totals())}"] if self.totals else []
        head = f"{self.path}: the translation for {target} matches the original {how}{caveat}."
        return "\n  ".join([head, *lines, *self.defaults])

    def _totals(self) -> list[str]:
        totals = self.totals
        parts = [_count(int(totals["launches"]), "launch", "launches")]
        moved = {"dma_bytes": "of DMA", "rma_bytes": "of RMA", "bytes_to_device": "sent", "bytes_to_host": "fetched"}
        parts += [f"{totals[key]:,} bytes {what}" for key, what in moved.items() if key in totals]
        return parts + (
            [f"{1000 * totals['modelled_seconds']:.3f} ms modelled"] if "modelled_seconds" in totals else []
        )


def _count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
