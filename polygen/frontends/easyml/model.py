"""An ionic model with every name resolved: formulas over the variables of a cell, the parameters and the time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from polygen.common.records import ValueRecord
from polygen.frontends.easyml.terms import IS_CLAMPED, Term, choose, clamp


class Lookup(NamedTuple):
    """A `.lookup` markup: a request for a table of the subterms that depend only on `argument`."""

    name: str
    argument: Term
    first: float
    spacing: float
    rows: int
    where: range


class StateVariable(ValueRecord):
    """A variable that is integrated over time."""

    name: str
    derivative: Term
    method: str
    where: range  # of the markup or equation that chose the method
    rates: tuple[Term, ...] = ()  # alpha and beta, if they alone define the derivative
    relaxation: tuple[Term, ...] = ()  # or the steady state and tau

    def map_terms(self, change: Callable[[Term], Term]) -> "StateVariable":
        rates, relaxation = tuple(map(change, self.rates)), tuple(map(change, self.relaxation))
        return replace(self, derivative=change(self.derivative), rates=rates, relaxation=relaxation)


class IonicModel(ValueRecord):
    parameters: Mapping[str, Term]  # defaults, each after those that it is made of
    flags: Mapping[str, int]  # the named values of `.flag` parameters
    initial: Mapping[str, Term]  # for each variable that a cell holds
    states: Sequence[StateVariable]
    stored: Mapping[str, Term]  # the next values of the variables that change without being integrated
    bounds: Mapping[tuple[str, str], Term]  # by variable, and "lb" or "ub"
    traced: Mapping[str, Term]
    lookups: Sequence[Lookup]
    externals: Mapping[str, str]  # the model's names, by their external names
    potential: str | None
    definitions: Mapping[str, Term]  # every variable, so that the code can keep the user's names
    places: Mapping[str, range]
    units: Mapping[str, str]
    scales: Mapping[str, float]  # factors from the model's units to the caller's, where they differ

    def map_terms(self, change: Callable[[Term], Term]) -> "IonicModel":
        def map_values(terms: Mapping[str, Term]) -> dict[str, Term]:
            return {name: change(term) for name, term in terms.items()}

        return replace(
            self,
            parameters=map_values(self.parameters),
            initial=map_values(self.initial),
            states=[state.map_terms(change) for state in self.states],
            stored=map_values(self.stored),
            bounds={key: change(term) for key, term in self.bounds.items()},
            traced=map_values(self.traced),
            lookups=[lookup._replace(argument=change(lookup.argument)) for lookup in self.lookups],
            definitions=map_values(self.definitions),
        )

    def apply_bounds(self, name: str, value: Term) -> Term:
        """Limit a variable's value by its `.lb` and `.ub`. A voltage clamp overrides the potential's bounds."""
        limited = clamp(value, self.bounds.get((name, "lb")), self.bounds.get((name, "ub")))
        return choose(IS_CLAMPED, value, limited) if name == self.potential else limited

    @property
    def is_adaptive(self) -> bool:
        return any(state.method == "cvode" for state in self.states)

    @property
    def terms(self) -> list[Term]:
        found: dict[Term, Term] = {}
        self.map_terms(lambda term: found.setdefault(term, term))
        return list(found)
