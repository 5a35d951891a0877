"""Run a contraction from shared memory, with its elements in registers.

    load the accumulators
    for each tile of the step loop
      put this tile's values in one of two shared-memory tiles; barrier
      fetch the next tile's values into registers
      update the accumulators from shared memory
    store the accumulators

One barrier is enough for a turn: no thread writes a copy again before all have passed the barrier after its use.

The copies here are actions over a thread's slots, since all threads of a block fill one tile together, by way of
registers. The statements of `transform/promotion.py` would have each thread copy a whole footprint.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.analysis.contraction import mentions
from polygen.schedule.gpu.contraction import GpuContraction, elements_in, is_safe_to_speculate, loads_in, substitute
from polygen.schedule.gpu.grid import GridMapping, declare_shares, insert_barrier_after, offsets_of, slots_of
from polygen.schedule.gpu.marks import BARRIER, ThreadAction, ThreadAxis
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Action, Buffer, BufferCopy, Intrinsic, Storage
from polygen.schedule.ir.tree import Node
from polygen.schedule.transform.multibuffer import Buffering, PipelineSteps, StepTransfers, multibuffer
from polygen.schedule.transform.promotion import insert_copies
from polygen.scop.model.expr import Access, Array, Condition, Expr, Index, assign, element, pull_back, structural_key
from polygen.scop.model.types import INT, LONG

_BANK_BYTES = 128  # one row of shared memory's banks
_LEAST_BYTES = 16  # that neighbouring threads fetch together
_BLOCK = Index(LONG, sets.constant(0))  # the one channel: other threads see a shared store only after a barrier


class SharedTile(Record):
    """A tile in shared memory: a value for each step of the tile, and each offset along one side of it."""

    value: Expr
    side: ThreadAxis  # as the threads share it while they fetch
    step: ThreadAxis
    pitch: int

    @property
    def bytes(self) -> int:
        return self.step.size * self.pitch * self.value.type.size


@dataclass(eq=False)
class SharedTileBuilder:
    """Builds the subtree of one contraction."""

    contraction: GpuContraction
    values: Sequence[Expr]  # each gets a tile
    blocks: GridMapping
    levels: Sequence[int]  # in the contraction, of each axis of the blocks
    steps: int  # in a tile
    copies: int

    def __post_init__(self) -> None:
        self._step = ThreadAxis("step", "step", slots=self.steps)
        self._points = self.contraction.statement.domain.reset_tuple_id()
        self.tiles = [self._lay_out(value) for value in self.values]

    @property
    def shared_bytes(self) -> int:
        return self.copies * sum(tile.bytes + _BANK_BYTES for tile in self.tiles)

    def _lay_out(self, value: Expr) -> SharedTile:
        """Lay out a value's tile: adjacent threads fetch adjacent elements, and padding avoids bank conflicts."""
        blocks, step = self.blocks, self.contraction.step
        shared = [(axis.share, level) for axis, level in zip(blocks.axes, self.levels, strict=True) if axis.share]
        side = next((share for share, level in shared if mentions(value, level)), shared[-1][0])
        along_steps = mentions(next(part for part in elements_in(value) if mentions(part, step)).indices[-1], step)
        fast, slow = (self._step, side) if along_steps else (side, self._step)
        # A register tile leaves room for few addresses, so there a thread fetches from as few rows as it can.
        few = max(_LEAST_BYTES // value.type.size, blocks.threads // slow.size) if len(shared) > 1 else fast.size
        threads = math.gcd(blocks.threads, 1 << (min(few, fast.size) - 1).bit_length())
        fast, slow = _distribute(fast, threads, 1), _distribute(slow, blocks.threads // threads, threads)
        banks = _BANK_BYTES // value.type.size
        if along_steps:
            return SharedTile(value, slow, fast, slow.size + max(1, banks // threads))
        return SharedTile(value, fast, slow, fast.size + threads % banks)

    def build(self, leaf: Node) -> Node:
        """Build at the level of a block, inside all the loops that are neither axes nor summed."""
        contraction, blocks = self.contraction, self.blocks
        piece = blocks.restrict_to_block(contraction.part.statements[0])
        *inner_loops, step_loop = contraction.part.loops[contraction.first_summed - contraction.first_axis :]
        active = tree.placement_of(tree.loops_above(leaf), piece).range().coalesce()
        node, sums = declare_shares(leaf, (*blocks.shares, self._step)), {}
        for target in contraction.targets:
            node, sums[target] = self._insert_accumulators(node, active, target)
        node = insert_barrier_after(tree.enter_band(node, inner_loops), [piece])
        turns = tree.tiles_of(step_loop, self.steps)
        active = tree.placement_of([*tree.loops_above(node), turns], piece).range().coalesce()
        steps = PipelineSteps(Buffering(self.copies, ahead=self.copies - 1), active)
        traffic, stand_ins = self._build_transfers(node, steps)
        node = tree.insert_mark(node, Storage(tuple(traffic.buffers))).child(0)  # they live from turn to turn
        node = tree.make_atomic(tree.insert_band(node, [turns])).child(0)
        node = multibuffer(node, steps, replace(traffic, buffers=[]))
        stand_ins |= {structural_key(pull_back(target, self._arguments(active))): sums[target] for target in sums}
        update = self._build_update(node, active, stand_ins)
        return tree.ancestor_at(tree.insert_mark(tree.insert_band(node, [step_loop]), Intrinsic(update)), leaf)

    def _arguments(self, active: isl.Set) -> isl.MultiPwAff:
        """The statement's loops, from those of `active` and the parameters. Any that come later are zero."""
        space, step = active.get_space(), self.contraction.step
        above, levels = sets.coordinates(space), range(step + 1)
        values = {level: sets.on_space(self.blocks.point(k), space) for k, level in enumerate(self.levels)}
        values.update(zip([level for level in levels if level not in values], above, strict=False))
        if step in values:
            values[step] = sets.scale(above[-1], self.steps).add(sets.parameter(self._step.name, space))
        ordered = [values.get(level, sets.constant(0, space)) for level in levels]
        return sets.tuple_of(space, ordered, self._points.get_space())

    def _instances(self, active: isl.Set) -> isl.Set:
        return self._points.preimage_multi_pw_aff(self._arguments(active)).intersect(active)

    def _valid_slots(self, active: isl.Set) -> isl.Set:
        """The slots of a thread that have an element at all."""
        first = self.contraction.first_summed
        points = self._points.eliminate(sets.SET, first, self.contraction.step + 1 - first)
        return points.preimage_multi_pw_aff(self._arguments(active)).coalesce()

    def _insert_accumulators(self, leaf: Node, active: isl.Set, stored: Access) -> tuple[Node, Access]:
        shares, target = self.blocks.shares, pull_back(stored, self._arguments(active))
        buffer, sums = _make_registers(leaf, "sums", f"{stored.array.label}_sums", target, shares)
        tests = _build_tests(active, active.intersect_params(offsets_of(shares)), self._valid_slots(active), shares)
        load = _make_action(active, leaf, "load", "fetch", shares, to=sums, value=target, **tests)
        store = _make_action(active, leaf, "store", "do", shares, body=assign(target, sums), **tests)
        return tree.seal(insert_copies(leaf, [buffer], [load], [store])), sums

    def _build_transfers(self, node: Node, steps: PipelineSteps) -> tuple[StepTransfers, dict[str, Access]]:
        """Build a step's fetches and barriers. Also returns, by the key of each value, its place in shared memory.

        Only loads run ahead. To compute on what they bring would be to wait for them.
        """
        active, traffic, stand_ins = steps.active, StepTransfers(is_single_buffered=True), {}
        runs = self._instances(active).intersect_params(offsets_of((*self.blocks.shares, self._step)))
        for number, tile in enumerate(self.tiles):
            shares, value = (tile.step, tile.side), pull_back(tile.value, self._arguments(active))
            others = [share.name for share in self.blocks.shares if share.name != tile.side.name]
            box, needed = active.intersect_params(offsets_of(shares)), sets.project_out_params(runs, others).coalesce()
            tests, loads, fetched = _build_tests(active, box, needed, shares), loads_in(value), {}
            for position, load in enumerate(loads):
                stem = f"inbox{number}_{position}"
                registers, inbox = _make_registers(node, stem, f"{load.array.label}_next", load, shares)
                fetched[structural_key(load)] = inbox
                traffic.buffers.append(registers)
                traffic.starts.append(_make_action(active, node, stem, "fetch", shares, to=inbox, value=load, **tests))
            label = elements_in(value)[0].array.label
            array = Array.temporary(tree.fresh_name(node, f"slab{number}"), f"{label}_slab", value.type, 3)
            traffic.buffers.append(Buffer(array, (self.copies, tile.step.size, tile.pitch), is_shared=True))
            place = element(array, [steps.slot(), *(sets.parameter(share.name) for share in shares)])
            stand_ins[structural_key(value)], value = place, substitute(value, fetched)
            tests = {} if is_safe_to_speculate(value, {access.array for access in fetched.values()}) else tests
            commit = _make_action(active, node, f"commit{number}", "fetch", shares, to=place, value=value, **tests)
            traffic.waits.append(replace(commit, transfer=BufferCopy(True, place), channel=_BLOCK))
        traffic.waits.append(replace(steps.make_action(tree.fresh_name(node, "filled"), BARRIER), channel=_BLOCK))
        if self.copies == 1 or _has_gaps(active):
            traffic.finishes.append(steps.make_action(tree.fresh_name(node, "used"), BARRIER))
        return traffic, stand_ins

    def _build_update(self, node: Node, active: isl.Set, stand_ins: dict[str, Access]) -> Action:
        """Build the update. A slot without an element may compute on padding, so edge tiles need no tests either."""
        shares = (self._step, *self.blocks.shares)
        body = substitute(pull_back(self.contraction.statement.body, self._arguments(active)), stand_ins)
        box = active.intersect_params(offsets_of(shares))
        if is_safe_to_speculate(body, {access.array for access in stand_ins.values()}):
            box = box.intersect(self._valid_slots(active))
        tests = _build_tests(active, box, self._instances(active), shares)
        return _make_action(active, node, "update", "steps", shares, body=body, **tests)


def _build_tests(active: isl.Set, box: isl.Set, needed: isl.Set, shares: Sequence[ThreadAxis]) -> dict[str, Expr]:
    """Build the tests of whether a slot of the `box` is `needed`, and whether all are."""
    whole = active.subtract(sets.project_out_params(box.subtract(needed), [share.name for share in shares]))
    tests = {"is_whole": whole.gist(active), "when": needed.gist(box)}
    return {name: Condition(INT, holds.coalesce()) for name, holds in tests.items()}


def _distribute(share: ThreadAxis, threads: int, stride: int) -> ThreadAxis:
    return replace(share, threads=threads, slots=-(-share.size // threads), stride=stride, run=1)


def _make_registers(at: Node, stem: str, label: str, like: Expr, shares: Sequence[ThreadAxis]) -> tuple[Buffer, Access]:
    sizes, slots = slots_of(shares)
    array = Array.temporary(tree.fresh_name(at, stem), label, like.type, len(sizes))
    return Buffer(array, sizes), element(array, list(slots))


def _make_action(
    active: isl.Set, node: Node, stem: str, kind: str, shares: Sequence[ThreadAxis], **operands: Expr
) -> ThreadAction:
    return ThreadAction(active.set_tuple_name(tree.fresh_name(node, stem)), kind, operands, tuple(shares))


def _has_gaps(active: isl.Set) -> bool:
    """Whether two turns in a row could use the same copy of a shared-memory tile."""
    following = active.apply(sets.advance_last(active.get_space(), 1))
    return not following.intersect(sets.points_before(active, active.dim(sets.SET) - 1)).is_subset(active)
