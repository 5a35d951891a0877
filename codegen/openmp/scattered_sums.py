"""Print the sums that each thread keeps for an array whose elements data picks. See `runtime/host/sums.h`."""

from collections.abc import Sequence

from polygen.codegen.c import syntax
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.c.volumes import print_work
from polygen.schedule.analysis.workload import statement_weight
from polygen.schedule.ir.marks import Reduction, address
from polygen.scop.model.expr import Access, Array, Call, Expr, Literal, Op, rewrite
from polygen.scop.model.types import INT, POINTER, Scalar, unsigned_of

_BYTES_PER_INSTANCE = 8  # that a thread's copy may have, for each simple statement that the nest runs


class ScatteredSums:
    """The scattered sums among the reductions of one parallel loop."""

    def __init__(self, scope: CodeScope, reductions: Sequence[Reduction]) -> None:
        scattered = {array for statement in scope.scop.statements for array in statement.scattered}
        self._scope, self.arrays = scope, [array for _, array in reductions if array in scattered]

    def _sums_of(self, array: Array) -> str:
        return self._scope.names.of((array, "sums"), f"{array.label}_sums")

    def redirect(self, body: Expr) -> Expr:
        """A statement that adds to the thread's own sums."""

        def change(node: Expr) -> Expr:
            if not isinstance(node, Access) or node.array not in self.arrays:
                return node
            # A part of a signed sum could overflow where the total does not.
            scalar = unsigned_of(node.type) if node.type.is_integer else node.type
            operands = Literal(POINTER, f"&{self._sums_of(node.array)}"), address(node), *_describe(scalar)
            slot = Call(POINTER, self._scope.helper("slot"), operands, True)
            return Op(scalar, "*", (Op(Scalar(f"{scalar.name} *", "unsigned", 8, 4), "cast", (slot,)),))

        return rewrite(body, change) if self.arrays else body

    def around(self, loop: list[str]) -> list[str]:
        """Open the sums before a worksharing loop that ends without a barrier, and add them up after it."""
        scope, opening, closing = self._scope, [], []
        for array in self.arrays:
            weight = syntax.integer(_BYTES_PER_INSTANCE * statement_weight(scope.scop.statements))
            origin, limit = (
                scope.address(array, [syntax.FALSE] * array.rank),
                syntax.product([weight, print_work(scope)]),
            )
            opening.append(
                f"struct {scope.helper('sums')} {self._sums_of(array)} = {scope.support('open_sums', origin, limit)};"
            )
            arguments = (CExpr(operand.text) for operand in _describe(array.element))
            closing.append(f"{scope.support('close_sums', CExpr(f'&{self._sums_of(array)}'), *arguments)};")
        ending = ["#pragma omp barrier", "#pragma omp critical(polygen_sum)", *format_block("", closing)]
        return [*opening, *loop, *ending] if self.arrays else loop


def _describe(scalar: Scalar) -> tuple[Literal, Literal]:
    return Literal(INT, str(scalar.size)), Literal(INT, str(int(not scalar.is_integer)))
