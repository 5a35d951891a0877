"""The Sunway strategy: which bands go to the mesh. `mesh_kernel` builds each one that does."""

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from polygen.schedule import tree
from polygen.schedule.bands import Band
from polygen.schedule.fusion import Group, group_bands
from polygen.schedule.machine import Mesh
from polygen.schedule.marks import Offload
from polygen.schedule.problem import Plan, Problem
from polygen.schedule.targets.mesh_kernel import offload
from polygen.schedule.transform.mesh import NotOffloadable
from polygen.schedule.transform.temporaries import allocate
from polygen.schedule.tree import Node
from polygen.scop.analysis.dependences import left_by
from polygen.scop.model.expr import Array

# A spawn and join take tens of microseconds, in which the management core runs about this many instances.
_LEAST_WORK = 100_000


def plan(problem: Problem, bands: list[Band], mesh: Mesh) -> Plan:
    scop = problem.scop
    host = _Host(problem, mesh)
    node = host.bands(isl.Schedule.from_domain(scop.domain).get_root().child(0), bands, problem.dependences.all)
    if not tree.marks_in(node.get_schedule(), Offload):
        return Plan(None, 0, host.remarks)
    for array in scop.arrays:
        if array.is_temporary and array not in host.kept_on_mesh:
            node = allocate(node, [statement for statement in scop.statements if array in statement.arrays], array)
    return Plan(node.get_schedule(), 0 if problem.always_transform else _LEAST_WORK, host.remarks)


class _Host:
    """Walks the loops that stay on the management core."""

    def __init__(self, problem: Problem, mesh: Mesh) -> None:
        self._problem, self._mesh = problem, mesh
        self.remarks: list[str] = []
        self.kept_on_mesh: set[Array] = set()

    def bands(self, leaf: Node, bands: Sequence[Band], dependences: isl.UnionMap) -> Node:
        groups = group_bands(bands, dependences, fuse=self._problem.config.fuse != 0)
        return self._groups(leaf, groups, dependences)

    def _groups(self, leaf: Node, groups: Sequence[Group], dependences: isl.UnionMap) -> Node:
        return tree.in_sequence(leaf, groups, lambda g: g.statements, lambda at, g: self._group(at, g, dependences))

    def _group(self, leaf: Node, group: Group, dependences: isl.UnionMap) -> Node:
        band = group.parts[0]
        if group.shared:
            try:
                node, temporaries = offload(leaf, group, self._problem, self._mesh)
            except NotOffloadable as why:
                if len(group.parts) > 1:
                    return self._groups(leaf, group_bands(group.parts, dependences, fuse=False), dependences)
                self._stays(band, str(why))
                return band.planted(leaf)
            self.kept_on_mesh |= temporaries
            return node
        if not band.loops:
            return self.bands(leaf, band.inner, dependences)
        if len(band.loops) == 1 and not band.has_inner_loops:
            self._stays(band, "every loop around it carries a dependence")
            return band.planted(leaf)
        inside = left_by(band.loops[:1], band.among(dependences))
        rest = replace(band, loops=band.loops[1:])
        return tree.below_band(leaf, band.loops[:1], lambda at: self.bands(at, rest.distributed(inside), inside))

    def _stays(self, band: Band, why: str) -> None:
        span = band.statements[0].span
        self.remarks.append(f"the statement at line {span.line if span else '?'} stays on the MPE: {why}")
