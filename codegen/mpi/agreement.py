"""Print a spread nest's entry, where the ranks find out whether they are at the same nest with the same input."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import takewhile

import islpy as isl

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import ExpressionPrinter, format_control
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.scans import print_scan, sweep_around
from polygen.codegen.c.syntax import CExpr, array_literal
from polygen.codegen.c.volumes import print_volume, print_work
from polygen.codegen.mpi import messages, storage
from polygen.codegen.mpi.locations import SYNC_TIMEOUTS, name_of, print_digest
from polygen.codegen.mpi.scope import RankScope
from polygen.common import sets
from polygen.schedule.analysis.workload import statement_weight
from polygen.schedule.mpi import costs
from polygen.schedule.mpi.inputs import affordable_bytes
from polygen.schedule.mpi.spread import SpreadPlan, is_marked
from polygen.scop.model.expr import Access, Invariant, walk
from polygen.scop.model.types import LONG, Scalar

_MAX_ROW_LEVELS = 2  # of pointers, for a row's number to tell it from all others


def hashed_size(scalar: Scalar, size: str = "") -> str:
    """Return a size as the runtime's `hash_number` takes it: negative for a type with padding."""
    return "-" * scalar.name.startswith("long double") + (size or str(scalar.size))


def print_handshake(scope: RankScope, plan: SpreadPlan, number: int, is_worth_it: CExpr, is_safe: CExpr) -> list[str]:
    """Print the handshake that sets how many ranks share the nest: all or 1. A small nest costs no message."""
    where, marked = syntax.string(name_of(plan.scop.span)), int(is_marked(plan.scop, plan.options))
    arguments = f"{where}, {number}, {marked}, {is_safe}, {print_digest(scope.sizes())}"
    call = f"__polygen_mpi_begin_handshake({arguments})"
    body = [*_checksum(scope, plan), f"{scope.ranks} = __polygen_mpi_finish_handshake();"]
    return [f"int {scope.ranks} = 1;", *format_block(f"if ({syntax.all_of([is_worth_it, CExpr(call)])})", body)]


def print_uniformity_check(scope: RankScope, plan: SpreadPlan, number: int, runs: CExpr, is_safe: CExpr) -> list[str]:
    """Print the entry of a nest on distributed arrays, which stops the program unless the ranks agree."""
    arrays, span = list(plan.owners), plan.scop.span
    when_used = sets.unite(s.domain.params() for s in plan.scop.statements if set(arrays) & set(s.arrays))
    touches = scope.entry_point(sets.ALWAYS).condition(when_used)
    why = f"the loops at line {span.line} use a distributed array, and fail a safety test"
    unsafe = syntax.all_of([syntax.prefix("!", is_safe), touches])
    lines = format_control(f"if ({unsafe})", [f'__polygen_mpi_fail("{why}");']) if is_safe != syntax.TRUE else []
    kind = syntax.string(f"nest on the distributed array '{storage.handle_of(arrays[0])}'")
    seconds = SYNC_TIMEOUTS[plan.scop.surroundings.reached()]
    lines.append(f"__polygen_mpi_begin_sync({syntax.string(name_of(span))}, {kind}, {number}, {seconds});")
    checks = [f'__polygen_mpi_check_array({handle}, "{handle}");' for handle in map(storage.handle_of, arrays)]
    checks += _checksum(scope, plan)
    lines += checks if runs == syntax.TRUE else format_block(f"if ({runs})", checks)
    lines.append(f"const int {scope.ranks} = __polygen_mpi_require_uniform({print_digest([*scope.sizes(), runs])});")
    release = format_control(f"if ({syntax.prefix('!', runs)})", ["__polygen_mpi_release();"])
    return lines if runs == syntax.TRUE else lines + release


def is_large(scope: RankScope, plan: SpreadPlan, *, counts_checksum: bool) -> CExpr:
    """Print the test that the work outweighs the cost of spreading it. It depends on the sizes alone."""
    cost = statement_weight(plan.scop.statements)
    waiting = [phase for phase in plan.phases if phase.level and (phase in plan.exchanges or phase.reductions)]
    volumes = [print_volume(scope, phase.values(phase.outer).remove_divs(), "double") for phase in waiting]
    step = max(1, costs.STEP // cost)
    terms = [syntax.product([syntax.integer(count * step), steps]) for steps, count in Counter(volumes).items()]
    tests = [syntax.binary(">=", print_work(scope), syntax.total([syntax.integer(costs.NEST // cost), *terms]))]
    sizes = _input_sizes(scope, plan) if counts_checksum else ()
    if checked := [syntax.product([syntax.integer(size), count]) for size, count in sizes]:
        affordable = syntax.product([CExpr(f"{affordable_bytes(plan.scop):.3g}"), print_work(scope)])
        tests.append(syntax.binary(">=", affordable, syntax.total(checked)))
    return syntax.all_of(tests)


def _checksum(scope: RankScope, plan: SpreadPlan) -> list[str]:
    """Print the calls that add to the checksum all that the result depends on, other than the sizes."""
    nodes = (node for statement in plan.scop.statements for node in walk(statement.body))
    lines = ["__polygen_mpi_check_grid();"]
    for value in {node.text: node for node in nodes if isinstance(node, Invariant)}.values():
        copy = f"({value.type.name}){{{scope.invariant(value)}}}"
        lines.append(f"__polygen_mpi_check_value(&{copy}, {hashed_size(value.type)});")
    for array, pieces in plan.checked.elements.items():
        # Runs are put in the order of their addresses, which is one order only for one layout.
        if array.rank > 1 and not array.pointer_rank:
            pitches = array_literal("long", scope.pitches(array))
            lines.append(f"__polygen_mpi_check_value({pitches}, {array.rank * LONG.size});")
        number = scope.scop.arrays.index(array) if array.pointer_rank <= _MAX_ROW_LEVELS else -1
        for piece in pieces:
            lines += messages.print_runs(scope, array, piece, "check_elements", number, hashed_size(array.element))
    for extent in plan.checked.indirect:
        lines += print_scan(
            scope, extent.when, sweep_around(scope, extent.sweeps, partial(_check_element, extent.first))
        )
    for number, variable in enumerate(_variables(scope, plan), len(scope.scop.arrays)):
        lines.append(f"__polygen_mpi_check_elements({number}, 0, &{variable}, 1, sizeof {variable}, 1);")
    return lines


def _check_element(access: Access, printer: ExpressionPrinter) -> list[str]:
    return [f"__polygen_mpi_check_value({printer.address(access)}, {hashed_size(access.type)});"]


def _variables(scope: RankScope, plan: SpreadPlan) -> list[str]:
    """Return the variables that the checksum reads whole."""
    arrays = plan.checked.whole
    members = (len(list(takewhile(lambda step: isinstance(step, str), array.steps))) for array in arrays)
    variables = (scope.element(array, [], count).code for array, count in zip(arrays, members, strict=True))
    return list(dict.fromkeys([*variables, *scope.scop.surroundings.read_by_calls]))


def _input_sizes(scope: RankScope, plan: SpreadPlan) -> Iterator[tuple[int, CExpr]]:
    """Estimate what the checksum reads, as pairs of an element's bytes and a count."""
    for array, pieces in plan.checked.elements.items():
        if array.rank:
            elements = sets.unite(piece.remove_divs() for piece in pieces)
            yield array.element.size, print_volume(scope, _without_dependent_axes(elements), "double")
    for extent in plan.checked.indirect:
        yield LONG.size, print_volume(scope, extent.when.remove_divs(), "double")
    for variable in _variables(scope, plan):
        yield 1, syntax.prefix("sizeof ", CExpr(variable))


def _without_dependent_axes(points: isl.Set) -> isl.Set:
    """Drop the axes that others determine, so that a diagonal counts as a line and not as the square around it."""
    for axis in reversed(range(points.dim(sets.SET))):
        others = isl.Map.from_domain(points).move_dims(sets.OUT, 0, sets.IN, axis, 1)
        points = others.domain() if others.is_single_valued() else points
    return points
