"""Formulas simplify without changing their value."""

import math
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polygen.schedule.planning import formula
from polygen.schedule.planning.formula import Valuation, variable

SIZES = {"n": 1000.0, "m": 3.0}
OPERATIONS = [
    (operator.add, operator.add),
    (operator.mul, operator.mul),
    (operator.truediv, operator.truediv),
    (formula.minimum, min),
    (formula.maximum, max),
    (lambda a, b: formula.group(a + b), operator.add),
    (lambda a, b: formula.step_function(a, [20], [1, 5], "step") * b, lambda a, b: (1 if a <= 20 else 5) * b),
]
LEAVES = [(variable(name, 1), value) for name, value in SIZES.items()] + [
    (formula.as_formula(k), k) for k in (1, 7, 64)
]


def combine(operation, left, right):
    return operation[0](left[0], right[0]), operation[1](left[1], right[1])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.recursive(
        st.sampled_from(LEAVES), lambda part: st.builds(combine, st.sampled_from(OPERATIONS), part, part), max_leaves=7
    )
)
def test_a_formula_has_the_value_of_the_arithmetic_that_made_it(pair):
    made, expected = pair
    low, high = made.bounds

    assert Valuation(SIZES)(made) == pytest.approx(expected)
    assert low <= expected * (1 + 1e-9)
    assert expected <= high * (1 + 1e-9)


def test_the_tiles_of_a_loop_add_up_to_it():
    length = formula.maximum(variable("n") - 2, 1)
    span = formula.minimum(length, 32)

    assert length / span * span == length
    assert formula.minimum(span, 64) == span
    assert length.bounds == (1, math.inf)
    assert Valuation({}).get(length) is None
