"""Turn the initializer of a small local array back into loops, which can be merged with others over that array.

    float sum[8] = {0};       =>      for (at = 0; at < 8; at++) sum[at] = 0;

Lowering makes it one statement with an assignment for each element. The new loops are none of the source's.
"""

import math
import re
from dataclasses import replace

from polygen.common import sets
from polygen.scop.model.expr import Access, Expr, Literal, assign, children, element, is_op, structural_key
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.normalize.editing import replace_statements


def roll_initializers(scop: Scop) -> Scop:
    rolled = {statement: [loops] for statement in scop.statements if (loops := _roll(statement))}
    return replace_statements(scop, rolled) if rolled else scop


def _roll(statement: Statement) -> Statement | None:
    """The statement as loops, if it stores one constant to a box of elements that starts at 0."""
    parts = children(statement.body) if is_op(statement.body, "block") else ()
    if len(parts) < 2 or not all(is_op(part, "=") for part in parts):
        return None
    targets, values = zip(*map(children, parts), strict=True)
    stores = [target for target in targets if isinstance(target, Access) and target.is_affine]
    constants = set(map(_constant_in, values))
    if len(stores) < len(parts) or len({store.array for store in stores}) > 1 or len(constants) > 1 or "" in constants:
        return None
    places = {tuple(index for index in map(sets.as_int, store.values) if index is not None) for store in stores}
    array = stores[0].array
    if not array.rank or any(len(place) < array.rank or min(place) < 0 for place in places):
        return None
    ends = [max(column) for column in zip(*places, strict=True)]
    if len(places) < math.prod(end + 1 for end in ends):
        return None
    box = sets.box(sets.set_space(array.rank), ((0, end) for end in ends))
    domain = statement.domain.reset_tuple_id().flat_product(box)
    return replace(
        statement,
        domain=domain.set_tuple_name(statement.name),
        body=assign(element(array, sets.coordinates(domain.get_space())[statement.depth :]), values[0]),
        loops=(*statement.loops, *[""] * array.rank),
        position=(*statement.position, *[0] * array.rank),
    )


def _constant_in(value: Expr) -> str:
    """Text that is equal for equal constants, whichever way 0 is spelled. Empty for any other value."""
    if not isinstance(value, Literal):
        return ""
    return "0" if re.fullmatch(r"(0+\.?|\.0)0*[fFlLuU]*", value.text) else structural_key(value)
