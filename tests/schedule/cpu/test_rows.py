"""Rows side by side: jammed, joined into one stream, or across the lanes of a vector."""

import re

import pytest

from tests.schedule.cpu.support import INNER, INTEGERS, NARROW, SIZES, I, J, K, T, new_loops
from tests.support import program

STREAMS = {
    "side by side": f"{I} {J} {{ u[j] += w[i] * N[i][j]; v[i] += N[i][j] * M[0][j]; }}",
    "one after the other": f"{I} {{ v[i] = 0; {J} v[i] += N[i][j] * w[j]; {J} u[j] += N[i][j] * v[i]; }}",
    "transposed": f"{I} {J} v[i] += N[i][j] * w[j]; {J} {I} u[j] += N[i][j] * M[1][i];",
    "after an update": f"{I} {J} N[i][j] += v[i] * w[j]; {J} {I} u[j] += N[i][j] * v[i];",
}


@pytest.mark.parametrize("body", STREAMS.values(), ids=STREAMS)
def test_loops_over_one_matrix_read_it_once(translate, body):
    translated = translate(program(body, **INTEGERS))

    assert translated.body.count("#pragma omp critical") == 1
    assert "u" in translated.nest["reductions"]
    assert "N[4 * i_tile + 3]" in translated.body or "N[4 * j_tile + 3]" in translated.body
    translated.check(SIZES)


def test_without_fast_math_threads_do_not_share_a_sum(translate):
    translated = translate(program(f"{I} {J} {{ y[j] += B[0][i] * A[i][j]; x[i] += A[i][j] * B[1][j]; }}"))

    assert translated.nest["reductions"] == []
    assert "x_partial_7" in translated.body  # eight sums hide each other's latency
    translated.check(SIZES)


def test_a_sum_that_the_rows_read_is_not_shared(translate):
    translated = translate(program(f"{I} {J} u[j] += N[i][j]; {I} {J} v[i] += N[i][j] * u[j];", **INTEGERS))

    assert "#pragma omp critical" not in translated.body
    translated.check(SIZES)


SWEEPS = {
    "in place": f"{T} {INNER} A[i][j] = (A[i - 1][j + 1] + A[i][j - 1] + A[i][j + 1] + A[i + 1][j]) / 4;",
    "table": f"{INNER} S[i][j] = max(S[i - 1][j - 1] + idx[j], max(S[i - 1][j], S[i][j - 1]) - 9);",
    "table with a best score": f"{INNER} {{ int s = max(S[i - 1][j] + idx[j], S[i][j - 1] - 9); S[i][j] = s; best = max(best, s); }}",
}  # fmt: skip


@pytest.mark.parametrize("body", SWEEPS.values(), ids=SWEEPS)
def test_sweeps_interleave_skewed_rows(translate, body):
    translated = translate(program(body, **INTEGERS), config={"tile": 8, "tile_inner": 16, "register_rows": 4})

    assert translated.nest["parallel"]
    assert re.search(r"for \(long j_skewed[^{}]*\{(?:[^{}]*\{)?(?:[^;]*;){4}", translated.body)
    translated.check(SIZES)


FORWARD, BACKWARD = "for (int j = 1; j < m; j++)", "for (int j = m - 2; j >= 0; j--)"
RECURRENCES = {
    "filter": f"{I} {{ double s = 0; {J} {{ B[i][j] = A[i][j] + s / 2; s = B[i][j]; }} }}",
    "tridiagonal with a scratch row": f"{I} {{ y[0] = A[i][0]; {FORWARD} {{ y[j] = A[i][j] / (3 + y[j - 1]); B[i][j] -= B[i][j - 1] * y[j]; }} {BACKWARD} B[i][j] -= y[j] * B[i][j + 1]; }}",
    "with neighbouring rows": f"for (int i = 1; i < n; i++) {FORWARD} B[i][j] = (A[i - 1][j] + A[i + 1][j] + B[i][j - 1]) / 3;",
    "work space that the next step overwrites": f"{T} {{ {I} {{ C[i][0] = 1; {FORWARD} C[i][j] = A[i][j] / C[i][j - 1]; {BACKWARD} B[i][j] = C[i][j] + B[i][j + 1] / 9; }} {INNER} A[i][j] = 1 + B[j][i] / 9; }}",
}  # fmt: skip


@pytest.mark.parametrize("body", RECURRENCES.values(), ids=RECURRENCES)
def test_independent_recurrences_run_across_the_lanes_of_a_transposed_strip(translate, body):
    translated = translate(program(body), config={"tile": 8})

    assert re.search(
        r"omp simd[^;]*for \(long i = [^{]*\{?[^}]*B_\d*\[[^]]*\]\[i - 8 \* i_tile\] ", new_loops(translated)
    )
    translated.check(SIZES)


def test_a_strip_stores_its_work_space_only_in_the_last_step(translate):
    translated = translate(program(RECURRENCES["work space that the next step overwrites"]), config={"tile": 8})

    assert re.search(r"t \+ 1 == p_\) \{[^}]* to = \(char \*\)&C\[", new_loops(translated))
    assert not re.search(r"(= |const char \*\)&)C\[[^i]", translated.body)


@pytest.mark.parametrize("kind", ["float", "double", "unsigned"])
def test_strips_are_transposed_in_squares_whatever_their_size(translate, kind):
    body = f"for (int i = 1; i < n; i++) {FORWARD} out[i * m + j] = (in[i - 1][j] + in[i][j] + out[i * m + j - 1]) / 3;"
    text = program(
        body,
        declarations=f"static {kind} in[48][48], out[48 * 48];",
        before=f"FILL(in, {kind}); FILL(out, {kind});",
        after="DUMP(out);",
    )
    translated = translate(text, vector_bits=256, config={"tile": 16})

    assert translated.body.count("Transpose in squares") == 2  # one in, one out
    translated.check([*SIZES, (8, 9, 0), (9, 8, 0), (25, 48, 0)])


def test_a_strip_of_columns_fetches_its_rows_ahead_and_has_a_constant_loop_when_whole(translate):
    body = f"{I} {FORWARD} B[i][j] = A[j][i] + B[i][j - 1] / 2;"
    translated = translate(program(body), vector_bits=256, config={"tile": 8})

    assert "(unsigned long)&A[j + 8][8 * i_tile]" in translated.body
    assert "for (long i = 8 * i_tile; i <= 8 * i_tile + 7; i++)" in translated.body
    translated.check(SIZES)


def test_members_of_structs_are_copied_out_for_a_loop_that_keeps_returning_to_them(translate):
    body = f"{T} {I} {{ cells[i].v += cells[i].rate * (1 - cells[i].v * cells[i].w); cells[i].w /= 1 + cells[i].v; }}"
    declarations = "static struct { double v, w, rate; } cells[48];"
    translated = translate(
        program(body, declarations=declarations, before="FILL(cells, double);", after="DUMP(cells);")
    )

    assert "= cells[at].rate;" in translated.body
    translated.check(SIZES)


def test_columns_that_a_tile_revisits_get_a_dense_copy(translate):
    body = f"""{K} {{
        double s = 0; {I} s += A[i][k] * A[i][k];
        {I} B[i][k] = A[i][k] / s;
        for (int j = k + 1; j < p; j++) {{ C[k][j] = 0; {I} C[k][j] += B[i][k] * A[i][j]; {I} A[i][j] -= B[i][k] * C[k][j]; }}
    }}"""
    translated = translate(program(body), config={"tile": 8})

    assert re.search(r"A_\[at\]\[at2 - 8 \* \w+\] = A\[at\]\[at2\]", translated.body)
    translated.check(SIZES)


BORDERS = {
    "clamped": f"{I} {J} B[i][j] = A[i][j > 0 ? j - 1 : 0] + A[i][j + 2 < m ? j + 2 : m - 1];",
    "guarded": f"{I} {J} {{ double s = A[i][j]; if (j > 0) s += A[i][j - 1]; if (j < m - 2) s += A[i][j + 2]; B[i][j] = s; }}",
}  # fmt: skip


@pytest.mark.parametrize("body", BORDERS.values(), ids=BORDERS)
def test_borders_are_peeled_off_a_vector_loop(translate, body):
    translated = translate(program(body), config=NARROW)
    loops = re.findall(r"omp simd.*\n.*for [^;]*;[^;]*;.*\n((?:.*\n)*?.*B\[i\]\[j\] = .*)", translated.body)

    assert loops
    assert not [loop for loop in loops if re.search(r"if \(|\?|polygen_m", loop)]
    translated.check(SIZES)


def test_an_element_that_is_stored_only_sometimes_is_no_accumulator(translate):
    body = f"{I} {FORWARD} {{ double t = B[i][j - 1] / 2 + y[j]; B[i][j] = t; if (j == i) y[j] = t; }}"

    translate(program(body)).check(SIZES)


def test_accumulators_with_one_name_stay_apart(translate):
    body = f"{I} {J} {{ double t = A[i][j]; P.v[i] += t; Q.v[i] += t * t; y[j] += t; }}"
    translated = translate(
        program(body, declarations="static struct { double v[48]; } P, Q;", after="DUMP(P); DUMP(Q);")
    )

    assert "v_partial_3" in translated.body
    translated.check(SIZES)


def test_a_shared_sum_can_run_inside_the_callers_critical_section(translate):
    text = program(STREAMS["one after the other"], **INTEGERS)
    text = text.replace("#pragma scop", "#pragma omp critical\n{\n#pragma scop").replace("endscop", "endscop\n}")
    translated = translate(text)

    assert "#pragma omp for" in translated.body
    translated.check()


@pytest.mark.parametrize(
    ("body", "storage"),
    [("{ x[j] = A[i][j] * 2; B[i][j] = x[j] + 1; }", "double x_;"), ("flat[i * 8 + j] = A[i][j];", "[24][1]")],
)
def test_a_row_that_gets_its_own_counter_as_an_index_is_not_stored_as_a_square(translate, body, storage):
    translated = translate(program(f"{I} {J} {body}", before="double *flat = (double *)B;"), config={"tile_inner": 24})

    assert "[24][24]" not in translated.body
    assert storage in translated.body
    translated.check(SIZES)
