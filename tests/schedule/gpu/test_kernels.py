"""Each kind of nest gets the kind of kernel that suits it, and computes what the original does."""

import pytest

from tests.schedule.gpu.support import SMALL, SMALL_GRID, kernels
from tests.schedule.support import INNER, I, J, K, with_odd_data
from tests.support import program

SQUARE = "for (int j = 0; j < n; j++)"
# Each with its launches, and a piece of the kernels that shows how it was done.
NESTS = {
    "product with neighbours": (f"{I} {J} {{ double t = 0; {K} t += A[i][k] * B[k][j]; C[i][j] = t > 9 ? t : 0; }}", "1", "A_slab"),
    "triangular product": (f"{I} for (int j = 0; j <= i; j++) for (int k = j; k < p; k++) C[i][j] -= A[i][k] * A[j][k];", "1", "A_slab"),
    "least of sums": (f"{I} {J} {K} if (A[i][k] + B[k][j] < C[i][j] + 1) C[i][j] = A[i][k] + B[k][j] - 1;", "1", "B_slab"),
    "quotients of integers": (f"{I} {J} {K} V[i][j] += U[i][k] / U[k][j];", "1", "U_slab"),
    "convolution": (f"{I} {J} for (int a = 0; a < 3; a++) for (int b = 0; b < 8; b++) C[i][j] += A[i + a][j + b] * B[a][b];", "1", "C_partial"),
    "matrix times vector": (f"{I} {J} x[i] += A[i][j] * y[j];", "1", "A_slab"),
    "fused neighbours": (f"{I} {J} B[i][j] = A[i][j] * 2; {I} {J} C[i][j] = A[i][j] + B[i][j];", "1", "i_slot"),
    "time loop": (f"{K} {{ {INNER} B[i][j] = A[i - 1][j] + A[i][j + 1] / 4; {INNER} A[i][j] = B[i + 1][j] / 2 - B[i][j - 1] / 4; }}", "2 * p", "i_slot"),
    "private array": (f"{I} {J} {{ double t[3]; for (int k = 0; k < 3; k++) t[k] = A[i][j] + k; for (int k = 0; k < 3; k++) B[i][j] *= t[2 - k]; }}", "1", "double t_"),
    "four parallel loops": (f"{I} for (int a = 0; a < m / 16; a++) for (int b = 0; b < 2; b++) for (int c = 0; c < 8; c++) B[i][16 * a + 8 * b + c] = A[a + b][i + c];", "1", "blockIdx.z"),
    "recurrence along each column": (f"{J} for (int i = 1; i < n; i++) A[i][j] += A[i - 1][j] / 2;", "1", "for (long i = 1"),
    "wavefront": (f"{INNER} A[i][j] = (A[i - 1][j] + A[i][j - 1] + A[i][j]) / 3;", None, "__syncthreads"),
    "pivot row and column": (f"for (int k = 0; k < n; k++) {I} {SQUARE} A[i][j] = A[i][j] < A[i][k] + A[k][j] ? A[i][j] * 0.75 : A[i][k] + A[k][j];", None, "long k_"),
    "elimination": (f"{I} {{ for (int j = 0; j < i; j++) {{ for (int k = 0; k < j; k++) A[i][j] -= A[i][k] * A[k][j] / 64; A[i][j] /= A[j][j] + 9; }} for (int j = i; j < n; j++) for (int k = 0; k < i; k++) A[i][j] -= A[i][k] * A[k][j] / 64; }}", None, "long k"),
    "nothing parallel": ("for (int i = 1; i < n; i++) x[i] += x[i - 1];", "1", "polygen_thread == 0"),
}  # fmt: skip


@pytest.mark.parametrize("config", [{}, SMALL], ids=["default", "small"])
@pytest.mark.parametrize(("body", "launches", "sign"), NESTS.values(), ids=NESTS)
def test_nests_run_on_the_device(translate, body, launches, sign, config):
    translated = translate(with_odd_data(body), target="cuda", config=config)
    totals = translated.check(flags=SMALL_GRID if config else [])

    assert totals["launches"] >= 1
    assert totals["leaked_bytes"] == 0
    if not config:
        assert totals["launches"] <= 9 * 40  # never one for each iteration of two loops
        assert sign in kernels(translated)
        assert translated.nest["launches"] == launches or not launches


REDUCTIONS = {
    "sum": (f"{I} {J} s += (int)(A[i][j] * 64);", "atomically<polygen_sum>"),
    "largest": (f"{I} s = x[i] > s ? x[i] : s;", "atomically<polygen_most>"),
    "least in an element": (f"{I} {J} if (A[i][j] < y[3]) y[3] = A[i][j];", "atomically<polygen_least>"),
    "two integers, one narrow": (f"{I} {{ int u = U[i][1]; idx[0] += u * 1000; H[2] ^= u; }}", "fold<polygen_xor"),
    "few columns": (f"{I} for (int j = 0; j < 40; j++) idx[j] -= U[i][j];", "atomically<polygen_sum>"),
}


@pytest.mark.parametrize(("body", "sign"), REDUCTIONS.values(), ids=REDUCTIONS)
def test_reductions_are_shared_by_threads(translate, body, sign):
    config = {"tile_inner": 5, "tile_reduction": 16}
    translated = translate(with_odd_data(body), target="cuda", fast_math=True, config=config)

    assert translated.nest["reductions"]
    assert sign in kernels(translated)
    assert translated.check()["launches"] == 1


def test_an_array_that_threads_exchange_is_not_restricted(translate):
    text = kernels(translate(program(f"{INNER} A[i][j] = A[i - 1][j] + A[i][j - 1] * B[i][j];"), target="cuda"))

    assert "double *__restrict__ B_" in text
    assert "double * A_" in text


def test_a_sum_of_doubles_keeps_its_order_by_default(translate):
    translated = translate(with_odd_data(f"{I} s += x[i];"), target="cuda")

    assert translated.nest["reductions"] == []
    translated.check()


@pytest.mark.parametrize("element", ["float", "double"])
def test_a_product_is_coalesced_and_free_of_bank_conflicts(translate, element):
    declarations = f"static {element} F[128][128], G[128][128], H[128][128];"
    body, before = f"{I} {J} {K} H[i][j] += F[i][k] * G[k][j];", f"FILL(F, {element}); FILL(G, {element});"
    translated = translate(program(body, declarations=declarations, before=before, after="DUMP(H);"), target="cuda")
    totals = translated.check([(128, 128, 128)])

    assert translated.nest["register_tiled"]
    assert totals["global_sectors"] * 32 < 128**3 * 8 / 8  # without tiles, each update would load two elements
    assert totals["bank_conflicts"] < totals["shared_requests"] / 2
    assert totals["barriers"] == 4 * (128 // 8 + 1)


def test_one_buffer_takes_two_barriers_for_each_step(translate):
    text = program(f"{I} {J} {K} C[i][j] += A[i][k] * B[k][j];")

    assert translate(text, target="cuda", config={"buffers": 1}).check([(40, 40, 40)])["barriers"] == 2 * 5 + 1


def test_a_tile_of_one_point_needs_no_slab(translate):
    translated = translate(program(f"{I} {J} x[i] += A[i][j];"), target="cuda", config={"tile_inner": 1})

    assert "_slab" not in kernels(translated)
    translated.check([(5, 9, 0)])


def test_threads_run_along_memory_whatever_the_loop_order(translate):
    totals = translate(program(f"{I} {J} B[j][i] = A[j][i] + 1;"), target="cuda").check([(32, 32, 0)])

    assert totals["global_sectors"] * 32 == totals["global_bytes"] == 2 * 8 * 32 * 32


def test_more_tiles_than_a_grid_holds_take_more_launches(translate):
    config = {"tile": 2, "tile_inner": 4, "register_rows": 1}
    translated = translate(program(f"{I} {J} B[i][j] += A[i][j];"), target="cuda", config=config)

    assert translated.check([(9, 9, 0)], flags=SMALL_GRID)["launches"] == 3 * 2


def test_a_wide_stencil_gives_each_thread_several_rows(translate):
    terms = " + ".join(f"({7 * a} + {b} + 1) / 4096.0 * A[i + {a}][j + {b}]" for a in range(7) for b in range(7))
    translated = translate(program(f"{I} {J} B[i][j] = {terms};"), target="cuda")

    assert "i_slot < 4" in kernels(translated)
    translated.check([(21, 9, 0)])


def test_subscripts_reach_past_2_to_the_31(translate):
    declarations = "void *calloc(unsigned long, unsigned long);"
    before = "const long far = 1L << 16; char (*Q)[far] = calloc(33000, far); Q[32999][far - 1] = 7;"
    body = "for (long i = 0; i < n; i++) for (long j = 0; j < 2; j++) Q[i * 32999][j * 65535] += i + j;"
    after = "DUMP(Q[0][65535]); DUMP(Q[32999][0]); DUMP(Q[32999][65535]);"
    translated = translate(program(body, declarations=declarations, before=before, after=after), target="cuda")

    assert translated.check([(2, 0, 0)])["device_peak_bytes"] > 2**31
