"""Dependences are exact, and the final check rejects any tree that breaks one."""

from dataclasses import replace

import islpy as isl
import pytest

from polygen.common.context import CONTEXT
from polygen.common.diagnostics import IllegalTransform
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Axis, Parallel, Simd, TaskWavefront
from polygen.schedule.ir.validate import validate
from polygen.scop.analysis.commuting import relax_update_order
from polygen.scop.c.regions import find_marked_regions
from polygen.scop.c.source import Source
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.extract import extract
from polygen.scop.normalize.prepare import apply_expansions, normalize


def model(body):
    unit = TranslationUnit(
        Source("in.c", f"double A[99][99];\nvoid f(void) {{\n#pragma scop\n{body}\n#pragma endscop\n}}")
    )
    ((candidate, _),) = extract(unit, list(find_marked_regions(unit)), lambda _: None)[0].accepted
    return apply_expansions(*normalize(candidate.model()), fast_math=False)


def schedule(scop, *loops, mark=None):
    leaf = isl.Schedule.from_domain(scop.domain).get_root().child(0)
    band = tree.insert_band(leaf, [isl.UnionPwAff(f"{{ {loop} }}", CONTEXT) for loop in loops])
    return (tree.insert_mark(band, mark) if mark else band).get_schedule()


SKEWED = "for (int i = 1; i < 9; i++) for (int j = 0; j < 9; j++) A[i][j] = A[i - 1][j + 1];"


def test_each_access_depends_only_on_the_nearest_conflicting_one():
    _, dependences = model("for (int i = 0; i < 9; i++) for (int k = 0; k < 9; k++) A[0][i] += k;")

    assert dependences.all.is_equal(isl.UnionMap("{ S0[i, k] -> S0[i, k + 1] : 0 <= i < 9 and 0 <= k < 8 }", CONTEXT))


def test_strides_that_never_meet_make_no_dependence():
    _, dependences = model("for (int i = 1; i < 50; i += 2) A[0][i] = A[0][i - 1] + A[0][i + 3];")

    assert dependences.all.is_empty()


def test_a_skewed_interchange_is_accepted_and_a_plain_one_is_not():
    scop, dependences = model(SKEWED)

    validate(schedule(scop, "S0[i, j] -> [(i + j)]", "S0[i, j] -> [(i)]"), scop, dependences)
    with pytest.raises(IllegalTransform, match=r"on 'A' from S0 \(line 4\) .* at distance \(1, -1\) is reversed"):
        validate(schedule(scop, "S0[i, j] -> [(j)]", "S0[i, j] -> [(i)]"), scop, dependences)


def in_chunks(scop, grain, *loops):
    """Tiles of 4 along `i` on threads, around some loops."""
    axis = Axis(isl.UnionPwAff("{ S0[i, j] -> [(i)] }", CONTEXT), 4, grain)
    inner = schedule(scop, *(f"S0[i, j] -> [({loop})]" for loop in loops)).get_root().child(0)
    tiles = tree.insert_band(inner, [tree.tiles_of(axis.loop, 4)])
    return tree.insert_mark(tiles, Parallel(True, axes=(axis,))).get_schedule()


def test_no_dependence_may_join_two_chunks_of_a_tile():
    scop, dependences = model("for (int i = 0; i < 16; i++) for (int j = 0; j < 9; j++) A[i / 4][j] += i;")

    validate(in_chunks(scop, 4, "i", "j"), scop, dependences)
    with pytest.raises(IllegalTransform, match="chunk to another"):
        validate(in_chunks(scop, 2, "i", "j"), scop, dependences)


def test_a_conservative_dependence_between_points_that_never_run_joins_no_chunks():
    scop, dependences = model("for (int i = 0; i < 16; i++) for (int j = 0; j < 9; j++) if (i % 2) A[i][j] += i;")
    loose = isl.UnionMap("{ S0[i, j] -> S0[i + 1, j] : i mod 4 = 0 }", CONTEXT)

    validate(in_chunks(scop, 1, "i", "j"), scop, replace(dependences, by_array={scop.arrays[0]: loose}))


def test_a_chunk_cannot_end_within_an_iteration_of_the_finest_loop():
    scop, dependences = model("for (int i = 0; i < 16; i++) for (int j = 0; j < 9; j++) A[i][j] += i;")

    validate(in_chunks(scop, 2, "floor(i / 2)", "j", "i + j"), scop, dependences)
    with pytest.raises(IllegalTransform, match="repeat some iterations"):
        validate(in_chunks(scop, 1, "floor(i / 2)", "j", "i + j"), scop, dependences)


@pytest.mark.parametrize("mark", [Parallel(True), Simd(4)])
def test_a_loop_that_carries_a_dependence_cannot_be_parallel(mark):
    scop, dependences = model(SKEWED)

    with pytest.raises(IllegalTransform, match="crosses iterations"):
        validate(schedule(scop, "S0[i, j] -> [(i)]", mark=mark), scop, dependences)


def test_every_dependence_must_be_ordered():
    scop, dependences = model(SKEWED)

    with pytest.raises(IllegalTransform, match="not ordered"):
        validate(schedule(scop, "S0[i, j] -> [(i + j)]"), scop, dependences)


@pytest.mark.parametrize("second", ["i >= 6", "i >= 4"], ids=["lost", "repeated"])
def test_pieces_must_cover_a_statement_once(second):
    scop, dependences = model("for (int i = 0; i < 9; i++) A[0][i] = 1;")
    pieces = isl.UnionSetList.alloc(CONTEXT, 0)
    for condition in ("i < 5", second):
        pieces = pieces.add(isl.UnionSet(f"{{ S0[i] : {condition} }}", CONTEXT))
    split = isl.Schedule.from_domain(scop.domain).get_root().child(0).insert_sequence(pieces)

    with pytest.raises(IllegalTransform, match="loses or repeats"):
        validate(split.get_schedule(), scop, dependences)


def test_updates_that_commute_may_be_reversed_but_not_run_at_once():
    scop, dependences = model("for (int i = 0; i < 9; i++) A[0][0] += A[1][i];")
    commuting = relax_update_order(scop, dependences, scop.arrays[0], "+", fast_math=True)

    validate(schedule(scop, "S0[i] -> [(-i)]"), scop, commuting)
    with pytest.raises(IllegalTransform, match="reversed"):
        validate(schedule(scop, "S0[i] -> [(-i)]"), scop, dependences)
    with pytest.raises(IllegalTransform, match="crosses iterations"):
        validate(schedule(scop, "S0[i] -> [(-i)]", mark=Parallel(True)), scop, commuting)


def task_wavefront(scop):
    """Each instance is a tile of its own."""
    waves = schedule(scop, "S0[i, j] -> [(i + j)]").get_root().child(0)
    columns = tree.insert_band(waves.child(0), [isl.UnionPwAff("{ S0[i, j] -> [(j)] }", CONTEXT)])
    return tree.insert_mark(tree.insert_mark(columns, Parallel(False)).parent(), TaskWavefront()).get_schedule()


@pytest.mark.parametrize("source", ["A[i - 1][j]", "A[i][j - 1]", "A[i - 1][j - 1]", "A[i - 1][j - 2]"])
def test_tasks_wait_along_rows_columns_diagonals_and_chains_of_them(source):
    scop, dependences = model(f"for (int i = 1; i < 9; i++) for (int j = 2; j < 9; j++) A[i][j] = {source};")

    validate(task_wavefront(scop), scop, dependences)


@pytest.mark.parametrize(
    "statement",
    ["A[i][j] = A[i - 2][j + 1];", "if (j == 2 * i) A[i][j] = A[i - 1][j - 2];"],
    ids=["against-the-columns", "no-tile-in-between"],
)
def test_a_dependence_between_tasks_needs_a_chain_of_waits(statement):
    scop, dependences = model(f"for (int i = 2; i < 9; i++) for (int j = 2; j < 19; j++) {statement}")

    with pytest.raises(IllegalTransform, match="do not wait for each other"):
        validate(task_wavefront(scop), scop, dependences)
