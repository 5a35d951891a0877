"""The iterations of a `for` loop, from its header."""

from dataclasses import dataclass, replace

import islpy as isl
from pycparser import c_ast

from polygen.common import sets
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.affine import Affine
from polygen.scop.lower.polynomial import Polynomial, counter, without_counters
from polygen.scop.lower.state import NotAffine, State
from polygen.scop.lower.syntax import Node, assigned_by, descendants
from polygen.scop.model.types import INT, Scalar

_STEPS = range(-(1 << 31), 1 << 31)
_ADVICE = "use a header such as 'for (i = a; i < b; i += 2)', with bounds that are linear in outer counters"


@dataclass(frozen=True)
class Iterations:
    name: str
    domain: isl.Set
    inside: dict[Declaration, Polynomial]  # the counters' values in the body
    after: dict[Declaration, Polynomial]
    endless: isl.Set  # parameter values for which the loop would not stop before its counter wraps


def iterations(state: State, affine: Affine, loop: Node, starts: dict[Declaration, Polynomial]) -> Iterations:
    """Analyse a loop whose initialization has run. Variables that its body changes must be unknown by now."""
    try:
        return _Header(state, affine, loop, starts).iterations()
    except NotAffine as failure:
        raise affine.fail(failure, "the loop's header", "nonaffine-loop", _ADVICE) from None


class _Header:
    def __init__(self, state: State, affine: Affine, loop: Node, starts: dict[Declaration, Polynomial]) -> None:
        self._state, self._affine, self._loop, self._starts = state, affine, loop, starts
        if not starts or loop.cond is None:
            raise state.syntax.refuse(
                loop.cond or loop, "the loop has no counter or no bound", "nonaffine-loop", _ADVICE
            )
        # As in `for (i = n; i-- > 0;)`, the test itself may do the stepping.
        self._in_test = [node for node in descendants(loop.cond) if assigned_by(node)]
        updates = self._in_test + (loop.next.exprs if isinstance(loop.next, c_ast.ExprList) else [loop.next])
        steps = [self._step(update) for update in updates if update is not None]
        self._steps = dict(steps)
        if len(steps) != len(self._steps) or (self._in_test and not self._is_simple_test()):
            raise NotAffine(loop.cond if self._in_test else loop.next, "steps a counter more than once, or not always")

    def _is_simple_test(self) -> bool:
        parts = list(descendants(self._loop.cond))
        counters = [part for part in parts if self._state.syntax.variable(part) in self._steps]
        branches = any(isinstance(part, c_ast.TernaryOp) or getattr(part, "op", "") in ("&&", "||") for part in parts)
        return self._loop.next is None and len(counters) == 1 and not branches

    def _step(self, update: Node) -> tuple[Declaration, int]:
        syntax = self._state.syntax
        variable = syntax.variable(assigned_by(update))
        if variable not in self._starts or variable is None:
            raise NotAffine(update, "does not step an integer counter")
        if isinstance(update, c_ast.UnaryOp):
            return variable, 1 if "+" in update.op else -1
        op, amount = update.op.rstrip("="), update.rvalue
        if not op and isinstance(amount, c_ast.BinaryOp):
            if syntax.variable(amount.left) is variable:
                op, amount = amount.op, amount.right
            elif syntax.variable(amount.right) is variable and amount.op == "+":
                op, amount = amount.op, amount.left
        if op not in ("+", "-") or any(syntax.variable(part) in self._starts for part in descendants(amount)):
            raise NotAffine(update, "does not add a constant")
        return variable, self._affine.number(amount, _STEPS) * (1 if op == "+" else -1)

    def iterations(self) -> Iterations:
        state = self._state
        first, step = next(iter(self._steps.items()))
        lead = 1 if self._in_test else 0
        # With unit steps the coordinate is the counter itself (negated if it falls); otherwise it counts steps.
        start = self._starts[first]
        is_unit = abs(step) == 1 and (start.is_affine or start.is_invariant)
        origin = sets.shifted(sets.scaled(self._affine.affine(self._loop, start), step), lead) if is_unit else None
        origin = origin or sets.constant(0)
        position = sets.parameter(counter(state.depth))
        count = position.sub(origin)
        tested, inside = self._values(count), self._values(sets.shifted(count, lead))
        state.values |= tested
        for update in self._in_test:
            state.frozen[update] = (tested if update.op.startswith("p") else inside)[first]

        first_need = len(state.range_needs)
        with state.under(position.ge_set(origin)):
            candidates, holds = state.reached, self._affine.truth(self._loop.cond)
            seen_by_test = inside if self._in_test and not self._in_test[0].op.startswith("p") else tested
            self._need_ranges(seen_by_test)
            with state.under(holds):
                self._need_ranges(inside)
        name = counter(state.depth)
        stop = _least(candidates.subtract(holds), name)
        state.range_needs[first_need:] = [
            replace(need, where=need.where.intersect(position.le_set(stop))) for need in state.range_needs[first_need:]
        ]
        self._affine.check_needs(first_need)

        domain = candidates.intersect(position.lt_set(stop)).coalesce()
        plain = candidates.intersect(holds).coalesce()
        endless = without_counters(state.reached.subtract(stop.domain()))
        if domain.is_empty() and not endless.is_empty():
            raise NotAffine(self._loop.cond, "stays true until the counter wraps around")
        after = self._values(sets.shifted(stop.sub(origin), lead))
        label = first.name if is_unit and step > 0 else f"{first.name}_{'down' if is_unit else 'step'}"
        return Iterations(label, plain if plain.is_subset(domain) else domain, inside, after, endless)

    def _values(self, count: isl.PwAff) -> dict[Declaration, Polynomial]:
        moved = {v: self._starts[v] + Polynomial.of(sets.scaled(count, step)) for v, step in self._steps.items()}
        return {
            variable: Polynomial({k: p.coalesce() for k, p in value.terms.items()}) for variable, value in moved.items()
        }

    def _need_ranges(self, values: dict[Declaration, Polynomial]) -> None:
        for variable, value in values.items():
            assert isinstance(variable.type, Scalar)
            if can_wrap(variable.type):
                self._affine.need_range(self._loop.next or self._loop.cond, value, variable.type)


def can_wrap(scalar: Scalar) -> bool:
    return scalar.kind != "signed" or scalar.rank < INT.rank


def _least(points: isl.Set, name: str) -> isl.PwAff:
    """The least value of one parameter, as a function of the others."""
    names = isl.IdList.from_id(sets.identifier(name))
    return points.unbind_params(isl.MultiId.from_id_list(sets.set_space(1), names)).dim_min(0).coalesce()
