"""Give each temporary storage, as deep in the tree as its values allow and so as small as it can be."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.schedule.analysis.footprints import Visit, box_side_of, footprint_of
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Buffer, Parallel, Simd, Storage, TaskWavefront, ThreadTeamRegion, TileGroup
from polygen.schedule.ir.tree import Kind, Loop, Node
from polygen.scop.analysis.dependences import Dependences, carries
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Scop, Statement, domain_of

_TRANSPARENT = Parallel, TaskWavefront, Simd, ThreadTeamRegion, TileGroup
_CONFLICTING_BYTES = 1024  # between rows, at which a column falls into at most four sets


def place_temporaries(schedule: isl.Schedule, scop: Scop, dependences: Dependences, *, line: int = 0) -> isl.Schedule:
    """Rows and planes that would all start in the same sets of a cache are made longer by its `line`, in bytes."""
    for array in scop.arrays:
        users = [statement for statement in scop.statements if array in statement.arrays]
        if array.is_temporary and not _is_allocated(schedule, users, array):
            flow = dependences.flow.get(array, sets.union_map([]))
            schedule = allocate(
                _deepest_scope(schedule.get_root().child(0), users, flow), users, array, line
            ).get_schedule()
    return schedule


def _is_allocated(schedule: isl.Schedule, users: list[Statement], array: Array) -> bool:
    """Whether one buffer serves all its accesses already, with nothing copied in or out."""
    marks = [(node, tree.mark_of(node)) for node in tree.descendants(schedule.get_root())]
    storages = ((node, mark) for node, mark in marks if isinstance(mark, Storage))
    match [(node, mark.added, b.serves) for node, mark in storages for b in mark.buffers if b.replaces is array]:
        case [(node, (), None)]:
            return domain_of(users).is_subset(node.get_domain())
    return False


def _deepest_scope(node: Node, users: list[Statement], flow: isl.UnionMap) -> Node:
    """The lowest node that all users are under, such that no value lives from one visit of it to the next."""
    scope, instances = node, domain_of(users)
    while node.has_children():
        kind, mark = sets.kind_of(node), tree.mark_of(node)
        if kind in (Kind.sequence, Kind.set):
            holder = next((c for c in tree.children(node) if instances.is_subset(c.filter_get_filter())), None)
            if holder is None:
                break
            scope = node = holder.child(0)
        elif kind == Kind.band and not any(carries(loop, flow) for loop in tree.loops_of(node)):
            scope = node = node.child(0)
        elif isinstance(mark, _TRANSPARENT) or (isinstance(mark, Storage) and not mark.added):
            node = node.child(0)
        else:  # added statements may read the temporary, so it must exist above them
            break
    return scope


def allocate(node: Node, users: Collection[Statement], array: Array, line: int = 0) -> Node:
    """Declare a temporary at `node`."""
    buffer, size = make_buffer(node, users, array), array.element.size
    sizes = [*buffer.sizes]
    for position in reversed(range(len(sizes) if line else 0)):
        if not isinstance(length := sizes[position], int):
            break
        if length * size % _CONFLICTING_BYTES == 0 and any(not isinstance(n, int) or n > 1 for n in sizes[:position]):
            length += max(1, line // size)
        sizes[position], size = length, size * length
    return tree.insert_mark(node, Storage((replace(buffer, sizes=tuple(sizes)),)))


def make_buffer(node: Node, users: Collection[Statement], array: Array, cell: int | None = None) -> Buffer:
    """Make a buffer for all that some statements touch of an array below a node. See `make_box_buffer`."""
    loops = tree.loops_above(node)
    elements = footprint_of(loops, users, array)
    if not all(effect.access.is_affine for user in users for effect in user.effects if effect.access.array is array):
        stores = Visit(loops).footprint((user, user.writes.get(array)) for user in users)
        elements = stores or elements.intersect_range(sets.box(elements.get_space().range(), [(0, 0)] * array.rank))
    return make_box_buffer(elements, loops, array, name=f"{array.name}_kept", cell=cell)


def make_box_buffer(
    elements: isl.Map, loops: Sequence[Loop], array: Array, *, name: str, cell: int | None = None
) -> Buffer:
    """Make a buffer for a footprint, whole where the loops do not bound it. `cell` pads each element to that many."""
    sizes: list[int | isl.PwAff] = []
    origin = []
    for dimension in range(array.rank):
        if span := box_side_of(elements, dimension):
            sizes.append(span.size)
            origin.append(span.origin)
        else:
            low, high = elements.range().dim_min(dimension).coalesce(), elements.range().dim_max(dimension)
            sizes.append(sets.shift(high.sub(low), 1).union_max(sets.constant(1)).coalesce())
            origin.append(low.union_add(sets.constant(0).subtract_domain(low.domain())).coalesce())
    has_cells = cell is not None and (cell > 1 or not sizes)
    if cell and has_cells:
        sizes.append(cell)
    elif all(isinstance(size, int) and size == 1 for size in sizes):
        sizes = []  # one element: a scalar
    local = Array.temporary(name, array.label, array.element, len(sizes))
    return Buffer(local, tuple(sizes), array, (), tuple(origin), tuple(loops), is_padded=has_cells)
