"""Run the program of a nest at each of its shapes."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nestbench.nest import Nest
from nestbench.results import SLOWER, Record, Settings, Timing
from nestbench.shapes import Sizes, evaluate, shapes_of

PROGRAM = "program"
TIMEOUT = 30  # seconds for one shape


class Effort(NamedTuple):
    """The two sides take turns until both of these are reached."""

    rounds: int
    seconds: float


SHORT, LONG = Effort(3, 0.004), Effort(7, 0.04)


class RunError(Exception):
    """A wrong result, a crash or a hang."""


def harness_arguments(nest: Nest, sizes: Sizes, settings: Settings, effort: Effort) -> list[str]:
    """harness.c describes them."""
    # gcc may contract other multiplications and additions in the output; fast math also reorders long sums.
    tolerances = (1e-2, 1e-9) if settings.fast_math else (2e-4, 1e-12)
    words = [*map(str, [*effort, *tolerances, *sizes.values()])]
    for array in nest.arrays:
        element, is_dominant = array.element, array.data == "dominant"
        low, high = (evaluate(bound, sizes) for bound in (element.data if is_dominant else array.data).split(":"))
        count, last = int(evaluate(array.size, sizes)), int(evaluate(array.lengths[-1], sizes))
        row = count // int(evaluate(array.lengths[0], sizes)) if nest.has_row_pointers(array) else 0
        kind = "f" if element.is_real else "i"
        words.append(f"{kind}:{element.width}:{count}:{low}:{high}:{row}:{last if is_dominant else 0}")
    return words


def _run(program: Path, arguments: list[str], threads: int) -> tuple[float, float]:
    environment = {"OMP_PROC_BIND": "true", **os.environ, "OMP_NUM_THREADS": str(threads)}
    try:
        run = subprocess.run([program, *arguments], env=environment, capture_output=True, text=True, timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        raise RunError(f"no end after {TIMEOUT} s") from None
    if run.returncode:
        raise RunError((run.stdout + run.stderr).strip() or f"the program ended with the status {run.returncode}")
    before, after = map(float, run.stdout.split())
    return before, after


def time_nest(nest: Nest, record: Record, settings: Settings, out: Path, thread_counts: Sequence[int]) -> Record:
    """The record with new timings for these thread counts, or with an error.

    A nest that polygen left unchanged is timed only where its speed is compared with that of other spellings.
    """
    shapes, program = shapes_of(nest), out.resolve() / nest.name / PROGRAM
    if record.is_unchanged:
        shapes = {"square": shapes["square"]} if nest.family == "respelled" else {}

    def measure(shape: str, threads: int, effort: Effort) -> Timing:
        sizes = shapes[shape]
        before, after = _run(program, harness_arguments(nest, sizes, settings, effort), threads)
        return Timing(shape=shape, sizes=sizes, threads=threads, input_seconds=before, output_seconds=after)

    timings, errors = [timing for timing in record.timings if timing.threads not in thread_counts], []
    for threads in thread_counts:
        for shape in shapes:
            try:
                timing = measure(shape, threads, SHORT)
                if timing.ratio < SLOWER:
                    timing = measure(shape, threads, LONG).model_copy(update={"first_ratio": round(timing.ratio, 3)})
            except RunError as error:
                errors.append(f"{error} ({shape}, {threads} threads)")
                break
            timings.append(timing)
    # An error stays until the program changes, as a race need not show every time.
    return record.model_copy(update={"timings": timings, "error": "; ".join(errors) or record.error})
