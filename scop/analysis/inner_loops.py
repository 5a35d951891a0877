"""Decide whether a loop is better off inside a statement than as a nest of its own."""

from polygen.common.diagnostics import Unsupported
from polygen.scop.analysis.dependences import Dependences, carries, drop_carried, find_sccs, restrict_to
from polygen.scop.analysis.reductions import is_scattered_sum, match_update
from polygen.scop.model.scop import Scop, Statement, domain_of, source_loop


def check_inner_loops(scop: Scop, dependences: Dependences, *, fast_math: bool) -> None:
    """Raise `Unsupported` if no loop around such a loop is parallel, although that one might be if taken alone."""
    for statement in scop.statements:
        refusal = next((loop.refusal for loop in statement.inner_loops if loop.refusal), None)
        levels = range(statement.depth) if refusal else ()
        if refusal and not any(_is_parallel(scop, dependences, statement, k, fast_math=fast_math) for k in levels):
            cause = refusal.diagnostic
            message = f"{cause.message}, and no loop around this one is parallel"
            raise Unsupported(message, cause.span, cause.code, "it is tried on its own; explain shows the dependences")


def _is_parallel(scop: Scop, dependences: Dependences, statement: Statement, level: int, *, fast_math: bool) -> bool:
    """Whether a loop carries nothing but reductions, among the statements that are in a cycle with this one."""
    body = [
        s for s in scop.statements if s.depth > level and s.position[: level + 1] == statement.position[: level + 1]
    ]
    *outer, loop = (source_loop(body, k) for k in range(level + 1))
    cycles = find_sccs(body, drop_carried(outer, restrict_to(dependences.all, domain_of(body))))
    cycle = next(members for members in cycles if statement in members)
    for array, relation in dependences.by_array.items():
        if carries(loop, drop_carried(outer, restrict_to(relation, domain_of(cycle)))):
            users = [user for user in cycle if array in user.arrays]
            is_total = not array.rank and all(match_update(user, array, fast_math=fast_math) for user in users)
            if not is_total and not is_scattered_sum(users, array, fast_math=fast_math):
                return False
    return True
