"""Reusing a temporary does not stop parallelism, and the temporary still ends with its last value."""

import pytest

from tests.support import SMALL_TILES, program

EACH = "for (int i = 0; i < n; i++)"
ROW = "for (int j = 0; j < m; j++)"
REUSED = {
    "scalar in one iteration": f"{EACH} {ROW} {{ s = A[i][j] * 2; B[i][j] = s * s; }}",
    "scalar set on both sides": f"{EACH} {{ if (x[i] > 1) s = x[i]; else s = -y[i]; y[i] = s; }}",
    "scalar set by an affine if": f"{EACH} {ROW} {{ if (i == j + 2) s = A[i][j]; B[i][j] += 1; }}",
    "accumulator": f"{EACH} {{ s = 0; {ROW} s += A[i][j]; x[i] = s; }}",
    "accumulator used twice": f"{EACH} {{ s = 0; {ROW} s += A[i][j]; x[i] = s; s = 1; {ROW} s *= B[i][j]; y[i] = s; }}",
    "accumulator under a time loop": f"for (int t = 0; t < 3; t++) {EACH} {{ s = y[t]; {ROW} s += A[i][j] * x[i]; x[i] = s / 50; }}",
    "running maximum": f"{EACH} {{ s = 0; {ROW} if (A[i][j] > s) s = A[i][j]; {ROW} A[i][j] /= s; }}",
    "scratch row": f"{EACH} {{ {ROW} w[j] = A[i][j] + 1; {ROW} A[i][j] = w[m - 1 - j]; }}",
    "shrinking scratch row": f"{EACH} {{ for (int j = i; j < m; j++) w[j] = A[i][j]; for (int j = i; j < m; j++) B[i][j] = w[j] * w[i]; }}",
}  # fmt: skip


@pytest.mark.parametrize(("target", "is_live"), [("openmp", False), ("openmp", True), ("sw26010pro", True)])
@pytest.mark.parametrize("body", REUSED.values(), ids=REUSED)
def test_outer_loop_becomes_parallel(translate, body, is_live, target):
    text = program(body, before="double s = 9, w[48] = {0};", after="DUMP(s); DUMP(w);" if is_live else "")
    translated = translate(text, config=SMALL_TILES, target=target)

    if target == "openmp":
        first_parallel = translated.body.split("#pragma omp for")[1].split("for (")[2]
        assert "long i_tile" in first_parallel
    translated.check()


@pytest.mark.parametrize(
    "body",
    [
        f"{EACH} {{ x[i] += s; s = x[i]; }}",
        f"{EACH} {{ if (y[i] > 1) s = y[i]; x[i] = s; }}",
        f"{EACH} if (y[i] > 1) s = y[i];",
        f"{EACH} {{ if (i % 3 == 0) s = y[i]; s += x[i]; x[i] = s; }}",
    ],
)
def test_a_value_that_crosses_iterations_keeps_their_order(translate, body):
    translated = translate(program(body, before="double s = 9;", after="DUMP(s);"), config=SMALL_TILES)

    assert not translated.nest["parallel"]
    translated.check()


def test_an_expanded_accumulator_takes_one_tile_of_storage(translate):
    body = f"{EACH} {ROW} {{ double dot = 0; for (int k = 0; k < p; k++) dot += A[i][k] * B[k][j]; C[i][j] += dot; }}"
    translated = translate(
        program(body), config={"tile": 4, "register_rows": 2, "register_vectors": 1, "simdlen": 4, "tile_inner": 8}
    )

    assert translated.nest["register_tiled"]
    assert "double dot_[4][8];" in translated.code
    translated.check()
