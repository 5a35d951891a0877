"""What the CPU strategy does to typical kernels. Results must match the original bit for bit."""

import re
import shutil

import pytest

from tests.schedule.cpu.support import INNER, INTEGERS, NARROW, SIZES, I, J, K, T
from tests.support import SMALL_TILES, program, run

CONTRACTIONS = {
    "ijk": f"{I} {J} {K} C[i][j] += A[i][k] * B[k][j];",
    "kji": f"{K} {J} {I} C[i][j] = B[k][j] * A[i][k] + C[i][j];",
    "all transposed": f"{I} {K} {J} C[j][i] -= 0.5 * A[k][i] * B[j][k];",
    "triangular": f"{I} {K} for (int j = 0; j <= i; j++) C[i][j] += A[i][k] * A[j][k];",
    "two products": f"{I} {J} {K} C[i][j] += A[i][k] * B[j][k] + B[i][k] * A[j][k];",
    "squared distance": f"{I} {J} {K} C[i][j] += (A[i][k] - B[j][k]) * (A[i][k] - B[j][k]);",
    "gathered rows": f"{I} {J} {K} C[i][j] += A[idx[i]][k] * B[k][j];",
    "strided target": f"{I} for (int j = 0; j < m / 2; j++) {K} C[i][2 * j] += A[i][k] * B[k][j];",
    "offset ranges": "for (int i = -3; i < n; i++) for (int j = 5; j < m; j++) for (int k = 2; k < p; k++) C[i + 3][j] += A[i + 4][k] * B[k - 1][j];",
    "batch": f"for (int b = 0; b < 3; b++) {I} {J} {K} D[b][i][j] += A[i][k + b] * B[k][j];",
    "two summed loops": f"{I} {J} for (int b = 0; b < 3; b++) {K} C[i][j] += D[b][i][k] * B[k][j];",
    "float into double": f"{I} {J} {K} C[i][j] += F[i][k] * B[k][j];",
    "float": f"{I} {J} {K} F[i][j] += (float)A[i][k] * (float)B[k][j];",
    "int": f"{I} {J} {K} N[i][j] += (idx[i] - k) * idx[j];",
}  # fmt: skip
MORE_ARRAYS = {
    "declarations": "static double D[3][48][48]; static float F[48][48]; static int N[48][48];",
    "before": "FILL(D, double); FILL(F, float); FILL(N, int);",
    "after": "DUMP(D); DUMP(F); DUMP(N);",
}


@pytest.mark.parametrize("body", CONTRACTIONS.values(), ids=CONTRACTIONS)
def test_contractions_get_a_micro_kernel(translate, body):
    translated = translate(program(body, **MORE_ARRAYS), config={"tile": 12, "tile_inner": 16, "tile_reduction": 7})

    assert translated.nest["register_tiled"]
    assert translated.nest["parallel"]
    translated.check()


@pytest.mark.parametrize(
    "body",
    [
        f"{I} {J} {K} C[i][j] += A[i][j] * B[k][j];",
        f"{I} {J} {K} C[i][j] += A[i][k] * C[k][j];",
        f"{I} {J} {K} N[i][j] += idx[i] / (idx[j] + k + 1);",
    ],
)
def test_look_alikes_do_not(translate, body):
    translated = translate(program(body, **MORE_ARRAYS), config=SMALL_TILES)

    assert translated.nest["tiled"]
    assert not translated.nest["register_tiled"]
    translated.check()


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_the_vector_width_shapes_the_code(translate, bits):
    translated = translate(program(f"{I} {J} C[i][j] = 0; {CONTRACTIONS['ijk']}"), vector_bits=bits)

    assert f"simdlen({bits // 64})" in translated.body
    assert f"__vector_size__({bits // 8})" in translated.body
    translated.check()


WAVEFRONTS = {
    "jacobi-2d": f"{T} {{ {INNER} B[i][j] = 0.2 * (A[i][j] + A[i][j - 1] + A[i][j + 1] + A[i + 1][j] + A[i - 1][j]); {INNER} A[i][j] = 0.2 * (B[i][j] + B[i][j - 1] + B[i][j + 1] + B[i + 1][j] + B[i - 1][j]); }}",
    "jacobi-1d": f"{T} {{ for (int i = 1; i < n; i++) y[i] = (x[i - 1] + x[i + 1]) / 2; for (int i = 1; i < n; i++) x[i] = (y[i - 1] + y[i + 1]) / 2; }}",
}  # fmt: skip


@pytest.mark.parametrize("config", [{}, SMALL_TILES], ids=["default", "small"])
@pytest.mark.parametrize("body", WAVEFRONTS.values(), ids=WAVEFRONTS)
def test_bands_without_a_parallel_loop_run_as_wavefronts_of_tiles(translate, body, config):
    translated = translate(program(body), config=config)

    assert re.search(r"omp single[^#]*for \(long wave = [^#]*#pragma omp task depend", translated.body)
    assert translated.body.count("#pragma omp parallel") == 1
    assert translated.nest["vectorized"]
    translated.check()


def test_the_loop_along_memory_goes_innermost(translate):
    translated = translate(program(f"{J} {I} A[i][j] += B[i][j];"))

    assert re.search(r"#pragma omp simd.*\n\s*for \(long j =", translated.body)
    translated.check()


@pytest.mark.parametrize(("fuse", "regions"), [(1, 1), (0, 2)])
def test_a_producer_and_its_consumer_share_their_tiles(translate, fuse, regions):
    translated = translate(program(f"{I} {J} A[i][j] *= 2; {J} {I} B[i][j] += A[i][j];"), config={"fuse": fuse})

    assert translated.body.count("#pragma omp parallel") == regions
    translated.check()


def test_waves_keep_their_barriers_where_a_dependence_skips_tiles(translate):
    loops = "for (int i = 12; i < n; i++) for (int j = i - 3; j <= i; j++)"
    body = f"{loops} A[i][j] = (A[i - 9][j - 8] + A[i - 1][j] + A[i][j - 1]) / 3;"
    translated = translate(program(body), config={"tile": 2, "tile_inner": 2})

    assert re.search(r"for \(long wave = [^#]*#pragma omp parallel", translated.body)
    translated.check(SIZES)


SELECTIONS = {
    "min-plus": f"{I} {J} {K} C[i][j] = A[i][k] + B[k][j] - 1 < C[i][j] ? A[i][k] + B[k][j] - 1 : C[i][j];",
    "under an if": f"{I} {K} {J} {{ unsigned d = M[i][k] - M[k][j]; if (d < N[i][j]) N[i][j] = d; }}",
    "through a function": f"{I} {J} {K} S[i][j] = max(S[i][j] - 1, idx[i] * (k - 9) + idx[j]);",
    "named difference": f"{I} {J} {K} {{ double d = A[i][k] - B[j][k]; C[i][j] += d * d; }}",
}


@pytest.mark.parametrize("body", SELECTIONS.values(), ids=SELECTIONS)
def test_choices_and_named_values_get_a_micro_kernel(translate, body):
    translated = translate(program(body, **INTEGERS), config=NARROW)

    assert translated.nest["register_tiled"]
    translated.check()


def test_a_convolution_steps_along_its_channels(translate):
    window = "for (int a = 0; a < 2; a++) for (int b = 0; b < 3; b++)"
    body = f"{I} {J} for (int c = 0; c < 20; c++) {window} N[i][j] += M[i][c] * u[a] * M[c][j + b];"
    translated = translate(program(body, **INTEGERS), config=NARROW)

    assert translated.nest["register_tiled"]
    assert "c_tile" in translated.body
    translated.check()


def test_a_scratch_row_that_outlives_the_nest_does_not_stop_a_micro_kernel(translate):
    body = f"{I} {{ {J} {{ y[j] = 0; {K} y[j] += A[i][k] * B[k][j]; }} {J} A[i][j] = y[j]; }}"
    translated = translate(program(body), config=NARROW)

    assert translated.nest["register_tiled"]
    assert translated.body.count("#pragma omp parallel") == 1
    translated.check()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", [["-std=c99", "-fopenmp"], ["-std=c11", "-O3", "-fopenmp-simd"]], ids=" ".join)
def test_output_compiles_without_warnings(translate, compiler, flags):

    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    body = f"{CONTRACTIONS['ijk']} {I} {{ double s = 0; {J} s += A[i][j]; x[i] = s / SCALE; }}"
    translated = translate(
        f"#define SCALE 2.5\nvoid f(int n, int m, int p, double **A, double B[p][m], double C[n][m], double *x) {{\n#pragma scop\n{body}\n#pragma endscop\n}}\n"
    )

    warnings = [
        "-Wall",
        "-Wextra",
        "-Werror",
        "-Wno-unknown-pragmas",
        "-Wno-misleading-indentation",
        "-Wno-pass-failed",
    ]
    run([compiler, *flags, *warnings, "-c", translated.output, "-o", translated.output.with_suffix(".o")])
    assert translated.nest["register_tiled"]


@pytest.mark.parametrize(("bounds", "plane"), [("[m + 1]", ""), ("[n + 1][m + 1]", "[1]")])
def test_tasks_measure_the_rows_of_a_variable_length_array_for_themselves(translate, bounds, plane):
    body = f"{INNER} V{plane}[i][j] = (V{plane}[i - 1][j] + V{plane}[i][j - 1]) / 2;"
    before = f"static int W[5000]; FILL(W, int); int (*V){bounds} = (void *)W;"
    translated = translate(program(body, before=before, after="DUMP(W);"), config=SMALL_TILES)

    assert "omp task" in translated.body
    assert "(*)[sizeof V_copy[0] / " in translated.body
    translated.check()


def test_rows_of_a_buffer_do_not_all_start_in_one_cache_set(translate):
    body = f"{I} {{ {J} x[j] = y[i]; {J} A[j][i] += x[j]; }}"
    translated = translate(program(body), config={"r_tile_i": 8, "r_tile_j": 128})

    assert re.search(r"x_\)?(\[8\])?\[136\]", translated.body)
    translated.check()


def test_threads_that_keep_storing_to_columns_get_whole_cache_lines(translate):
    body = f"{I} for (int j = i; j < m; j++) {K} C[k][i] = C[k][i] / 2 + A[j][k];"
    translated = translate(program(body), config={"tiling": 0, "vectorize": 0})

    assert re.search(r"axes\[\] = {{0, [^{}]*, 1, 8, ", translated.body)
    translated.check()
