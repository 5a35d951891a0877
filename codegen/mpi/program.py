"""The block that replaces a spread nest: agree, lay out, run the steps with their messages, gather."""

import islpy as isl

from polygen.codegen import syntax
from polygen.codegen.affine import Site
from polygen.codegen.expressions import headed
from polygen.codegen.heap import Heap
from polygen.codegen.mpi import messages, storage
from polygen.codegen.mpi.layouts import laid_out
from polygen.codegen.mpi.scope import RankScope, listed
from polygen.codegen.mpi.shares import ForNode, Shares
from polygen.codegen.mpi.steps import Steps
from polygen.codegen.nest import nest_block
from polygen.codegen.registers import with_addressable_variables
from polygen.codegen.rendering import braced
from polygen.codegen.syntax import Text
from polygen.codegen.volumes import volume, work
from polygen.common import sets
from polygen.schedule.cost.cpu_sizes import weight
from polygen.schedule.mpi import costs
from polygen.schedule.mpi.spread import Spread
from polygen.schedule.problem import Plan
from polygen.scop.model.expr import Invariant, walk


def generate(plan: Spread, for_node: ForNode, strip: int | None, *, always_transform: bool, is_c99: bool) -> list[str]:
    distributed = [own.array for own in plan.distributed]
    scope = RankScope(storage.with_handles(plan.scop, distributed))
    shares = Shares(scope, plan, for_node)
    lines = [storage.shaped(scope, array) for array in distributed]
    lines += [line for own in plan.distributed for line in storage.opened(scope, own)]
    lines += [line for layout in plan.layouts for line in laid_out(scope, plan, layout)]
    lines += [line for own in plan.distributed for line in storage.grown(scope, own)]
    lines += [line for array in distributed for line in storage.in_view(scope, array)]
    lines += [line for array in plan.lasting_temporaries for line in storage.declared(scope, array)]
    lines += messages.exchanged(scope, plan.inputs, waits=not plan.early)
    lines += Steps(scope, plan, shares, strip).body(plan.body)
    lines += messages.exchanged(scope, plan.outputs)
    lines += messages.gathered(scope, plan.results)
    lines += messages.wait(scope, "flush")
    lines += [f"__builtin_free({scope.layout(layout)});" for layout in plan.layouts]

    def entering(is_safe: Text) -> list[str]:
        is_safe = syntax.all_of([is_safe, *(storage.exist(scope, *own) for own in plan.doubtful)])
        if not distributed:
            return _agreement(scope, plan, is_safe, always_transform)
        touches = Site.at_entry(scope.affine, sets.ALWAYS).condition(storage.touches(plan.scop, distributed))
        why = f"the loops at line {plan.scop.span.line} use a distributed array, and fail a safety test"
        unsafe = syntax.all_of([syntax.prefix("!", is_safe), touches])
        refusal = headed(f"if ({unsafe})", [f'polygen_mpi_fail("{why}");']) if is_safe != syntax.TRUE else []
        return [*refusal, f"const int {scope.ranks} = polygen_mpi_join();"]

    block = nest_block(scope, lines, Heap(scope), Plan(None, 0), [], syntax.TRUE, is_c99=is_c99, entering=entering)
    return with_addressable_variables(shares.put_in(block), plan.scop, scope.names)


def _agreement(scope: RankScope, plan: Spread, is_safe: Text, always_transform: bool) -> list[str]:
    """Whether it is worth it depends on the sizes alone, so that a small nest costs no message."""
    scop = scope.scop
    holds = Site.at_entry(scope.affine, sets.ALWAYS).condition(scop.checks.holds)
    is_large = syntax.TRUE if always_transform else syntax.binary(">=", work(scope), _least_work(scope, plan))
    is_worth_it, lines = syntax.all_of([holds, is_large]), []
    values = [scope.variable(parameter.name) for parameter in scop.parameters]
    if scop.surroundings.knows_its_rank:
        digest, wanted = scope.names.fixed("digest"), syntax.all_of([is_worth_it, is_safe, Text("polygen_mpi_start()")])
        lines = [f"long {digest} = 0;", *braced(f"if ({wanted})", _digested(scope, plan, digest))]
        values.append(Text(digest))
    entry = f"polygen_mpi_enter({is_worth_it}, {is_safe}, {len(values)}, {listed('long', values)})"
    return [*lines, f"const int {scope.ranks} = {entry};"]


def _digested(scope: RankScope, plan: Spread, digest: str) -> list[str]:
    """A program that asks for its rank may well have other data on each. Then each has to run the nest alone."""
    nodes = (node for statement in plan.scop.statements for node in walk(statement.body))
    constants = {node.text: node for node in nodes if isinstance(node, Invariant)}.values()
    numbers = [syntax.cast("double", scope.invariant(own)) for own in constants]
    scans = [line for array, elements in plan.sure_inputs for line in messages.included(scope, array, elements)]
    return [*scans, f"{digest} = polygen_mpi_digest({len(numbers)}, {listed('double', numbers)});"]


def _least_work(scope: RankScope, plan: Spread) -> Text:
    each = weight(plan.scop.statements)
    waiting = [phase for phase in plan.phases if phase.level and (phase in plan.exchanges or phase.reductions)]
    steps: list[isl.Set] = [phase.values(phase.outer).remove_divs() for phase in waiting]
    volumes = [volume(scope, own, "double") for own in steps]
    terms = (
        syntax.product([syntax.integer(volumes.count(own) * max(1, costs.STEP // each)), own])
        for own in dict.fromkeys(volumes)
    )
    return syntax.total([syntax.integer(costs.NEST // each), *terms])
