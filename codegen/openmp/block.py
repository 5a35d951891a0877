"""Print a nest's block for a CPU. Everything stays inside it, and it calls only the output's prologue."""

from dataclasses import replace

from polygen.codegen.c.heap import BufferArena
from polygen.codegen.c.nest import print_nest_block
from polygen.codegen.c.scope import CodeScope
from polygen.codegen.openmp.printer import OpenMpPrinter
from polygen.codegen.openmp.thread_team import ThreadTeam
from polygen.schedule.planning.problem import Plan, Problem

_BYTES_PER_INSTANCE = 2  # that can be cleared in the time which a micro-kernel saves on one


def generate(problem: Problem, plan: Plan) -> list[str]:
    """Return the block that replaces the nest."""
    assert plan.schedule is not None
    scope = CodeScope(problem.scop)
    team = ThreadTeam(scope)
    printer = OpenMpPrinter(scope, BufferArena(scope, is_frugal=not problem.always_transform), team)
    loops = team.open_around(printer.print(plan.schedule))
    conditions = [] if problem.always_transform else team.test_enough_tiles(plan.schedule)
    if plan.least_work:  # clearing the panels takes time too
        plan = replace(plan, least_work=plan.least_work + printer.heap.thread_bytes // _BYTES_PER_INSTANCE)
    return print_nest_block(scope, loops, plan, printer.heap, conditions, team.size(plan.least_threaded_work))
