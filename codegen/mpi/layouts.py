"""Print the calls that cut a layout into a block for each rank."""

from polygen.codegen.c import syntax
from polygen.codegen.c.rendering import format_block
from polygen.codegen.c.syntax import CExpr, array_literal
from polygen.codegen.c.volumes import print_volume
from polygen.codegen.mpi.scope import RankScope
from polygen.common import sets
from polygen.schedule.ir import tree
from polygen.schedule.mpi.model import RankLayout, ValueRange
from polygen.schedule.mpi.spread import SpreadPlan
from polygen.schedule.mpi.strips import restrict_to_range

_SAMPLES = 64  # as `polygen_weighted_cut` in the runtime expects
_SLICE = "slice"


def print_layout(scope: RankScope, plan: SpreadPlan, layout: RankLayout) -> list[str]:
    ends = [bounds.everywhere() for bounds in layout.ends]
    box, costs = scope.box(ends), array_literal("double", plan.face_costs(layout))
    head = f"struct __polygen_mpi_layout *const {scope.layout(layout)} ="
    if home := plan.home_of(layout):
        owners, dimensions = scope.layout(home[0]), array_literal("int", home[1])
        return [f"{head} __polygen_mpi_lay_out_like({owners}, {layout.axes}, {box}, {dimensions}, {costs});"]
    unit = plan.unit_of(layout)
    lines, weights = _weights(scope, plan, layout, ends[0])
    return [*lines, f"{head} __polygen_mpi_lay_out({scope.ranks}, {layout.axes}, {box}, {costs}, {weights}, {unit});"]


def _weights(scope: RankScope, plan: SpreadPlan, layout: RankLayout, ends: ValueRange) -> tuple[list[str], str]:
    """Print samples of the work along the first axis, if it varies. Then blocks get equal work, not equal length."""
    phases = [phase for phase in plan.phases if phase.layout is layout]
    deepest = max(phase.main.depth for phase in phases)
    heavy = [(s, phase) for phase in phases for s in phase.statements if s.depth == deepest]
    if all(statement.domain.remove_divs().is_box() for statement, _ in heavy):
        return [], "0"
    weights = scope.names.of((layout, "weights"), "weights")
    sample, at = map(scope.names.fixed, ("sample", _SLICE))
    here = sets.parameter(_SLICE)
    with scope.bind({_SLICE: CExpr(at)}):
        slices = (restrict_to_range(s.domain, tree.loop_for(phase.axes[0], s), here, here) for s, phase in heavy)
        work = syntax.total(print_volume(scope, points.remove_divs(), "double") for points in slices)
    length = scope.value(sets.shift(ends.last.sub(ends.first), 1)).at(syntax.UNARY)
    middle = CExpr(f"{length} * (2 * {sample} + 1) / {2 * _SAMPLES}", syntax.UNARY - 1)
    place = syntax.total([scope.value(ends.first), middle])
    body = [f"const long {at} = {place};", f"{weights}[{sample}] = {work};"]
    loop = format_block(f"for (int {sample} = 0; {sample} < {_SAMPLES}; {sample}++)", body)
    return [f"double {weights}[{_SAMPLES}];", *loop], weights
