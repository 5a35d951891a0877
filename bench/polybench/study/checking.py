"""Compare a program's results with the reference's, in full precision."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from study.processes import Failure

Arrays = dict[str, NDArray[Any]]

# Far above what reassociation causes in a well-conditioned kernel, and far below one missed update.
TOLERANCES = {"float64": 1e-8, "float32": 1e-3, "int32": 0.0}


@dataclass(frozen=True)
class Comparison:
    error: float  # the largest finite one
    fault: str  # empty if the results agree


def read_results(path: Path) -> Arrays:
    """The records that harness.c writes."""
    arrays: Arrays = {}
    try:
        with path.open("rb") as file:
            while header := file.readline(200):
                kind, count, name = header.decode().strip().split(" ", 2)
                arrays[name] = np.fromfile(file, kind, int(count))
    except (FileNotFoundError, ValueError, TypeError):
        raise Failure("wrong", "the program wrote no readable results") from None
    return arrays


def is_ill_conditioned(baseline: Arrays, expected: Arrays) -> bool:
    """Whether the baseline's own rounding comes so near the limit that another order of the same sums may pass it."""
    return bool(compare(baseline, expected, strictness=10).fault)


def compare(found: Arrays, expected: Arrays, strictness: float = 1) -> Comparison:
    """An error is relative to the expected value, or to its array's mean magnitude if that is larger.

    The mean excuses cancellation without letting one huge element excuse everything, as the maximum would.
    """
    shapes = [{name: (array.dtype, array.size) for name, array in side.items()} for side in (found, expected)]
    if shapes[0] != shapes[1]:
        return Comparison(0, "the program wrote other arrays than the reference")
    largest, fault = 0.0, ""
    for name, wanted in expected.items():
        if np.array_equal(found[name], wanted):
            continue
        errors = _errors(found[name].astype(float), wanted.astype(float))
        largest = max(largest, float(errors.max(where=np.isfinite(errors), initial=0)))
        bad = np.count_nonzero(errors > TOLERANCES[wanted.dtype.name] / strictness)
        if bad and not fault:
            at = int(errors.argmax())
            fault = (
                f"{bad} of {wanted.size} elements of {name} differ; "
                f"element {at} is {found[name][at]} and should be {wanted[at]}"
            )
    return Comparison(largest, fault)


def _errors(found: NDArray[np.float64], wanted: NDArray[np.float64]) -> NDArray[np.float64]:
    """Infinite where only one side is finite."""
    magnitudes = np.abs(wanted)
    finite = magnitudes[np.isfinite(magnitudes)]
    with np.errstate(all="ignore"):
        errors = np.abs(found - wanted) / np.maximum(magnitudes, finite.mean() if finite.size else 0)
    same = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
    return np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))


def write_irregular_inputs(like: Path, path: Path, number_type: str) -> None:
    """As many bytes as `like` has, of numbers from 0 to 100."""
    count = like.stat().st_size // np.dtype(number_type).itemsize
    np.random.default_rng(0).uniform(0, 100, count).astype(number_type).tofile(path)
