"""The one isl context, and the budget that keeps isl from running for long.

isl gives wrong answers silently when objects of two contexts meet, and a discarded context leaks,
so everything is made in `CONTEXT`. It is private: islpy's default one belongs to the caller.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import islpy as isl

CONTEXT = isl.Context()
CONTEXT.set_schedule_maximize_band_depth(1)
CONTEXT.set_schedule_serialize_sccs(1)
CONTEXT.set_ast_build_atomic_upper_bound(1)  # OpenMP wants a single bound per loop
CONTEXT.set_ast_build_detect_min_max(1)
CONTEXT.set_ast_build_scale_strides(0)

# A long sum is as deep a tree as it has terms, and both pycparser and polygen recurse over trees.
_RECURSION_LIMIT = 40_000

_lock = threading.RLock()


class OverBudget(Exception):
    """A step ran out of operations or of time."""


@contextmanager
def exclusive() -> Iterator[None]:
    """Own the context, which is not thread-safe, with stack room for deep expressions."""
    with _lock:
        previous = sys.getrecursionlimit()
        sys.setrecursionlimit(max(previous, _RECURSION_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(previous)


@contextmanager
def budget(operations: int) -> Iterator[None]:
    """Raise `OverBudget` if the block takes more isl operations, or isl gives up. About 6 million run in a second.

    Counting operations, not time, keeps the output the same on every machine. Budgets do not nest.
    """
    CONTEXT.reset_operations()
    CONTEXT.set_max_operations(operations)
    try:
        yield
    except Exception as error:
        # Once exhausted, isl fails in many ways, some as a bare None. Ask it rather than the message.
        if isinstance(error, isl.Error) or _exhausted():
            raise OverBudget from error
        raise
    else:
        if _exhausted():
            raise OverBudget
    finally:
        CONTEXT.set_max_operations(0)


def _exhausted() -> bool:
    try:
        isl.Val.zero(CONTEXT)
    except isl.Error:
        return True
    return False
