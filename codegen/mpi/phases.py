"""Print the serial loops and the phases in them.

parallel      edge; post messages; interior; wait
the first     interior; wait for the halos of distributed arrays; edge
pipeline      for each strip: wait for upstream; compute; post.  Then wait for what flows back.
"""

from collections.abc import Sequence
from itertools import chain

from polygen.codegen.c import syntax
from polygen.codegen.c.expressions import format_control
from polygen.codegen.c.rendering import call_macro, format_block
from polygen.codegen.c.syntax import CExpr, array_literal
from polygen.codegen.c.volumes import print_volume
from polygen.codegen.mpi import messages
from polygen.codegen.mpi.scope import RankScope
from polygen.codegen.mpi.shares import SharePrinter
from polygen.codegen.mpi.strips import model_strip_length, name_strip_bounds, print_strip_loop
from polygen.common import sets
from polygen.schedule.analysis.workload import statement_weight
from polygen.schedule.ir.marks import Reduction
from polygen.schedule.mpi import costs
from polygen.schedule.mpi.axes import runs_along_rows
from polygen.schedule.mpi.halos import ReadOffsets
from polygen.schedule.mpi.model import Phase, SerialLoop, ValueRange, counter_name
from polygen.schedule.mpi.spread import Exchange, SpreadPlan
from polygen.schedule.transform.reduction import device_partial_type
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import source_loop


class PhasePrinter:
    def __init__(self, scope: RankScope, plan: SpreadPlan, shares: SharePrinter) -> None:
        self._scope, self._plan, self._shares, self._strip = scope, plan, shares, plan.strip
        self._counters: dict[str, str] = {}  # the labels of the serial loops around the current place

    def body(self, parts: Sequence[Phase | SerialLoop]) -> list[str]:
        lines: list[str] = []
        for part in parts:
            with self._scope.guard(Phase(part.statements, part.level).runs, lines) as inside:
                inside += self._serial(part) if isinstance(part, SerialLoop) else self._phase(part)
            lines += self._scope.call_if_spread("wait") if self._plan.early and part is self._plan.body[0] else []
        return lines

    def _serial(self, loop: SerialLoop) -> list[str]:
        scope, parameter = self._scope, counter_name(loop.level)
        ends = Phase(loop.statements, loop.level).ends_in_step(source_loop(loop.statements, loop.level))
        label = loop.statements[0].loops[loop.level] or "step"
        name = scope.names.for_loop(label, {text.code for text in scope.loops.values()})
        first, test = scope.value(ends.first), syntax.binary("<=", CExpr(name), scope.value(ends.last))
        counter, known, outer = sets.parameter(parameter), scope.known, self._counters
        scope.known = known.intersect(counter.ge_set(ends.first)).intersect(counter.le_set(ends.last)).coalesce()
        self._counters = outer | {parameter: label}
        with scope.bind({parameter: CExpr(name)}):
            lines = format_control(f"for (long {name} = {first}; {test}; {name}++)", self.body(loop.body))
        scope.known, self._counters = known, outer
        return lines

    def _phase(self, phase: Phase) -> list[str]:
        scope, exchange = self._scope, self._plan.exchanges.get(phase)
        box = f"{scope.of_layout(phase.layout, 'local')}." if phase.layout else ""
        if phase.directions:
            lines = self._pipeline(phase, exchange, box)
        elif exchange and exchange.overlaps:
            lines = self._edge_first(phase, exchange)
        else:
            early = self._plan.early if phase is self._plan.body[0] else None
            lines = self._interior_first(phase, early) if early else self._compute(phase, box)
            if exchange:
                lines += self._post(phase, exchange, messages.describe_for_peer(scope, exchange.messages))
        lines += scope.call_if_spread("wait") if exchange else []
        for reduction in phase.reductions:
            lines = self._reduce(phase, reduction, lines)
        return format_block("", [f"/* {_title(phase)} */", *lines])

    def _compute(self, phase: Phase, box: str) -> list[str]:
        share = self._shares.print(phase, box, self._counters)
        return [*self._scope.restore_exceptions(), *share, *self._scope.save_exceptions()]

    def _post(self, phase: Phase, exchange: Exchange, body: list[str], **members: object) -> list[str]:
        assert phase.layout is not None
        flow = f"{{{', '.join(map(str, phase.directions))}}}" if phase.directions else ""
        layout = self._scope.layout(phase.layout) if flow or members or exchange.halo.reach else ""
        values = {"layout": layout, "reach": exchange.halo.reach, "flow": flow, "is_pipelined": int(bool(flow))}
        return messages.print_peer_loop(self._scope, body, **values, **members)

    def _edge_first(self, phase: Phase, exchange: Exchange) -> list[str]:
        widths = [(side.width or 0) * (-1 if side.wraps else 1) for pair in exchange.halo.sides for side in pair]
        row_axis = next((k for k, axis in enumerate(phase.axes) if runs_along_rows(axis, phase.main)), -1)
        pieces, piece = map(self._scope.names.fixed, ("pieces", "piece"))
        description = messages.describe_for_peer(self._scope, exchange.messages)
        uncut, count = (f"{pieces}.{self._scope.member(name)}" for name in ("uncut", "count"))
        post = self._post(phase, exchange, description, uncut=uncut, is_rest=f"{piece} == {count}")
        return self._in_pieces(phase, "edge_first", widths=array_literal("int", widths), row_axis=row_axis, post=post)

    def _interior_first(self, phase: Phase, early: dict[Array, list[ReadOffsets]]) -> list[str]:
        owners, layout = self._plan.owners, self._scope.layout
        offsets = [(layout(owners[array]), array_literal("int", [*chain(*reads)])) for array, reads in early.items()]
        return self._in_pieces(phase, "interior_first", offsets=offsets, inner=self._scope.names.fixed("inner"))

    def _in_pieces(self, phase: Phase, macro: str, **values: object) -> list[str]:
        assert phase.layout is not None
        pieces, piece, blocks = *map(self._scope.names.fixed, ("pieces", "piece")), self._scope.layout(phase.layout)
        compute = self._compute(phase, f"{pieces}.{self._scope.member('boxes')}[{piece}].")
        values |= {name: self._scope.member(name) for name in ("count", "edges", "local")}
        return call_macro("mpi/phases", macro, blocks=blocks, pieces=pieces, piece=piece, compute=compute, **values)

    def _pipeline(self, phase: Phase, exchange: Exchange | None, box: str) -> list[str]:
        scope = self._scope
        with scope.bind(name_strip_bounds(scope.names)):
            body = self._compute(phase, box)
            if exchange:
                description = messages.describe_for_peer(scope, exchange.messages)
                before = self._post(phase, exchange, description, is_before=1)
                before += scope.call_if_spread("wait_for_upstream")
                body = [*before, *body, *self._post(phase, exchange, description)]
        if phase.strip is None:
            return body
        ends = phase.ends_in_step(phase.strip)
        first, last, extent = map(scope.value, (*ends, sets.shift(ends.last.sub(ends.first), 1)))
        length = self._strip_length(phase, extent)
        if unit := self._strip_unit(phase, extent):
            if first != syntax.FALSE:
                first = syntax.product([syntax.call(scope.helper("floor_div"), [first, unit]), unit])
            rounded = syntax.call("__polygen_mpi_round", [length, unit])
            length = syntax.total([length, unit]) if self._strip == 0 else rounded
        return print_strip_loop(scope.names, first, last, length, body)

    def _strip_unit(self, phase: Phase, extent: CExpr) -> CExpr | None:
        """Return the multiple at which strips start: the node's tile, or its group of rows."""
        if phase.layout and phase.is_factorization:
            return CExpr(self._scope.of_layout(phase.layout, "unit"))
        if self._strip is None and phase.has_strips_of_rows:
            return CExpr(f"({extent} >= {4 * costs.ROWS} ? {costs.ROWS} : 1)")
        return None

    def _strip_length(self, phase: Phase, extent: CExpr) -> CExpr:
        if self._strip is not None:
            return syntax.integer(self._strip) if self._strip else extent
        assert phase.layout is not None
        assert phase.strip is not None
        scope = self._scope
        instances = print_volume(scope, phase.in_step(phase.main).remove_divs(), "double")
        cost = statement_weight(phase.statements)
        work = syntax.binary("/", syntax.product([instances, syntax.integer(cost)]), CExpr(scope.ranks))
        along = [f"{scope.of_layout(phase.layout, 'parts')}[{k}]" for k, sign in enumerate(phase.directions) if sign]
        depth = CExpr(f"{' + '.join(along)} - {len(along)}" if along else "0")
        cuts_rows = runs_along_rows(phase.strip, phase.main)
        return model_strip_length(extent, work, depth, cuts_rows=cuts_rows, instance_cost=cost)

    def _reduce(self, phase: Phase, reduction: Reduction, step: list[str]) -> list[str]:
        """Wrap a step in a reduction. All ranks combine the partial results in one order, and get the same bits."""
        scope, array = self._scope, reduction.array
        users = [statement for statement in phase.statements if array in statement.arrays]
        places = sets.unite(phase.in_step(user).apply(user.accessed_elements(array)) for user in users)
        lines: list[str] = []

        def print_total() -> CExpr:
            indices = [scope.value(ValueRange.of(places, k).first) for k in range(array.rank)]
            return scope.element(scope.stand_ins.get(array, array), indices)

        # The value from before the step must count once. The other operators are idempotent, so every rank keeps it.
        if reduction.operator in ("+", "*", "^"):
            with scope.guard(places.params(), lines) as inside:
                identity = f"{print_total()} = {int(reduction.operator == '*')};"
                inside += format_control(f"if ({scope.ranks} > 1 && __polygen_mpi_rank())", [identity])
        lines += step
        with scope.guard(places.params(), lines) as inside:
            inside += format_block(f"if ({scope.ranks} > 1)", self._combine_partials(reduction, print_total()))
        return lines

    def _combine_partials(self, reduction: Reduction, total: CExpr) -> list[str]:
        scope, operator, element = self._scope, reduction.operator, reduction.array.element.name
        partials, other = map(scope.names.fixed, ("partials", "other"))
        result, term, wide = f"{partials}[0]", f"{partials}[{other}]", device_partial_type(reduction).name
        if operator in ("min", "max"):
            combined = f"{term} {'<' if operator == 'min' else '>'} {result} ? {term} : {result}"
        else:
            combined = f"({element})(({wide}){result} {operator} ({wide}){term})"
        return [
            f"{element} {partials}[{scope.ranks}];",
            f"__polygen_mpi_all_gather(&{total}, {partials}, sizeof *{partials});",
            *scope.restore_exceptions(),
            *format_control(f"for (int {other} = 1; {other} < {scope.ranks}; {other}++)", [f"{result} = {combined};"]),
            f"__polygen_mpi_update(&{total}, {partials}, sizeof *{partials});",
            *scope.save_exceptions(),
        ]


def _title(phase: Phase) -> str:
    lines = list(dict.fromkeys(statement.span.line for statement in phase.statements if statement.span))
    where = f"Line {lines[0]}" if len(lines) == 1 else f"Lines {min(lines)} to {max(lines)}" if lines else "A step"
    return f"{where}, {phase.manner}."
