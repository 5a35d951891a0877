"""Print the block that replaces a spread nest: agree, lay out, run the steps with their messages, gather."""

from collections.abc import Callable

from polygen.codegen.c import syntax
from polygen.codegen.c.nest import print_nest_block
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.syntax import CExpr
from polygen.codegen.mpi import agreement, messages, storage
from polygen.codegen.mpi.layouts import print_layout
from polygen.codegen.mpi.locations import number_of
from polygen.codegen.mpi.phases import PhasePrinter
from polygen.codegen.mpi.scope import RankScope
from polygen.codegen.mpi.shares import CompileShare, SharePrinter
from polygen.common import sets
from polygen.schedule.mpi.spread import SpreadPlan


def print_spread_nest(
    plan: SpreadPlan, compile_share: CompileShare, sums_vary: Callable[[], bool], *, is_c99: bool
) -> list[str]:
    """Print the block. `sums_vary` tells whether threads add a sum in no fixed order, in the shares printed so far."""
    distributed = list(plan.owners)
    scope = RankScope(storage.with_handles(plan.scop, distributed))
    shares = SharePrinter(scope, plan, compile_share)

    def call_if_shared(function: str) -> list[str]:
        return [f"__polygen_mpi_{function}();"] if distributed else scope.call_if_spread(function)

    lines = [*call_if_shared("begin_share"), *scope.save_exceptions()]
    lines += [storage.print_shape(scope, array) for array in distributed]
    lines += [storage.declare_owners(scope, array, owners) for array, owners in plan.owners.items()]
    lines += [line for layout in plan.layouts for line in print_layout(scope, plan, layout)]
    lines += [line for footprint in plan.footprints for line in storage.print_growth(scope, footprint)]
    lines += [line for array in distributed for line in storage.declare_view(scope, array)]
    lines += [line for array in plan.lasting_temporaries for line in storage.declare_temporary(scope, array)]
    lines += messages.print_exchange(scope, plan.inputs, waits=not plan.early)
    lines += PhasePrinter(scope, plan, shares).body(plan.body)
    lines += messages.print_exchange(scope, plan.outputs)
    lines += messages.print_gather(scope, plan.results)
    lines += [*scope.restore_exceptions(), *call_if_shared("end_share")]
    lines += [f"__polygen_mpi_discard({scope.layout(layout)});" for layout in plan.layouts]
    number = number_of(plan.scop.span, *lines, *(statement.text for statement in plan.scop.statements))
    is_large = syntax.TRUE
    if not plan.options.always_transform and not distributed:
        # A sum that is large enough for threads is spread whatever its checksum costs, so all ranks get the same bits.
        is_large = agreement.is_large(scope, plan, counts_checksum=not sums_vary())

    def print_entry(runs: CExpr) -> list[str]:
        declaration = scope.save_exceptions(declares=True)
        is_safe = syntax.all_of([runs, *(storage.print_bounds_test(scope, *store) for store in plan.may_stores)])
        if distributed:
            agree = agreement.print_uniformity_check(scope, plan, number, runs, is_safe)
        else:
            holds = scope.entry_point(sets.ALWAYS).condition(scope.scop.checks.holds)
            is_worth_it = syntax.all_of([holds, is_large])
            agree = agreement.print_handshake(scope, plan, number, is_worth_it, is_safe)
        return [*declaration, *agree, *scope.restore_exceptions()]

    block = print_nest_block(scope, lines, is_c99=is_c99, entering=print_entry)
    return _copy_registers(scope, shares.insert_blocks(block))


def _copy_registers(scope: RankScope, block: list[str]) -> list[str]:
    """Let a block take the addresses of the user's `register` variables, by working on copies of the same names."""
    if not (registers := scope.scop.surroundings.registers):
        return block
    copies = {name: scope.names.fixed(f"{name}_outside") for name in registers}
    changed = [name for name, is_written in registers.items() if is_written]
    inner = [f"__typeof__({copy}) {name} = {copy};" for name, copy in copies.items()]
    inner += [*block, *(f"{copies[name]} = {name};" for name in changed)]
    outer = [f"__typeof__({name}) {copy} = {name};" for name, copy in copies.items()]
    return format_block("", [*outer, *format_block("", inner), *(f"{name} = {copies[name]};" for name in changed)])
