"""Rewrite the uses of distributed arrays outside the nests as calls of the runtime."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from polygen.codegen import syntax
from polygen.codegen.mpi.agreement import hashed_size
from polygen.codegen.mpi.places import name_of, number_of
from polygen.schedule.mpi import patience
from polygen.scop.c.handles import Allocation, Element
from polygen.scop.c.source import Edit

_AT, _VALUE, _RESULT = (f"__polygen_mpi_{name}" for name in ("address", "value", "result"))


def rewritten(uses: Iterable[Allocation | Element]) -> Iterator[Edit]:
    """`uses` are in the order of the text, so where several end at one place, the last is the innermost."""
    texts: dict[tuple[int, int], str] = defaultdict(str)
    for use in uses:
        if isinstance(use, Allocation):
            yield Edit(use.function.start, use.function.end, f"__polygen_mpi_{use.function.text}")
            continue
        for start, end, text in _around(use):
            texts[start, end] = text + texts[start, end]
    yield from (Edit(start, end, text) for (start, end), text in texts.items())


def _around(use: Element) -> Iterator[Edit]:
    """A read becomes a call. A change is made to a copy of the element, which is then stored:

    u[i] += x      =>      ({ address = &u[i]; value = load(address); result = value += x; store(address); result; })
    """
    rows = [use.name + "[0]" * (depth + 1) for depth in range(use.dimensions)]
    scalar = f"__typeof__((__typeof__({rows[-1]}))0)"  # without qualifiers
    array = f'{use.name}, "{use.name}"'
    shape = f"{use.dimensions}, (__polygen_mpi_pitches){{{', '.join(f'sizeof {row}' for row in rows)}}}"
    place = f"{syntax.string(name_of(use.span))}, {number_of(use.span)}, {patience.at_step(use.reached)}"
    start, end, change = use.offsets.start, use.offsets.stop, use.change
    if change is None:
        yield Edit(start, start, f"(*({scalar} *)__polygen_mpi_load({array}, &")
        yield Edit(end, end, f", {shape}, &({scalar}){{0}}, {place}))")
        return
    load = f" __polygen_mpi_load({array}, {_AT}, {shape}, &{_VALUE}, {place});" * (change.operator != "=")
    prefix = change.operator * (change.offsets.start < start)
    size = hashed_size(use.type, f"(signed)sizeof {_VALUE}")
    middle = f"; {scalar} {_VALUE};{load} {scalar} {_RESULT} = {prefix}{_VALUE}"
    closing = f"; __polygen_mpi_store({array}, {_AT}, {shape}, &{_VALUE}, {size});"
    closing += f" {_VALUE} = {_RESULT}; }})"  # an assignment, since its value is seldom used
    yield Edit(change.offsets.start, start, f"__extension__({{ __typeof__(&{rows[-1]}) {_AT} = &")
    yield Edit(change.offsets.stop, change.offsets.stop, closing)
    yield Edit(end, end, middle)
