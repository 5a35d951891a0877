"""Micro-kernels for any expression, mixed types, several sums and conditions. Results must match bit for bit."""

import re

import pytest

from tests.schedule.cpu.support import NARROW, I, J, K
from tests.support import program

TYPES = {"F": "float", "G": "float", "N": "int", "M": "int", "L": "long", "U": "unsigned", "H": "short"}
TYPES |= {"Q": "signed char", "R": "unsigned char", "D": "double", "S": "double", "W": "double"}
DECLARATIONS = (
    " ".join(f"static {scalar} {name}[48][48];" for name, scalar in TYPES.items())
    + """
double fma(double, double, double), fabs(double), fmin(double, double), fmax(double, double), sqrt(double);
float fmaf(float, float, float), fabsf(float);
int abs(int);
static struct { float re, im; } Z[48][48], X[48][48];
static double square(double v) { return v * v; }
static double _Complex spiral(double a, double b) { return a * b; }
static int ratio(int a, int b) { return a / b; }"""
)
# Both signs and zeros everywhere, and NaNs in S.
BEFORE = (
    " ".join(f"FILL({name}, {scalar});" for name, scalar in TYPES.items())
    + """ FILL(Z, float); FILL(X, float);
for (int a = 0; a < 48; a++) for (int b = 0; b < 48; b++) {
  M[a][b] -= 40; Q[a][b] = M[a][b] * 6; R[a][b] *= 4; G[a][b] -= 1; W[a][b] = M[a][b] % 3;
  if (M[a][b] == 7) S[a][b] = __builtin_nan("");
}"""
)
AFTER = " ".join(f"DUMP({name});" for name in [*TYPES, "Z"])

UPDATES = {
    "fma": "C[i][j] = fma(A[i][k], B[k][j], C[i][j]);",
    "fmaf": "F[i][j] = fmaf(-G[i][k], G[k][j], F[i][j]);",
    "floats into a double": "C[i][j] += F[i][k] * G[k][j];",
    "doubles into a float": "F[i][j] += A[i][k] * B[k][j];",
    "bytes into an int": "N[i][j] += Q[i][k] * R[k][j];",
    "ints into a long": "L[i][j] += M[i][k] * M[k][j];",
    "shorts that wrap": "H[i][j] += Q[i][k] * R[k][j] ^ 5;",
    "bits of bytes": "R[i][j] ^= Q[i][k] & ~Q[j][k];",
    "fixed point": "N[i][j] += (M[i][k] * M[k][j] >> 3) + (M[i][k] - M[k][j]) / 7 % 5;",
    "shifts by data": "U[i][j] += (unsigned)M[i][k] << (M[k][j] & 15);",
    "rounding to an int": "N[i][j] += (int)(G[i][k] * F[k][j] * 100);",
    "distances": "C[i][j] += fabs(A[i][k] - B[j][k]) + abs(M[i][k] - M[k][j]);",
    "doubles that are floats": "F[i][j] += fabs(G[i][k] - G[k][j]);",
    "extremes of NaNs": "{ double d = S[i][k] < S[k][j] ? S[i][k] : S[k][j]; C[i][j] = d > C[i][j] ? d : C[i][j] - 0.25; }",
    "the user's function": "C[i][j] += square(A[i][k] - B[j][k]);",
    "counted comparisons": "N[i][j] += S[i][k] > B[k][j] || !(M[i][k] != M[k][j]);",
    "choices": "C[i][j] += G[i][k] * G[k][j] > 0 && W[i][k] ? A[i][k] - B[k][j] : W[k][j] ? -C[i][j] / 2 : 1;",
    "complex members": "{ float a = X[i][k].re, b = X[i][k].im; Z[i][j].re += a * X[k][j].re - b * X[k][j].im; Z[i][j].im += a * X[k][j].im + b * X[k][j].re; }",
    "moments": "{ double d = A[i][k] - B[k][j]; C[i][j] += d; D[i][j] += d * d + C[i][j]; }",
    "an exchange": "{ double t = C[i][j]; C[i][j] = D[i][j]; D[i][j] = t + A[i][k] * B[k][j]; }",
    "the best and its index": "{ double d = A[i][k] * B[k][j]; if (d < C[i][j]) { C[i][j] = d; N[i][j] = k; } }",
    "the best in scalars": "{ double best = 9; int at = -1; " + K + " if (A[i][k] * B[k][j] < best) { best = A[i][k] * B[k][j]; at = k; } C[i][j] = best; N[i][j] = at; }",
    "a test of what could overflow": "N[i][j] = 2 * M[i][k] + M[k][j] < N[i][j] ? 2 * M[i][k] + M[k][j] : N[i][j];",
    "a target for some rows": "{ double d = A[i][k] * B[k][j]; C[i][j] += d; if (i > 3) D[i - 4][j] -= d; }",
    "both branches": "if (G[i][k] < G[k][j]) F[i][j] += G[i][k]; else L[i][j]++;",
    "a sparse operand": "if (W[i][k] != 0) C[i][j] += W[i][k] * S[k][j];",
    "a mask on steps": "if (idx[k] % 3) C[i][j] += (1000 / (idx[k] % 3) + M[i][k]) * B[k][j];",
}  # fmt: skip
LOOK_ALIKES = {
    "a division of integers": "if (M[k][j]) N[i][j] += M[i][k] / M[k][j];",
    "a function that divides": "N[i][j] += ratio(M[i][k], R[k][j] + 1);",
    "a divisor that a test of both guards": "if (M[i][k] * M[k][j]) N[i][j] += 99 / M[i][k] * M[k][j];",
    "a function with a complex result": "C[i][j] += (double)spiral(A[i][k], B[k][j]);",
    "targets that may be one": "{ double d = A[i][k] * B[k][j]; D[i][j] += d; D[i][j + p / 30] *= d; }",
}
SIZES = [(1, 1, 1), (17, 33, 9), (40, 23, 37)]


def source_of(updates, before="", declarations=""):
    body = "\n#pragma endscop\n#pragma scop\n".join(f"{I} {J} {K * (K not in update)} {update}" for update in updates)
    return program(body, declarations=DECLARATIONS + declarations, before=BEFORE + before, after=AFTER)


@pytest.mark.parametrize("part", range(3))
def test_any_update_gets_a_micro_kernel(translate, part):
    names = list(UPDATES)[part::3]
    translated = translate(source_of(UPDATES[name] for name in names), config=NARROW | {"register_vectors": 1})

    assert {name: region["register_tiled"] for name, region in zip(names, translated.regions, strict=True)} == (
        dict.fromkeys(names, True)
    )
    translated.check(SIZES)


def test_what_padding_could_make_trap_does_not(translate):
    translated = translate(source_of(LOOK_ALIKES.values()), config=NARROW)

    assert [region["register_tiled"] for region in translated.regions] == [False] * len(LOOK_ALIKES)
    translated.check(SIZES)


@pytest.mark.parametrize("target", ["openmp", "sw26010pro"])
@pytest.mark.parametrize("fast_math", [False, True])
def test_only_fast_math_replaces_the_librarys_choice_between_zeros(translate, target, fast_math):
    source = source_of(["C[i][j] = fmax(fmin(A[i][k], B[k][j]), C[i][j] - 0.25);"])
    translated = translate(source, target=target, fast_math=fast_math)

    assert translated.region["register_tiled"] == fast_math
    translated.check(SIZES[1:2])


def test_an_operand_that_is_only_chosen_keeps_its_bits(translate):
    before = 'for (int a = 0; a < 48; a++) S[a][a % 9] = __builtin_nans("5"), S[a][9 + a % 9] = -0.0;'
    source = source_of(["C[i][j] = A[i][k] < B[k][j] ? S[i][k] : C[i][j];"], before)
    translated = translate(source, config=NARROW)

    assert translated.region["register_tiled"]
    translated.check(SIZES[1:2])


def test_a_square_root_on_padding_does_not_reach_errno(translate):
    before = "\n#include <errno.h>\nerrno = 0;"
    source = source_of(["C[i][j] += sqrt(A[i][k] + B[k][j] - 1);"], before).replace(AFTER, "DUMP(errno);")
    translated = translate(source, config=NARROW)

    assert not translated.region["register_tiled"]
    translated.check(SIZES)


def test_nothing_is_loaded_that_a_condition_keeps_the_original_from(translate):
    before = (
        "double *rows[48], *none = 0; static double few[5][48], flat[200]; for (int a = 0; a < 48; a++) rows[a] = B[a];"
    )
    updates = [
        "if (idx[k] < 5 && k < idx[k]) C[i][j] += A[i][k] * few[k][j];",
        "if (A[i][k] * k < B[k][j]) C[i][j] += A[i][k] * few[k][j];",
        "if (A[i][k] * k < B[k][j]) C[i][j] += A[i][k] * flat[k * m + j];",
        "if (A[i][k] > 9 * B[k][j]) C[i][j] += A[i][k] * none[k * m + j];",
        "if (A[i][k] > 9 * rows[k][j]) none[i * m + j] += A[i][k];",
    ]
    translated = translate(source_of(updates, before), config=NARROW)

    assert [region["register_tiled"] for region in translated.regions] == [True, True, True, False, False]
    translated.check(SIZES)


@pytest.mark.parametrize("target", ["cuda", "sw26010pro", "sw26010"])
def test_devices_keep_several_sums_and_choices_in_registers(translate, target):
    updates = [
        UPDATES["moments"],
        "C[i][j] = fabs(A[i][k] - B[k][j]) + (C[i][j] > 1 && A[i][k] != 1 ? C[i][j] : 0);",
    ]
    updates += [UPDATES["the best and its index"].replace("if (", "N[i][j] ^= 1; if (")] * (target == "cuda")
    translated = translate(source_of(updates), target=target)

    assert [region["register_tiled"] for region in translated.regions] == [True] * len(updates)
    translated.check(SIZES[1:])


def test_a_subscript_on_a_gpu_reads_the_target_from_its_register(translate):
    translated = translate(source_of(["N[i][j] = idx[N[i][j] & 31] + M[i][k] * M[k][j];"]), target="cuda")

    assert translated.region["register_tiled"]
    translated.check(SIZES[1:2])


def test_a_sparse_operand_keeps_skipping_its_rows(translate):
    assert not translate(source_of([UPDATES["a sparse operand"]]), always_transform=False).region["register_tiled"]


@pytest.mark.parametrize(("rows", "columns", "tile"), [(5, 48, "5 x 8"), (48, 4, "8 x 4"), (48, 2, "2 x 16")])
def test_a_thin_product_gets_a_register_tile_that_it_fills(translate, rows, columns, tile):
    loops = f"for (int i = 0; i < {rows}; i++) for (int j = 0; j < {columns}; j++) for (int k = 0; k < 200 * p; k++)"
    body = f"{loops} C[i][j] += V[i][k] * V[j][k];"
    source = program(body, declarations="static double V[48][9600];", before="FILL(V, double);")
    translated = translate(source, machine="epyc-7763")

    assert re.findall(r"register tile of (.*) elements", translated.body) == [tile]
    translated.check([(0, 0, 47)])
