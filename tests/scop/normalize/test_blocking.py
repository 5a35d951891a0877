"""Loops that were blocked by hand become plain ones where that is legal, and are reported truthfully."""

import re

import pytest

import polygen
from tests.schedule.cpu.support import NARROW, J, new_loops
from tests.support import program

SIZES = [(0, 0, 0), (1, 1, 1), (17, 33, 9), (40, 23, 37)]
K, R, Q = "for (int k = 0; k < p; k++)", "for (int r = 0; r < 4; r++)", "for (int q = 0; q < 4; q++)"
STRIPS = "for (int i = 0; i < n; i += 4)"
TILES = "for (int ii = 0; ii < n; ii += 8) for (int kk = 0; kk < p; kk += 4)"
POINTS = "for (int i = ii; i < (ii + 8 < n ? ii + 8 : n); i++)"
PRODUCTS = {
    "tiles": f"{TILES} {POINTS} {J} {{ double s = C[i][j]; for (int k = kk; k < kk + 4 && k < p; k++) s += A[i][k] * B[k][j]; C[i][j] = s; }}",
    "rows of sums": f"{STRIPS} {J} {{ double u[4]; {R} u[r] = x[j]; {K} {{ double f = B[j][k]; {R} u[r] += A[i + r][k] * f; }} {R} C[i + r][j] = u[r]; }}",
    "register tile": f"{STRIPS} for (int j = 0; j + 4 <= m; j += 4) {{ double u[4][4] = {{0}}; {K} {{ double a[4]; {R} a[r] = A[i + r][k]; {R} {Q} u[q][r] += a[r] * B[k][j + q]; }} {R} {Q} C[i + r][j + q] = u[q][r]; }}",
}  # fmt: skip


@pytest.mark.parametrize(("name", "target"), [*((name, "openmp") for name in PRODUCTS), ("rows of sums", "sw26010pro")])
def test_a_blocked_product_becomes_a_plain_one(translate, name, target):
    translated = translate(program(PRODUCTS[name]), target=target, config=NARROW if target == "openmp" else {})

    assert translated.nest["register_tiled"]
    assert "_step" not in translated.body
    assert {loop["outcome"] for loop in translated.translation.report["loops"]} == {"transformed"}
    translated.check(SIZES)


@pytest.mark.parametrize(
    "body",
    [
        f"{STRIPS} {J} {R} C[i + r][j + 1] += C[i + r + 1][j] + C[i + r][j];",
        f"{STRIPS} {J} {R} y[0] = y[0] / 2 + A[i + r][j];",
        f"{STRIPS} {J} {{ double u[4]; {R} u[r] = A[i + r][j]; {R} C[i + r][j] = u[3 - r]; }}",
        f"{STRIPS} {J} {R} C[i + r][j] = A[i][j];",
    ],
)
def test_blocks_whose_order_matters_stay(translate, body):
    translated = translate(program(body), config={"tiling": 0})

    assert "i_step" in new_loops(translated)
    translated.check(SIZES)


def test_a_schedule_by_hand_has_the_loops_as_written(tmp_path):
    path = tmp_path / "in.c"
    path.write_text(program(PRODUCTS["rows of sums"]))

    assert polygen.load(path).schedule().loops == ["i_step", "j", "r", "k", "r_2", "r_3"]


def test_a_point_loop_with_its_own_directive_keeps_its_threads(translate):
    first = f"{R} {{ y[0] = y[0] / 2 + x[i + r]; u[r] = y[0]; }}"
    second = f"\n#pragma omp parallel for\n{R} {J} C[i + r][j] = u[r];"
    third = f"{R} y[1] = y[1] / 2 + u[r];"
    translated = translate(program(f"{STRIPS} {{ double u[4]; {first} {second} {third} }}"))

    assert "i_r" not in translated.body
    translated.check(SIZES)


def test_each_rounded_end_is_named_after_its_loop(translate):
    assert {"i_r_end", "j_q_end"} <= set(re.findall(r"\w+_end", translate(program(PRODUCTS["register tile"])).body))
