"""The sizes at which formulas are compared while translating, when those of the run are not known."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from polygen.common import sets
from polygen.schedule.planning.formula import Formula
from polygen.scop.model.scop import Scop

_TYPICAL_INSTANCES = 2**25, 2**31
_OTHER_INSTANCES = 2**16, 2**20
_THIN = 3
_MOST_VARIED = 5  # parameters


class SizeSampler:
    """Gives the parameters values at which a nest has about some number of statement instances."""

    def __init__(self, scop: Scop, lengths: Sequence[Sequence[Formula]]) -> None:
        """`lengths` are those of each statement's loops."""
        self._scop = scop
        self._depth = max(1, *(sum(length.constant is None for length in loops) for loops in lengths))
        signs = {pair for loops in lengths for length in loops for pair in _signs_in(length)}
        self._growing = sorted({name for name, grows in signs if grows})
        self._shrinking = {name for name, grows in signs if not grows}
        self._known = {p.name: p.estimate for p in scop.parameters if p.estimate is not None}
        most = {name: sets.maximum_of(sets.parameter(name).intersect_domain(scop.context)) for name in self._growing}
        self._most = {name: value.to_python() for name, value in most.items() if value.is_int()}

    def typical(self) -> list[dict[str, float]]:
        """Large square sizes, or those that the file has."""
        return [self._square(instances, self._known) for instances in _TYPICAL_INSTANCES]

    def varied(self) -> Iterator[dict[str, float]]:
        """Square and thin sizes, small and large. Macros vary too, since another build may change them."""
        yield from self.typical()
        free = self._growing[:_MOST_VARIED]
        thin = [{}, *(dict.fromkeys(names, _THIN) for count in (1, 2) for names in combinations(free, count))]
        yield from (self._square(instances, {}) for instances in _OTHER_INSTANCES)
        yield from (self._square(instances, fixed) for fixed in thin for instances in _TYPICAL_INSTANCES)

    def _square(self, instances: int, fixed: Mapping[str, float]) -> dict[str, float]:
        depth = max(1, self._depth - sum(value == _THIN for value in fixed.values()))
        side = round(instances ** (1 / depth))
        sizes: dict[str, float] = {parameter.name: 1 for parameter in self._scop.parameters}
        for name in self._growing:  # one that also shortens a loop is a window's width, or the like
            sizes[name] = min(max(_THIN, side // 32) if name in self._shrinking else side, self._most.get(name, side))
        return sizes | {name: value for name, value in self._known.items() if name not in self._growing} | dict(fixed)


def _signs_in(length: Formula) -> Iterator[tuple[str, bool]]:
    """The parameters in a loop's length, each with whether it lengthens the loop."""
    for powers, coefficient in length.terms.items():
        for factor, _ in powers:
            if factor.operator == "variable":
                yield factor.name, coefficient > 0
            yield from (pair for operand in factor.operands for pair in _signs_in(operand))
