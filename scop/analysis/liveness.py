"""Whether a nest can see what an array held before it, and whether it uses the array for anything."""

from polygen.common.context import OverBudget, budget
from polygen.scop.analysis.dependences import FLOW_BUDGET, Accesses, nearest
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop


def is_intermediate(scop: Scop, array: Array) -> bool:
    """Whether some statement reads an array to compute another."""
    return any(
        any(effect.access.array is array and not effect.is_write for effect in statement.effects)
        and any(effect.access.array is not array and effect.is_write for effect in statement.effects)
        for statement in scop.statements
    )


def is_live_in(scop: Scop, array: Array, *, is_exact: bool) -> bool:
    """False only if a certain store comes before every read, for all values of the parameters.

    Unless the model `is_exact` even where its checks fail, the original loops may then touch other elements than
    it says, and only a store in the same instance counts.
    """
    try:
        with budget(FLOW_BUDGET):
            accesses = Accesses.of(scop, array)
            if accesses.reads.is_empty():
                return False
            if not is_exact:
                return True
            flow = nearest(scop, accesses.reads, accesses.certain_writes, accesses.certain_writes)
            return not flow.get_may_no_source().is_empty()
    except OverBudget:
        return True
