"""Each kernel of the survey computes what its name says, by a statement of the mathematics in NumPy.

A definition takes `read`, which gives the next of the saved arrays, and the size macros. It returns the results.
An array has the type of the first result, unless `read` is given another.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

KERNELS = Path(__file__).parents[2] / "bench" / "polybench" / "kernels"
TOLERANCES = {"int32": 0, "float32": 1e-5, "float64": 1e-11}
ALPHA, BETA = 0.83, -1.27
DEFINITIONS = {}


def defines(name):
    return lambda definition: DEFINITIONS.setdefault(name, definition)


def lower_of(new, old):
    return np.tril(new) + np.triu(old, 1)


def symmetric(A):
    return lower_of(A, A.T)


def distances(n):
    return abs(np.subtract.outer(np.arange(n), np.arange(n)))


def packed_lu(A):
    """Without pivoting, L and U are the ratios of bordered leading minors."""
    n = len(A)

    def minor(k, row, col):
        return np.linalg.det(A[np.ix_([*range(k), row], [*range(k), col])])

    leading = [np.linalg.det(A[:k, :k]) for k in range(n + 1)]
    return np.array([[minor(min(i, j), i, j) / leading[min(i, j + 1)] for j in range(n)] for i in range(n)])


def second_difference(A, axis):
    """Only the inner points mean anything."""
    return np.roll(A, 1, axis) - 2 * A + np.roll(A, -1, axis)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def diffuse(A, B, steps, rates):
    inner = (slice(1, -1),) * A.ndim
    for old, new in [(A, B), (B, A)] * steps:
        new[inner] = (old + sum(rate * second_difference(old, axis) for axis, rate in enumerate(rates)))[inner]
    return {"A": A, "B": B}


@defines("correlation")
def correlation(read, N, M):
    X = read(N, M)
    mean, length = X.mean(0), X.std(0) * np.sqrt(N)
    return {"R": np.corrcoef(X.T), "X": (X - mean) / length, "mean": mean, "length": length}


@defines("covariance")
def covariance(read, N, M):
    X = read(N, M)
    return {"C": np.cov(X.T), "X": X - X.mean(0), "mean": X.mean(0)}


@defines("gemm")
def gemm(read, NI, NJ, NK):
    C, A, B = read(NI, NJ), read(NI, NK), read(NK, NJ)
    return {"C": ALPHA * A @ B + BETA * C}


@defines("2mm")
def two_products(read, NI, NJ, NK, NL):
    D, A, B, C = read(NI, NL), read(NI, NK), read(NK, NJ), read(NJ, NL)
    return {"D": ALPHA * A @ B @ C + BETA * D, "AB": A @ B}


@defines("3mm")
def three_products(read, NI, NJ, NK, NL, NM):
    _, A, B, C, D = read(NI, NL), read(NI, NK), read(NK, NJ), read(NJ, NM), read(NM, NL)
    return {"P": A @ B @ C @ D, "AB": A @ B, "CD": C @ D}


@defines("atax")
def atax(read, M, N):
    A, x = read(M, N), read(N)
    return {"y": A.T @ A @ x, "Ax": A @ x}


@defines("bicg")
def bicg(read, M, N):
    A, p, r = read(N, M), read(M), read(N)
    return {"Ap": A @ p, "Atr": A.T @ r}


@defines("doitgen")
def doitgen(read, NR, NQ, NP):
    return {"A": read(NR, NQ, NP) @ read(NP, NP)}


@defines("mvt")
def mvt(read, N):
    A, (x, y, u, v) = read(N, N), read(4, N)
    return {"u": u + A @ x, "v": v + A.T @ y}


@defines("gemver")
def gemver(read, N):
    A, (p, q, r, s, x, y, z, w) = read(N, N), read(8, N)
    A += np.outer(p, q) + np.outer(r, s)
    x += z + BETA * A.T @ y
    return {"A": A, "x": x, "w": w + ALPHA * A @ x}


@defines("gesummv")
def gesummv(read, N):
    A, B, x = read(N, N), read(N, N), read(N)
    return {"y": (ALPHA * A + BETA * B) @ x}


@defines("symm")
def symm(read, M, N):
    C, A, B = read(M, N), read(M, M), read(M, N)
    return {"C": ALPHA * symmetric(A) @ B + BETA * C}


@defines("syrk")
def syrk(read, M, N):
    C, A = read(N, N), read(N, M)
    return {"C": lower_of(ALPHA * A @ A.T + BETA * C, C)}


@defines("syr2k")
def syr2k(read, M, N):
    C, A, B = read(N, N), read(N, M), read(N, M)
    return {"C": lower_of(ALPHA * (A @ B.T + B @ A.T) + BETA * C, C)}


@defines("trmm")
def trmm(read, M, N):
    B, A = read(M, N), read(M, M)
    return {"B": ALPHA * (np.tril(A, -1) + np.eye(M)).T @ B}


@defines("cholesky")
def cholesky(read, N):
    A = read(N, N)
    return {"A": lower_of(np.linalg.cholesky(symmetric(A)), A)}


@defines("durbin")
def durbin(read, N):
    r = read(N)
    return {"y": np.linalg.solve(np.append(1, r)[distances(N)], -r)}


@defines("gramschmidt")
def gramschmidt(read, M, N):
    A, _, untouched = read(M, N), read(M, N), read(N, N)
    Q, R = np.linalg.qr(A)
    signs = np.sign(R.diagonal())
    return {"A": Q * R.diagonal(), "Q": Q * signs, "R": signs[:, None] * R + np.tril(untouched, -1)}


@defines("lu")
def lu(read, N):
    return {"A": packed_lu(read(N, N))}


@defines("ludcmp")
def ludcmp(read, N):
    A, b = read(N, N), read(N)
    factors, x = packed_lu(A), np.linalg.solve(A, b)
    return {"A": factors, "y": np.triu(factors) @ x, "x": x}


@defines("trisolv")
def trisolv(read, N):
    return {"x": np.linalg.solve(np.tril(read(N, N)), read(N))}


@defines("deriche")
def deriche(read, W, H):
    def response(distance):
        return (1 + 0.7 * distance) * np.exp(-0.7 * distance)

    gain = 1 / response(abs(np.arange(-99, 100))).sum()
    halfway = gain * read(W, H) @ response(distances(H))
    return {"smooth": gain * response(distances(W)) @ halfway, "halfway": halfway}


@defines("floyd-warshall")
def floyd_warshall(read, N):
    D = read(N, N)
    for _ in range(N.bit_length()):  # squaring in the (min, +) semiring doubles the number of hops
        D = (D[:, :, None] + D).min(1)
    return {"D": D}


@defines("nussinov")
def nussinov(read, N):
    base, untouched = read(N), read(N, N)

    @cache
    def most(i, j):  # base j is single, or it pairs with some k
        partners = (k for k in range(i, j - 1) if base[k] + base[j] == 3)
        return max([most(i, j - 1), *(most(i, k - 1) + 1 + most(k + 1, j - 1) for k in partners)]) if i < j else 0

    return {"pairs": np.array([[most(i, j) for j in range(N)] for i in range(N)]) + np.tril(untouched, -1)}


@defines("adi")
def adi(read, TSTEPS, N):
    U, V = read(2, N, N)
    for old, new, implicit, explicit in [(U, V, 0.19, 0.13), (V.T, U.T, 0.13, 0.19)] * TSTEPS:
        system, known = np.eye(N), new.copy()
        system[1:-1] -= implicit * second_difference(np.eye(N), 0)[1:-1]
        known[1:-1] = (old + explicit * second_difference(old, 1))[1:-1]
        new[:, 1:-1] = np.linalg.solve(system, known)[:, 1:-1]
    return {"U": U, "V": V}


@defines("fdtd-2d")
def fdtd_2d(read, TMAX, NX, NY):
    Ex, Ey, Hz = read(3, NX, NY)
    for source in read(TMAX):
        Ey[0] = source
        Ey[1:] -= 0.61 * np.diff(Hz, axis=0)
        Ex[:, 1:] += 0.61 * np.diff(Hz, axis=1)
        Hz[:-1, :-1] += 0.53 * (np.diff(Ex[:-1], axis=1) - np.diff(Ey[:, :-1], axis=0))
    return {"Ex": Ex, "Ey": Ey, "Hz": Hz}


@defines("heat-3d")
def heat_3d(read, TSTEPS, N):
    return diffuse(*read(2, N, N, N), TSTEPS, [0.03, 0.05, 0.07])


@defines("jacobi-1d")
def jacobi_1d(read, TSTEPS, N):
    return diffuse(*read(2, N), TSTEPS, [1 / 3])


@defines("jacobi-2d")
def jacobi_2d(read, TSTEPS, N):
    return diffuse(*read(2, N, N), TSTEPS, [1 / 5, 1 / 5])


@defines("seidel-2d")
def seidel_2d(read, TSTEPS, N):
    A = read(N, N)
    for _, i, j in np.ndindex(TSTEPS, N - 2, N - 2):
        A[i + 1, j + 1] = A[i : i + 3, j : j + 3].sum() / 9
    return {"A": A}


@defines("conv2d-relu")
def conv2d_relu(read, NB, CI, CO, HO, WO, KH, KW):
    _, images = read(NB, CO, HO, WO), read(NB, CI, HO + KH - 1, WO + KW - 1)
    filters, bias = read(CO, CI, KH, KW), read(CO, 1, 1)
    windows = sliding_window_view(images, (KH, KW), axis=(2, 3))
    return {"out": np.maximum(0, np.einsum("bcyxpq,ocpq->boyx", windows, filters) + bias)}


@defines("attention")
def attention(read, HEADS, SEQ, DIM):
    _, Q, K, V = read(4, HEADS, SEQ, DIM)
    weights = np.exp(np.einsum("hid,hjd->hij", Q, K) / np.sqrt(DIM))
    P = weights / weights.sum(2, keepdims=True)
    return {"O": P @ V, "P": P}


@defines("batched-gemm")
def batched_gemm(read, NB, NI, NJ, NK):
    _, A, B = read(NB, NI, NJ), read(NB, NI, NK), read(NB, NK, NJ)
    return {"C": A @ B}


@defines("contraction")
def contraction(read, NA, NB, NI, NJ, NK, NL):
    C, A, B = read(NA, NB, NI, NJ), read(NA, NK, NI, NL), read(NB, NL, NK, NJ)
    return {"C": C + np.einsum("akil,blkj->abij", A, B)}


@defines("nbody")
def nbody(read, N):
    position, mass, _ = np.split(read(N, 7), [3, 4], axis=1)
    towards = position - position[:, None]
    softened = (towards**2).sum(2, keepdims=True) + 0.01
    return {"bodies": np.hstack([position, mass, mass * (mass * towards / softened**1.5).sum(1)])}


@defines("kmeans")
def kmeans(read, POINTS, CLUSTERS, DIM):
    squares = ((read(POINTS, 1, DIM) - read(CLUSTERS, DIM)) ** 2).sum(2)
    nearest, second = np.sort(squares).T[:2]
    assert (nearest == second).any(), "the data must have ties, for the first centroid to win"
    return {"distance": nearest, "label": squares.argmin(1)}


@defines("mlp")
def mlp(read, BATCH, INPUTS, HIDDEN, OUTPUTS):
    W1, b1, W2, b2 = read(HIDDEN, INPUTS), read(HIDDEN), read(OUTPUTS, HIDDEN), read(OUTPUTS)
    hidden = np.tanh(read(BATCH, INPUTS) @ W1.T + b1)
    return {"y": logistic(hidden @ W2.T + b2), "hidden": hidden}


@defines("gaussian-blur")
def gaussian_blur(read, WIDTH, HEIGHT, RADIUS):
    squares = np.arange(-RADIUS, RADIUS + 1) ** 2
    bell = np.exp(-np.add.outer(squares, squares) / (2 * (RADIUS / 2) ** 2))
    windows = sliding_window_view(np.pad(read(HEIGHT, WIDTH, dtype=np.uint8), RADIUS, "edge"), bell.shape)
    return {"blurred": np.einsum("yxpq,pq->yx", windows, bell) / bell.sum()}


@defines("wave-2d")
def wave_2d(read, STEPS, NX, NY):
    velocity, previous, current = read(3, NY, NX)
    inner = np.s_[1:-1, 1:-1]
    for _ in range(STEPS):
        acceleration = velocity**2 * (second_difference(current, 0) + second_difference(current, 1)) / 10**2
        previous[inner], current[inner] = current[inner], (2 * current - previous + 0.001**2 * acceleration)[inner]
    return {"current": current, "previous": previous}


@defines("smith-waterman")
def smith_waterman(read, M, N):
    matches = np.where(read(M, 1, dtype=np.uint8) == read(N, dtype=np.uint8), 3, -3)
    table = np.zeros((M + 1, N + 1))
    for i, j in np.ndindex(M, N):  # an alignment is empty, or ends in a pair of letters, or in a gap of any length
        gaps = [*(table[i::-1, j + 1] - 2 * np.arange(1, i + 2)), *(table[i + 1, j::-1] - 2 * np.arange(1, j + 2))]
        table[i + 1, j + 1] = max(0, table[i, j] + matches[i, j], *gaps)
    return {"table": table, "best": table.max()}


@defines("thomas")
def thomas(read, SYSTEMS, N):
    lower, diagonal, upper, rhs = read(4, SYSTEMS, N, 1)
    return {"x": np.linalg.solve(lower * np.eye(N, k=-1) + diagonal * np.eye(N) + upper * np.eye(N, k=1), rhs)}


@defines("back-substitution")
def back_substitution(read, N, NRHS):
    return {"X": np.linalg.solve(np.triu(read(N, N)), read(N, NRHS))}


@defines("neurons")
def neurons(read, STEPS, CELLS):
    v, gate, stimulus, tau = read(CELLS, 4).T
    for _ in range(STEPS):
        current = 8 * (v + 80) + 20 * logistic((v + 20) / 15) * (v - 60) + 10 * gate * (v + 90)
        v, gate = v + 0.01 * (stimulus - current), gate + 0.01 * (logistic((v + 25) / 5) - gate) / tau
    return {"cells": np.column_stack([v, gate, stimulus, tau])}


@defines("fir")
def fir(read, N, TAPS):
    return {"y": np.convolve(read(N), read(TAPS))[:N]}


def reader(inputs, usual_dtype):
    offset = 0

    def read(*shape, dtype=usual_dtype):
        nonlocal offset
        array = np.frombuffer(inputs, dtype, np.prod(shape), offset)
        offset += array.nbytes
        return array.astype(float).reshape(shape)

    return read


def test_every_kernel_has_a_definition():
    assert {path.stem for path in KERNELS.glob("*.c")} == set(DEFINITIONS)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_kernel_computes_its_definition(name, reference):
    run = reference(name)
    dtype = next(iter(run.results.values())).dtype
    wanted = DEFINITIONS[name](reader(run.inputs, dtype), **run.sizes)
    assert set(run.results) == set(wanted)
    for array, want in wanted.items():
        tolerance = TOLERANCES[run.results[array].dtype.name]
        floor = tolerance * abs(want).mean()
        np.testing.assert_allclose(run.results[array], want.ravel(), tolerance, floor, equal_nan=False, err_msg=array)
