"""Recognize reductions: statements that combine values into an element in an order that does not matter."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.scop.model.expr import INCREMENTS, Access, Array, Call, Expr, Op, inline_choice, structural_key, walk
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import common_type

_COMBINERS = {"+": "+", "-": "+", "*": "*", "&": "&", "|": "|", "^": "^"}


class _Update(NamedTuple):
    operator: str
    values: list[Expr]  # what is folded in
    uses: int  # of the element


def match_reduction(statement: Statement, array: Array, *, fast_math: bool) -> str | None:
    """The operator, as OpenMP spells it, if all that a statement does with an array is reduce into one element."""
    places = {structural_key(effect.access) for effect in statement.effects if effect.access.array is array}
    return match_update(statement, array, fast_math=fast_math) if len(places) == 1 else None


def store_keys_of(statement: Statement, array: Array) -> set[str]:
    """The keys of the accesses through which a statement writes an array."""
    stores = (effect.access for effect in statement.effects if effect.is_write)
    return {structural_key(access) for access in stores if access.array is array}


def other_reads_of(statement: Statement, array: Array) -> isl.UnionMap:
    """What a statement reads of an array, except through the accesses that it also writes."""
    targets = store_keys_of(statement, array)
    effects = (e for e in statement.effects if e.access.array is array and structural_key(e.access) not in targets)
    return sets.union_map(effect.relation(statement.name) for effect in effects)


def match_update(statement: Statement, array: Array, *, fast_math: bool) -> str | None:
    """The operator of a statement's reduction into one element, whose terms may read other elements of the array.

    Floating-point sums round differently in another order, and min and max meet NaNs and signed
    zeros differently, so those need `fast_math` or the user's own `reduction` clause.
    """
    targets = store_keys_of(statement, array)
    is_fixed = len(targets) == 1 and array not in statement.scattered
    return _match_updates(statement, array, targets, fast_math=fast_math) if is_fixed else None


def is_scattered_sum(statements: Sequence[Statement], array: Array, *, fast_math: bool) -> bool:
    """Whether data picks the elements of an array that some statements add to, and they use it in no other way."""
    users = [statement for statement in statements if array in statement.arrays]
    is_plain = (
        array.element.kind != "complex"
        and array.element.size <= 8
        and not array.is_temporary
        and not array.pointer_rank
    )
    return (
        is_plain
        and any(array in user.scattered for user in users)
        and all(
            _match_updates(user, array, store_keys_of(user, array), fast_math=fast_math) == "+"
            and other_reads_of(user, array).is_empty()
            for user in users
        )
    )


def _match_updates(statement: Statement, array: Array, targets: set[str], *, fast_math: bool) -> str | None:
    scalar = array.element
    is_free = scalar.is_integer or fast_math
    if scalar.kind == "bool" or not (is_free or statement.omp.reductions):
        return None
    uses = [node for node in walk(statement.body) if isinstance(node, Access) and structural_key(node) in targets]
    updates = [update for target in sorted(targets) for update in _find_updates(statement.body, target)]
    operators = {update.operator for update in updates}
    if len(operators) != 1 or sum(update.uses for update in updates) != len(uses):
        return None
    (operator,) = operators
    if not is_free and not statement.omp.allows(array, operator):
        return None
    types = [value.type for update in updates for value in update.values]
    must_fit = operator in ("min", "max")
    fitting = (not must_fit or scalar.holds(t) or common_type(scalar, t) == scalar for t in types)
    if scalar.is_integer and not (all(t.is_integer for t in types) and all(fitting)):
        return None  # converting each partial result would lose something
    return operator if scalar.kind == "complex" or all(t.kind != "complex" for t in types) else None


def _find_updates(statement: Expr, target: str) -> Iterator[_Update]:
    """The updates of `target` in a body. Only whole statements count: using an update's value exposes the order."""
    match statement:
        case Op(op="if") if update := _match_guarded_store(statement, target):
            yield update
        case Op(op="block", operands=[*parts]) | Op(op="if" | "loop", operands=[_, *parts]):
            for part in parts:
                yield from _find_updates(part, target)
        case Op(op=op, operands=[stored, *values]) if structural_key(stored) == target:
            if op in INCREMENTS:
                yield _Update("+", [], 1)
            elif op.endswith("=") and op[:-1] in _COMBINERS:
                yield _Update(_COMBINERS[op[:-1]], values, 1)
            elif op == "=" and (update := _match_combination(values[0], target)):
                yield update._replace(uses=update.uses + 1)


def _match_combination(value: Expr, target: str) -> _Update | None:
    """Match a value that combines `target` with other terms by one operator, such as `a + x - b`."""
    if isinstance(value, Call) and value.in_library and (name := re.search("f(min|max)", value.function)):
        others = [operand for operand in value.operands if structural_key(operand) != target]
        return _Update(name[1], others, 1) if len(others) == 1 else None
    if isinstance(choice := inline_choice(value), Op) and choice.op == "?:":
        update = _match_extremum(choice.operands[0], choice.operands[1], choice.operands[2], target)
        return update._replace(uses=1) if update and isinstance(value, Call) else update
    if not isinstance(value, Op) or value.op not in _COMBINERS:
        return None
    operator, others, found = _COMBINERS[value.op], [], 0
    pending: list[tuple[Expr, bool]] = [(value, True)]
    while pending:
        term, is_positive = pending.pop()
        if isinstance(term, Op) and _COMBINERS.get(term.op) == operator and len(term.operands) == 2:
            pending += [(term.operands[0], is_positive), (term.operands[1], is_positive != (term.op == "-"))]
        elif is_positive and isinstance(term, Access) and structural_key(term) == target:
            found += 1
        else:
            others.append(term)
    return _Update(operator, others, 1) if found == 1 else None


def _match_guarded_store(statement: Op, target: str) -> _Update | None:
    """Match `if (a < x) { x = a; }` and its mirror images."""
    match statement.operands:
        case test, Op(operands=[Op(op="=", operands=[stored, value])]) if structural_key(stored) == target:
            return _match_extremum(test, value, stored, target)
    return None


def _match_extremum(test: Expr, chosen: Expr, otherwise: Expr, target: str) -> _Update | None:
    """Match `a < b ? a : b` and its mirror images, with the element on one side."""
    if not isinstance(test, Op) or test.op not in ("<", "<=", ">", ">="):
        return None
    sides = [structural_key(side) for side in test.operands]
    results = [structural_key(chosen), structural_key(otherwise)]
    if sorted(sides) != sorted(results) or sides.count(target) != 1:
        return None
    value = otherwise if results[0] == target else chosen
    return _Update("min" if test.op.startswith("<") == (sides == results) else "max", [value], 2)
