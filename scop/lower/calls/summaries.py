"""Join a call with the accesses that the user's summary of the function makes."""

from pycparser import c_ast

from polygen.scop.c.ctypes import ArrayOf, Pointer, decay
from polygen.scop.lower.expressions import ExpressionLowerer
from polygen.scop.lower.memory.references import RawAccess
from polygen.scop.lower.rewriting.nodes import number, statements_of
from polygen.scop.lower.state import LoweringState
from polygen.scop.lower.syntax import Node, text_of
from polygen.scop.model.expr import STORES, Call, Expr, Literal, Op, Summarized, assign, block, rewrite
from polygen.scop.model.types import INT, POINTER, Scalar

_ANY = Literal(INT, "0")


def summarize_call(
    state: LoweringState, exprs: ExpressionLowerer, call: Node, result: Node | None, accesses: list[Expr]
) -> Summarized:
    """The statement that makes a call, and stores its value in `result` if there is one."""
    arguments, touched = [], list[Expr]()
    for argument in statements_of(call.args):
        if (start := _find_own_variable(state, argument)) is None:
            arguments.append(exprs.lower_argument(argument))
            continue
        arguments.append(Op(POINTER, "&", (first := exprs.lower(start),)))
        if isinstance(first, RawAccess) and first.indices:  # so that a thread's copy has that element
            touched.append(Op(INT, "if", (_ANY, assign(exprs.lower_target(start), _ANY))))
    made: Expr = Call(
        state.syntax.scalar_type(call) if result else INT,
        call.name.name,
        tuple(arguments),
        False,
        "is defined in another file",
    )
    made = assign(exprs.lower_target(result), made) if result else made
    return Summarized(INT, "summarized", (block(*touched, *(rewrite(part, _blur) for part in accesses)), made))


def _find_own_variable(state: LoweringState, argument: Node) -> Node | None:
    """What a pointer points to, if that is a variable of which each thread could have a copy."""
    syntax, rewriter = state.syntax, state.rewriter
    if not isinstance(decay(syntax.type_of(argument)), Pointer) or isinstance(argument, c_ast.Constant):
        return None
    root = (lvalue := syntax.pointee_of(argument)).root
    if isinstance(root.type, Scalar) and root.is_automatic:
        return rewriter.name(root, argument)
    if lvalue.follows_pointer or not state.usage.is_local(root):
        return None
    if not isinstance(root.type, ArrayOf) or not isinstance(root.type.element, Scalar):
        message = f"'{text_of(argument)}' is a local struct or matrix, which a function from elsewhere cannot be given"
        raise syntax.refuse(argument, message, "call", "make it an array with one dimension")
    return c_ast.ArrayRef(argument, number(0, argument), argument.coord)


def _blur(node: Expr) -> Expr:
    """Keep a store's accesses, but not its arithmetic: the function may compute something else."""
    if not isinstance(node, Op) or node.op not in STORES:
        return node
    target, *values = node.operands
    return assign(target, Call(target.type, "summary", (*[target] * (node.op != "="), *values), False))
