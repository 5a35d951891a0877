"""Recognize what can run in the lanes of explicit vectors: statements, and the register tiles of contractions."""

from collections.abc import Sequence

from polygen.common import sets
from polygen.schedule.analysis.contraction import OuterProduct, mentions
from polygen.schedule.analysis.speculation import is_partial, words_of
from polygen.schedule.analysis.strides import index_step, index_steps
from polygen.schedule.analysis.vector_update import COMPARISONS
from polygen.schedule.transform.register_tile import has_vector_targets
from polygen.scop.model.expr import (
    ASSIGNMENTS,
    INCREMENTS,
    Access,
    Call,
    Condition,
    Expr,
    Index,
    Local,
    Op,
    is_op,
    walk,
)
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import DOUBLE, FLOAT, INT, Scalar, common_type

ARITHMETIC = ("+", "-", "*", "/")
SQUARE_ROOTS = {"sqrt": DOUBLE, "sqrtf": FLOAT}
_TILE_OPERATORS = frozenset((*ARITHMETIC, *COMPARISONS, "block", "=", "+=", "-=", "*=", "?:", "abs"))


def varies(expr: Expr, step: Sequence[int]) -> bool:
    """Whether a value may differ between instances that are `step` apart."""
    moving = [level for level, amount in enumerate(step) if amount]
    for node in walk(expr):
        if isinstance(node, Local) or (isinstance(node, Op) and node.op in ASSIGNMENTS | INCREMENTS):
            return True
        if isinstance(node, Condition) and not node.holds.is_params():
            if any(node.holds.involves_dims(sets.SET, level, 1) for level in moving):
                return True
        elif isinstance(node, Index) and index_step(node, step) != 0:
            return True
    return False


def assignments_in(body: Expr) -> list[Expr]:
    if isinstance(body, Op) and body.op == "block":
        return [assignment for part in body.operands for assignment in assignments_in(part)]
    return [body]


def lane_type(statement: Statement, step: Sequence[int]) -> Scalar | None:
    """The one type that a statement computes in, if all that varies is arithmetic on neighbours in memory."""
    parts = assignments_in(statement.body)
    if not parts or (scalar := parts[0].type) not in (FLOAT, DOUBLE):
        return None

    def operands_fit(operands: Sequence[Expr], *, speculated: bool) -> bool:
        return all(common_type(part.type, scalar) == scalar and fits(part, speculated) for part in operands)

    def fits(expr: Expr, speculated: bool) -> bool:
        """Both sides of a choice are computed, so neither may do what could trap."""
        if not varies(expr, step):
            nodes = walk(expr) if speculated else ()
            return not any(isinstance(n, Call) or (isinstance(n, Op) and n.op in ("/", "%")) for n in nodes)
        is_choice = isinstance(expr, Op) and expr.op == "?:"
        if expr.type != scalar and not (is_choice and (expr.type, scalar) == (INT, DOUBLE)):  # as in `a > b ? 1 : 0`
            return False
        if isinstance(expr, Access):
            *outer, last = index_steps(expr, step)
            return last == 1 and all(move == 0 for move in outer)
        if isinstance(expr, Call):
            is_root = expr.in_library and SQUARE_ROOTS.get(expr.function.removeprefix("__builtin_")) == scalar
            return is_root and operands_fit(expr.operands, speculated=speculated)
        if isinstance(expr, Op) and expr.op == "?:":
            test, *sides = expr.operands
            if not isinstance(test, Op) or test.op not in COMPARISONS or not varies(test, step):
                return False
            return operands_fit(test.operands, speculated=speculated) and operands_fit(sides, speculated=True)
        if isinstance(expr, Op):
            return expr.op in (*ARITHMETIC, "cast") and operands_fit(expr.operands, speculated=speculated)
        return isinstance(expr, Local)

    def is_assignment(part: Expr) -> bool:
        if not isinstance(part, Op) or part.op not in ("=", *(f"{op}=" for op in ARITHMETIC)):
            return False
        return varies(part.operands[0], step) and operands_fit(part.operands, speculated=False)

    return scalar if all(map(is_assignment, parts)) else None


def fits_local_tile(contraction: OuterProduct) -> bool:
    """Whether lanes are neighbours in the targets, and `simd.h` can compute the update, also on padding."""
    if not has_vector_targets(contraction) or contraction.types not in ([FLOAT], [DOUBLE]):
        return False
    if contraction.has_guarded_loads or any(e.is_write and not e.is_must for e in contraction.statement.effects):
        return False
    if not all(isinstance(n, Local) or is_op(n, *_TILE_OPERATORS) for n in walk(contraction.update)):
        return False
    if any(_may_trap_on_padding(node, contraction) for node in walk(contraction.statement.body)):
        return False
    values = [*contraction.targets, *contraction.row_values.values(), *contraction.lane_values.values()]
    nodes = [node for value in values for node in walk(value)]
    indices = {id(index) for node in nodes if isinstance(node, Access) for index in node.indices}

    def fits(node: Expr) -> bool:
        if id(node) in indices:
            return isinstance(node, Index) and sets.only_piece(node.value) is not None
        is_integer_data = node.type.is_integer and any(isinstance(part, Access) for part in walk(node))
        return is_op(node, *COMPARISONS, "!=", "!") or not (isinstance(node, Index | Condition) or is_integer_data)

    return all(map(fits, nodes))


def _may_trap_on_padding(node: Expr, contraction: OuterProduct) -> bool:
    """Whether an operation may trap on padding, which holds zeros or elements of an earlier tile."""

    def is_padded(operands: Sequence[Expr]) -> bool:
        parts = (part for operand in operands for part in walk(operand))
        return any(isinstance(part, Local) or any(mentions(part, k) for k in contraction.levels[:2]) for part in parts)

    if isinstance(node, Call):
        return is_padded(node.operands) and any(map(is_partial, words_of(node)))
    return isinstance(node, Op) and node.op in ("/", "/=") and is_padded(node.operands[1:])
