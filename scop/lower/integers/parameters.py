"""The integers that stay fixed during a nest, each of which becomes an isl parameter."""

from dataclasses import replace
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.scop.lower.integers.polynomial import Monomial
from polygen.scop.model.checks import Parameter
from polygen.scop.model.expr import Expr, Index, Op, structural_key
from polygen.scop.model.types import LONG, SIZE

# Generated code counts in `long`. Parameters within this leave room for skewing and tiling them.
LARGEST = 1 << 44


class ParameterTable:
    def __init__(self) -> None:
        self.all: dict[str, Parameter] = {}  # by name: one for each distinct invariant expression
        self.type_ranges = sets.ALWAYS  # what the types and `LARGEST` guarantee
        self.full_ranges = sets.ALWAYS  # what the types alone do
        self.products: dict[str, Monomial] = {}  # the parameters that are products of others
        self._by_key: dict[str, str] = {}
        self._factors: dict[str, isl.PwAff] = {}

    def add(self, value: Expr, label: str, when: isl.Set | None = None, estimate: int | None = None) -> isl.PwAff:
        """The parameter for `value`. Give `when` if it is only safe to evaluate there."""
        text = structural_key(value)
        name = self._by_key.get(text)
        known = self.all[name].when if name else None
        if name and known is not None and when is not None and not when.is_subset(known):
            # Parameters are evaluated in order, so a condition can only mention earlier ones.
            if all(int(other[1:]) < int(name[1:]) for other in sets.parameters_in(when)):
                self.all[name] = replace(self.all[name], when=known.union(when).coalesce())
            else:
                name = None
        if name is None:
            name = self._by_key[text] = f"p{len(self.all)}"
            self.all[name] = Parameter(name, label, value, when, estimate)
            lowest, highest = (-128, 255) if value.type.kind == "char" else (value.type.lowest, value.type.highest)
            bounds = sets.between(sets.parameter(name), max(lowest, -LARGEST), min(highest, LARGEST))
            self.type_ranges = self.type_ranges.intersect(bounds)
            self.full_ranges = self.full_ranges.intersect(sets.between(sets.parameter(name), lowest, highest))
        return sets.parameter(name)

    def split_term(self, monomial: Monomial, coefficient: isl.PwAff) -> tuple[int, Monomial]:
        """An invariant term as a number times a product of parameters."""
        if (factor := sets.as_int(coefficient)) is not None:
            return factor, monomial
        # The sign stays outside, since cost models take parameters to be positive.
        aff = sets.only_piece(coefficient)
        sign = -1 if aff and max(sets.coefficients(aff, sets.PARAM)) <= 0 and not aff.involves_locals() else 1
        return sign, tuple(sorted((*monomial, self._factor(sets.scale(coefficient, sign)))))

    def _factor(self, value: isl.PwAff) -> str:
        """A parameter equal to an invariant affine value, so that it can be part of a monomial."""
        names = sets.parameters_in(value)
        if len(names) == 1 and value.is_equal(sets.parameter(names[0])):
            return names[0]
        (name,) = sets.parameters_in(self.add(Index(LONG, value), "stride"))
        self._factors[name] = value
        return name

    def product(self, monomial: Monomial) -> isl.PwAff:
        if len(monomial) == 1:
            return self._factors.get(monomial[0]) or sets.parameter(monomial[0])
        # Unsigned arithmetic cannot trap, even for values that the original would never have multiplied.
        factors: list[Expr] = [Index(SIZE, sets.parameter(name)) for name in monomial]
        value = Op(LONG, "cast", (reduce(lambda left, right: Op(SIZE, "*", (left, right)), factors),))
        product = self.add(value, "_".join(self.all[name].label for name in monomial))
        self.products |= dict.fromkeys(sets.parameters_in(product), monomial)
        return product

    def multiply(self, a: isl.PwAff, b: isl.PwAff) -> isl.PwAff:
        """The product of two invariant values: a new parameter, unless one of them is a number."""
        if sets.as_int(a) is not None or sets.as_int(b) is not None:
            return a.mul(b)
        return self.product(tuple(sorted((self._factor(a), self._factor(b)))))

    def sources(self, names: list[str]) -> list[Parameter]:
        """The parameters for the user's values from which some parameters are computed."""
        found = []
        for name in names:
            factor = self._factors.get(name)
            found += self.sources(sets.parameters_in(factor)) if factor else [self.all[name]]
        return found
