"""What a program leaves behind when it has run."""

import signal
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, NamedTuple

from polygen.scop.c.source import decode
from polygen.verify.probes import MAX_SIZES

_QUOTED_LINES = 8
_QUOTED_BYTES = 4000
_SUMS: Final = 6  # the fields of a tally that add up
# Paths that a run of a nest takes, besides the name of a failed test's `Cause`:
NEW, UNTESTED = "new", "untested"  # its new code; its original loops although no test failed


class Tally(NamedTuple):
    """`struct tally` of the runtime."""

    runs: int = 0
    new_runs: int = 0  # those that had values, and did not fall back on the original loops
    values: int = 0
    not_finite: int = 0
    new_numbers: int = 0  # finite values that the new code computed
    nanoseconds: int = 0
    most_values: int = -1
    sizes: tuple[int, ...] = ()  # of the run with the most values

    def plus(self, other: "Tally") -> "Tally":
        larger = max(self, other, key=lambda tally: tally.most_values)
        return Tally._make([*(a + b for a, b in zip(self[:_SUMS], other[:_SUMS], strict=True)), *larger[_SUMS:]])


class State(NamedTuple):
    """`state` of the runtime."""

    current: int | None  # the nest that was running at the end
    sizes: list[int]
    nests: list[Tally]


_HEAD = 1 + MAX_SIZES
_ROW = _SUMS + 1 + MAX_SIZES


@dataclass
class Paths:
    """The ways that the nests of a translation went, over some runs."""

    by_nest: dict[int, list[str]] = field(default_factory=dict)
    complaints: str = ""

    @classmethod
    def after(cls, outcome: "Outcome") -> "Paths":
        paths = cls()
        paths.add(outcome)
        return paths

    def add(self, outcome: "Outcome") -> None:
        for number, path in outcome.paths:
            taken = self.by_nest.setdefault(number, [])
            taken += [] if path in taken else [path]
        self.complaints = self.complaints or outcome.complaints

    def of(self, nest: int) -> list[str]:
        return self.by_nest.get(nest, [])


def empty_state(nests: int) -> bytes:
    return array("q", [0] * (_HEAD + _ROW * nests)).tobytes()


@dataclass(frozen=True)
class Outcome:
    folder: Path
    status: int | None  # negative for a signal, and None if the time ran out

    @property
    def output(self) -> Path:
        return self.folder / "stdout"

    @property
    def state(self) -> State:
        words = array("q", (self.folder / "state").read_bytes())
        rows = [words[start : start + _ROW] for start in range(_HEAD, len(words), _ROW)]
        tallies = [Tally._make([*row[:-MAX_SIZES], tuple(row[-MAX_SIZES:])]) for row in rows]
        return State(words[0] - 1 if words[0] else None, list(words[1:_HEAD]), tallies)

    @property
    def finding(self) -> list[str]:
        path = self.folder / "finding"
        return path.read_text().split() if path.exists() else []

    @property
    def paths(self) -> list[tuple[int, str]]:
        """Each way that some run of a nest went, after the nest's number."""
        log = self.folder / "state.paths"
        lines = decode(log.read_bytes()).split("\n")[:-1] if log.exists() else []
        return [(int(number), path) for number, _, path in (line.partition(" ") for line in lines)]

    @property
    def complaints(self) -> str:
        """The lines of its standard error that generated code wrote."""
        with (self.folder / "stderr").open("rb") as file:
            return "".join(decode(line) for line in file if b"polygen: " in line)

    @property
    def has_crashed(self) -> bool:
        """The original gets SIGPIPE when the translation stops listening."""
        return self.status is not None and self.status < 0 and self.status != -signal.SIGPIPE

    @property
    def ending(self) -> str:
        """Completes a sentence that starts with the program."""
        if self.status is None:
            return "ran out of time"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    @property
    def last_words(self) -> str:
        """The end of its standard error, as lines to append to a message."""
        path = self.folder / "stderr"
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _QUOTED_BYTES))
            return "".join(f"\n  {line}" for line in decode(file.read()).splitlines()[-_QUOTED_LINES:])
