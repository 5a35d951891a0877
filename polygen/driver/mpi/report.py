"""The report's entries for spread nests and for `@communicate` blocks."""

from collections.abc import Sequence
from typing import Any

from polygen.common.diagnostics import printable
from polygen.driver.report import DONE_KEYS, EXECUTIONS, describe_nest
from polygen.schedule.mpi.communicate.plan import BlockPlan
from polygen.schedule.mpi.spread import SpreadPlan
from polygen.schedule.planning.config import Config
from polygen.schedule.planning.execution import Execution, merge_executions, shared_levels
from polygen.schedule.planning.problem import Plan, Problem
from polygen.scop.analysis.dependences import Dependences


def describe_spread(plan: SpreadPlan, shares: Sequence[dict[str, Any]], remarks: Sequence[str]) -> dict[str, Any]:
    """Return the entry of a spread nest. `shares` are the entries of a rank's part of each step."""
    facts = describe_nest(Problem(plan.scop, Dependences({}, {}), Config(), False, False), Plan(None, 0))
    totals = {printable(reduction.array.label) for phase in plan.phases for reduction in phase.reductions}
    launches = " + ".join(share["launches"] for share in shares if share["offloaded"])
    kernels = sum(share.get("kernels", 0) for share in shares)
    all_remarks = [*map(printable, [*plan.remarks, *remarks]), *(text for share in shares for text in share["remarks"])]
    return facts | {
        **{key: any(share[key] for share in shares) for key in DONE_KEYS},
        **({"kernels": kernels, "launches": f"{launches} in each step"} if kernels else {}),
        "reductions": sorted(totals.union(*(share["reductions"] for share in shares))),
        "spread": any(phase.is_concurrent for phase in plan.phases),
        "pipelined": any(phase.strip for phase in plan.phases),
        "overlapped": bool(plan.early) or any(exchange.overlaps for exchange in plan.exchanges.values()),
        "distributed": list(dict.fromkeys(printable(array.label) for array in plan.owners)),
        "remarks": list(dict.fromkeys(all_remarks)),
        EXECUTIONS: merge_executions([_over_ranks(plan), *(share[EXECUTIONS] for share in shares)]),
    }


def _over_ranks(plan: SpreadPlan) -> dict[str, Execution]:
    """The loops whose blocks go to different ranks are parallel, if those ranks work at the same time."""
    return {
        s.name: Execution(shared_levels(s, phase.axes if phase.is_concurrent else (), phase.outer), is_transformed=True)
        for phase in plan.phases
        for s in (phase.statements if phase.axes else ())
    }


def describe_block(plan: BlockPlan) -> dict[str, Any]:
    block, check = plan.block, plan.set_check
    transfers = [
        {
            "line": transfer.span.line,
            "pattern": route.kind if route else "messages",
            "reduction": transfer.operator,
            "affine": transfer.is_exact,
        }
        for transfer, route in zip(block.transfers, plan.routes, strict=True)
    ]
    return {
        "line": block.span.line,
        "transfers": transfers,
        "knowledge": "sender" if check.is_taken_to_differ else "compared" if check else "global",
        "votes": plan.checks_uniformity,
        "tests_shapes": bool(plan.shape_check),
        "tests_collisions": plan.may_collide or bool(check),
    }
