"""Tiny loops are unrolled or collapsed, so that the long loop around them runs in vectors."""

import pytest

from tests.schedule.cpu.support import I, J, new_loops
from tests.support import program

SIZES = [(0, 0, 0), (1, 1, 1), (2, 2, 0), (17, 33, 9)]
PIXELS = {
    "declarations": "#ifndef CHANNELS\n#define CHANNELS 3\n#endif\nstatic float in[6000], out[6000], w[9];",
    "before": "FILL(in, float); FILL(w, float);",
    "after": "DUMP(out);",
}
C, D = "for (int c = 0; c < 3; c++)", "for (int d = 0; d < 3; d++)"
GAINS = f"{I}\n{J}\nfor (int c = 0; c < CHANNELS; c++) out[(i * m + j) * 4 + c] = in[(i * m + j) * 4 + c] * w[c];"
UNROLLED = {
    "gains": GAINS,
    "colour matrix": f"{I}\n{J} {{ float t[3];\n{C} t[c] = in[4 * j + c] / 3; {C} {{ out[(i * m + j) * 3 + c] = 0; {D} out[(i * m + j) * 3 + c] += w[3 * c + d] * t[d]; }} }}",
    "window with borders": f"{I}\n{J} {{ double s = 0;\n{C} {D} if (i + c > 0 && i + c <= n && j + d > 0 && j + d <= m) s += A[i + c - 1][j + d - 1]; B[i][j] = s; }}",
    "window round the counters": f"{I}\n{J} {{ double s = 0; int count = 0;\nfor (int u = i - 1; u <= i + 1; u++) for (int v = j - 1; v <= j + 1; v++) if (u >= 0 && u < n && v >= 0 && v < m) s += A[u][v], count++; B[i][j] = s / count; }}",
    "window on a torus": f"{I}\n{J} {{ double s = 0;\nfor (int u = -1; u <= 1; u++) for (int v = -1; v <= 1; v++) s += A[(i + u + n) % n][(j + v + m) % m]; B[i][j] = s; }}",
    "window that steps by two": f"{I}\n{J} {{ float s = 0;\nfor (int v = 2 * j; v < 2 * j + 3; v++) s += in[i * 80 + v]; B[i][j] = s; }}",
}  # fmt: skip


def flags_of(translated):
    return [(loop["vectorized"], loop["reason"]) for loop in translated.translation.report["loops"]]


@pytest.mark.parametrize("body", UNROLLED.values(), ids=UNROLLED)
def test_the_loop_around_tiny_ones_is_vectorized(translate, body):
    translated = translate(program(body, **PIXELS))

    _, long, *tiny = flags_of(translated)
    assert long == (True, "")
    assert set(tiny) == {(False, "it is unrolled")}
    translated.check(SIZES)


def test_channels_that_are_treated_alike_collapse_into_one_loop(translate):
    body = f"{J} {C} {{ float s = 0; {D} s += in[(j + d) * 3 + c]; out[j * 3 + c] = s; }}"
    translated = translate(program(body, **PIXELS))

    assert "out[j_c] =" in new_loops(translated)
    assert flags_of(translated) == [(True, ""), (True, ""), (False, "it is unrolled")]
    translated.check(SIZES)


def test_a_build_with_another_length_is_still_right(translate):
    translated = translate(program(GAINS, **PIXELS))

    assert "w_held" in new_loops(translated)
    translated.check(SIZES, flags=["-DCHANNELS=4"])


def test_a_config_may_name_an_unrolled_loop(translate):
    translated = translate(program(GAINS, **PIXELS), config={"r0_tile_c": 2})

    assert any("the tile size for 'c' has no use" in found.message for found in translated.translation.diagnostics)


def test_a_narrow_product_keeps_its_loops(translate):
    translated = translate(program(f"{I} for (int k = 0; k < p; k++) {C} B[i][c] += A[i][k] * C[k][c];"))

    assert "it is unrolled" not in [reason for _, reason in flags_of(translated)]


def test_a_tiny_loop_is_not_blamed_for_a_dependence_of_the_long_one(translate):
    body = f"{I}\n{C} out[4 * i + c + 4] = out[4 * i + c] / 2 + w[c];"
    (_, long), (_, tiny) = flags_of(translate(program(body, **PIXELS), always_transform=False))

    assert "carries a dependence on 'out'" in long
    assert tiny == "it goes with the loop around it, which is kept"


def test_the_inside_of_a_torus_has_no_remainders(translate):
    assert "A[i][j + 1]" in new_loops(translate(program(UNROLLED["window on a torus"], **PIXELS)))
