"""Take as numbers the constants that name the fields of an array, as in `cell[y][x][NORTH]`.

As parameters they might be equal, or in any order, and the dependences would have a case for each.
"""

from collections import defaultdict
from collections.abc import Sequence

from polygen.common import sets
from polygen.scop.lower.memory.references import RawAccess
from polygen.scop.lower.state import LoweringState, StartOver

_LARGEST = 64


def fix_named_indices(state: LoweringState, references: Sequence[RawAccess]) -> None:
    """Start over if several small constants shift the subscripts of one array, and bound no loop."""
    parameters, by_array = state.parameters.all, defaultdict[object, set[str]](set)
    for reference in references:
        by_array[reference.lvalue.signature] |= reference.offsets
    wheres = {id(reference.where): reference.where for reference in references}.values()
    bounds = {name for where in wheres for name in sets.parameters_in(where)}
    found: dict[str, int] = {}
    for names in by_array.values():
        values = ((parameters[name].label, parameters[name].estimate) for name in sorted(names - bounds))
        fields = {label: value for label, value in values if value is not None and abs(value) <= _LARGEST}
        found |= fields if len(fields) > 1 else {}
    if fresh := {label: value for label, value in found.items() if label not in state.fixed_constants}:
        state.fixed_constants |= fresh
        state.named_indices.update(fresh)
        raise StartOver
