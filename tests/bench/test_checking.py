import numpy as np
import pytest

from study.checking import compare, is_ill_conditioned

INF, NAN = float("inf"), float("nan")


@pytest.mark.parametrize(
    ("kind", "found", "expected", "agrees"),
    [
        ("d", [1 + 1e-12, 2], [1, 2], True),
        ("d", [1 + 1e-7, 2], [1, 2], False),
        ("f", [1 + 1e-5, 2], [1, 2], True),
        ("f", [1.01, 2], [1, 2], False),
        ("i", [2**30 + 1], [2**30], False),
        ("d", [1e-14, 5], [0, 5], True),
        ("d", [1e-300, 0], [0, 0], False),
        ("d", [1e-30, 3e-30], [1e-30, 2e-30], False),
        ("d", [NAN, INF, 1], [NAN, INF, 1], True),
        ("d", [NAN, 1], [0, 1], False),
        ("d", [0, 1], [NAN, 1], False),
        ("d", [-INF, 1], [INF, 1], False),
        ("d", [INF, 2], [INF, 1], False),
        ("d", [1], [1, 1], False),
    ],
)
def test_what_counts_as_the_same_result(kind, found, expected, agrees):
    assert (not compare({"A": np.array(found, kind)}, {"A": np.array(expected, kind)}).fault) == agrees


@pytest.mark.parametrize(("error", "is_ill"), [(1e-12, False), (5e-9, True), (1e-3, True)])
def test_a_baseline_near_the_limit_makes_a_kernel_ill_conditioned(error, is_ill):
    assert is_ill_conditioned({"y": np.array([1 + error])}, {"y": np.array([1.0])}) == is_ill
