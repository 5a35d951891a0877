"""What goes to the CPE mesh, run on the simulator against the original."""

import re
import subprocess

import pytest

from tests.support import AWKWARD_SIZES, ROOT, program

GEMM = (ROOT / "examples/gemm.c").read_text()
I, J, K = (f"for (int {name} = 0; {name} < {size}; {name}++)" for name, size in zip("ijk", "nmp", strict=True))  # noqa: E741


@pytest.mark.parametrize("real", ["double", "float"])
def test_matrix_products_of_any_size(translate, real):
    translated = translate(GEMM, target="sw26010pro", defines=[f"REAL={real}"])

    slave = translated.translation.companions["_slave.c"].decode()
    assert all(f"{call}(" in slave for call in ("polygen_row_broadcast", "polygen_col_broadcast", "simd_load"))
    assert f"{real} A_fetched[2][64][32]" in slave
    assert f"{real} A_slice[2][64][32]" in slave
    totals = translated.check([(0, 5, 5), (5, 0, 5), (5, 5, 0), (1, 1, 1), (577, 70, 300), (513, 511, 257)])
    assert totals["launches"] == 1
    assert totals["rma_bytes"] > 0


def test_a_large_product_moves_each_operand_once_for_each_mesh_tile(translate):
    totals = translate(GEMM, target="sw26010pro", always_transform=False).check([(1024, 1024, 1024)], flags=["-O2"])

    assert 6 * 8 * 1024**2 <= totals["dma_bytes"] <= 50.4e6
    assert totals["ldm_peak_bytes"] <= 200 * 1024


@pytest.mark.parametrize("call", ["athread_dma_wait_value", "athread_rma_wait_value", "athread_ssync_array"])
def test_the_simulator_objects_if_synchronization_is_removed(translate, call):
    translated = translate(GEMM, target="sw26010pro")
    slave = translated.output.with_name("out_slave.c")
    broken, count = re.subn(rf"{call}\(.*\);", ";", slave.read_text())
    slave.write_text(broken)

    done = subprocess.run([translated.build(), "577", "70", "300"], capture_output=True, text=True)
    assert count > 0
    assert done.returncode != 0
    assert re.search(r"out_slave\.c:\d+: error: CPE \d+", done.stderr)


@pytest.mark.parametrize("buffers", [1, 2, 3])
def test_any_number_of_buffers(translate, buffers):
    config = {"buffers": buffers, "tile": 4, "tile_inner": 8, "tile_reduction": 2}
    translated = translate(GEMM, target="sw26010pro", config=config)

    assert f"A_slice[{buffers}][4][2]" in translated.translation.companions["_slave.c"].decode()
    translated.check([(1, 1, 1), (37, 70, 67)])


def test_tiles_shrink_to_fit_local_memory(translate):
    totals = translate(GEMM, target="sw26010pro", config={"tile": 512, "tile_inner": 512, "buffers": 4}).check(
        [(70, 90, 40)]
    )

    assert 100 * 1024 < totals["ldm_peak_bytes"] <= 205 * 1024


OFFLOADED = {
    "transposed operands": (f"{K} {J} {I} C[i][j] += A[k][i] * B[j][k];", True),
    "triangle": (f"{I} for (int j = 0; j <= i; j++) {K} C[i][j] += A[i][k] * B[j][k];", True),
    "triangle of a scaled square": (f"{I} for (int j = 0; j < n; j++) C[i][j] *= 2; {I} for (int j = 0; j <= i; j++) {K} C[i][j] += A[i][k] * B[j][k];", False),
    "accumulator and epilogue": (f"{I} {J} {{ double s = 0; {K} s += A[i][k] * B[k][j]; C[i][j] = y[j] + (s > 9 ? s : 0); }}", True),
    "unaligned ranges": ("for (int i = 3; i < n; i++) for (int j = 5; j < m; j++) for (int k = 1; k < p; k++) C[i][j - 2] += A[i][k] * B[k][j + 1];", True),
    "matrix times vector": (f"{I} {J} x[i] += A[i][j] * y[j];", False),
    "transposed matrix times vector": (f"{I} {J} x[j] += A[i][j] * y[i];", False),
    "stencil in a time loop": ("for (int t = 0; t < 2; t++) { for (int i = 1; i < n; i++) for (int j = 1; j < m; j++) B[i][j] = A[i - 1][j] + A[i][j + 1] * t; " + f"{I} {J} A[i][j] = B[i][j] / 2; }}", False),
    "conditional store and libm": (f"{I} if (x[i] > y[i]) x[i] = __builtin_sqrt(y[i]) + i;", False),
    "transpose": (f"{I} {J} B[j][i] = A[i][j];", False),
}  # fmt: skip


@pytest.mark.parametrize("config", [{}, {"tile": 2, "tile_inner": 8, "tile_reduction": 2}], ids=["default", "small"])
@pytest.mark.parametrize(("body", "has_micro_kernel"), OFFLOADED.values(), ids=OFFLOADED)
def test_other_kernels_use_the_same_mechanism(translate, body, has_micro_kernel, config):
    translated = translate(program(body), target="sw26010pro", config=config)

    assert translated.nest["remarks"] == []
    assert translated.nest["register_tiled"] == has_micro_kernel
    assert translated.check(AWKWARD_SIZES)["launches"] >= 1


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("for (int i = 1; i < n; i++) x[i] += x[i - 1];", "carries a dependence"),
        (f"{I} x[i] = y[idx[i]];", "indirectly"),
        ("for (int i = 0; i < n; i += 2) x[i] = 1;", "with gaps"),
        (f"{I} x[i] = y[i] < 0 ? A[0][i - 1] : 0;", "data decides"),
    ],
)
def test_what_stays_on_the_mpe_is_reported(translate, body, why):
    translated = translate(program(body), target="sw26010pro")

    assert not translated.nest["offloaded"]
    assert why in translated.nest["remarks"][0]
    translated.check()
