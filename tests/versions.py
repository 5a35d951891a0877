"""Make the entry test of a CPU nest pick one version at any size, so that small tests reach what default options print.

`--always-transform` skips the search, the loops in the source's order and the choice. Without it, the original loops run
at the sizes that a test can afford.
"""

from contextlib import contextmanager

import pytest

from polygen.schedule.cpu import chunks, state, strategy, versions
from polygen.schedule.planning import formula
from polygen.schedule.planning.problem import RunTimeChoice, Version

BEST, IN_ORDER = 0, -1  # the tree that the search has found, and the loops as written


@contextmanager
def forcing(position):
    """Print every version of a nest with its real formulas, but let the one at a `position` win, with all threads."""

    def capped(cycles, base):
        return cycles and formula.minimum(cycles, 1) + base

    def choose(cpu_state, trees):
        _, real = versions.choose_versions(cpu_state, trees)
        forced = []
        for name, schedule in trees.items():
            price, base = cpu_state.model.price_version(schedule), 10 if name == [*trees][position] else 20
            forced.append(Version(name, schedule, capped(price.alone, base), capped(price.threaded, base - 5)))
        return 1, RunTimeChoice(
            capped(real.original or formula.ONE, 30), tuple(forced), min(real.waking, 1), min(real.waking, 1)
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "choose_versions", choose)
        # Short loops are worth threads too, but for the very shortest.
        patch.setattr(state, "_LEAST_REGION", 0)
        patch.setattr(state, "least_trips", lambda *_: 3)
        patch.setattr(chunks, "LEAST_WORK", 32)
        yield
