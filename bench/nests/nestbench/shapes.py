"""The sizes at which a nest is timed."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import cache
from random import Random
from types import CodeType

from nestbench.nest import Nest

Sizes = dict[str, int]

# A shape grows until it reaches either limit: (operations, bytes).
SQUARE, THIN, SMALL, LARGE = (4e6, 4e6), (1e6, 2e6), (6e4, 3e5), (6e7, 64e6)
ONE_LARGE_IN = 12  # groups
# Extents that stay short in real programs, unless nothing else can grow.
USUAL_LIMITS = {"steps": 16, "taps": 9}


@cache
def _compile(expression: str) -> CodeType:
    return compile(expression, "<kernel>", "eval")


def evaluate(expression: str, sizes: Mapping[str, int]) -> float:
    """The value of an expression of the benchmark's own tables."""
    return float(eval(_compile(expression), {"__builtins__": {}}, sizes))


def shapes_of(nest: Nest) -> dict[str, Sizes]:
    """Sizes by the name of the shape. `thin-n` has a short n, and is long in the other extents."""
    random, extents = Random(nest.group), nest.extents
    footprint = "+".join(f"{array.element.width}*{array.size}" for array in nest.arrays)

    def grow(limits: tuple[float, float], short: Sizes) -> Sizes:
        caps = USUAL_LIMITS if set(extents) - set(short) - set(USUAL_LIMITS) else {}

        def sizes_at(length: int) -> Sizes:
            return {extent: short.get(extent, min(length, caps.get(extent, length))) for extent in extents}

        def is_enough(length: int) -> bool:
            sizes = sizes_at(length)
            return evaluate(nest.kernel.work, sizes) >= limits[0] or evaluate(footprint, sizes) >= limits[1]

        return sizes_at(bisect_left(range(1 << 27), True, lo=3, key=is_enough))

    shapes = {"square": grow(SQUARE, {}), "small": grow(SMALL, {})}
    shapes["tiny"] = {extent: random.randint(3, 8) for extent in extents}
    if len(extents) > 1:
        shapes |= {f"thin-{extent}": grow(THIN, {extent: random.randint(2, 5)}) for extent in extents}
    if random.randrange(ONE_LARGE_IN) == 0:
        shapes["large"] = grow(LARGE, {})
    return {nest.fixed_shape: shapes[nest.fixed_shape]} if nest.fixed_shape else shapes
