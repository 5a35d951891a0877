"""The survey's computations, each in the ways that programs spell it. `nest.py` describes the shorthand."""

from dataclasses import replace

from nestbench.nest import LAYOUTS, Kernel, Nest, draw_nest

_PRODUCT = "C[i][j] += A[i][k] * B[k][j];"
_PRODUCT_ARRAYS = "T A[n][p]; T B[p][m]; W C[n][m]"
_PRODUCTS = {
    "ikj": f"for i(n) for k(p) for j(m) {_PRODUCT}",
    "ijk": f"for i(n) for j(m) for k(p) {_PRODUCT}",
    "held": "for i(n) for k(p) { T a = A[i][k]; for j(m) C[i][j] += a * B[k][j]; }",
    "accumulator": "for i(n) for j(m) { W s = 0; for k(p) s += A[i][k] * B[k][j]; C[i][j] = s; }",
}
_BLOCKS = "for ii(0, n, 32) for kk(0, p, 32) for jj(0, m, 32)"
_JACOBI = "0.2 * ({0}[i][j] + {0}[i][j - 1] + {0}[i][j + 1] + {0}[i - 1][j] + {0}[i + 1][j])"
_TO_B, _TO_A = f"B[i][j] = {_JACOBI.format('A')};", f"A[i][j] = {_JACOBI.format('B')};"
_INSIDE = "for i(1, n + 1) for j(1, m + 1)"
_OFF_BORDER = "for i(n + 2) for j(m + 2) if (i > 0 && i <= n && j > 0 && j <= m)"
_HEAT = """{1}[i][j][k] = 0.4 * {0}[i][j][k] + 0.1 * ({0}[i - 1][j][k] + {0}[i + 1][j][k] + {0}[i][j - 1][k]
    + {0}[i][j + 1][k] + {0}[i][j][k - 1] + {0}[i][j][k + 1]);"""
_HEAT_LOOPS = {
    "ijk": "for i(1, n + 1) for j(1, m + 1) for k(1, m + 1)",
    "kji": "for k(1, m + 1) for j(1, m + 1) for i(1, n + 1)",
    "downward": "down i(1, n + 1) down j(1, m + 1) for k(1, m + 1)",
}
_TAP = "w[u][v] * x[i + u][j + v]"
_LAYER = "y[o][i][j] += w[o][c][u][v] * x[c][i + u][j + v];"
_MEANS = "for j(m) { mean[j] = 0; for i(n) mean[j] += x[i][j]; mean[j] /= n; }"
_CENTRE = "for i(n) for j(m) x[i][j] -= mean[j];"

SPELLINGS: dict[Kernel, dict[str, str]] = {
    Kernel(
        "product", "f64 f32", "n m p", "n*m*p", _PRODUCT_ARRAYS, "T madd(T a, T b, T c) { return a * b + c; }"
    ): _PRODUCTS
    | {
        "kij": f"for k(p) for i(n) for j(m) {_PRODUCT}",
        "jki": f"for j(m) for k(p) for i(n) {_PRODUCT}",
        "downward": f"down i(n) down j(m) down k(p) {_PRODUCT}",
        "zeroed": f"for i(n) for j(m) {{ C[i][j] = 0; for k(p) {_PRODUCT} }}",
        "loaded": "for i(n) for j(m) { T s = C[i][j]; for k(p) s = s + A[i][k] * B[k][j]; C[i][j] = s; }",
        "fma": "for i(n) for k(p) for j(m) C[i][j] = FMA(A[i][k], B[k][j], C[i][j]);",
        "helper": "for i(n) for k(p) for j(m) C[i][j] = madd(A[i][k], B[k][j], C[i][j]);",
        "pointers": "for i(n) { T *c = C[i]; for k(p) { T *b = B[k]; for j(m) c[j] += A[i][k] * b[j]; } }",
        "first_test": f"for i(n) for k(p) for j(m) {{ if (k == 0) C[i][j] = 0; {_PRODUCT} }}",
        "skip_zeros": f"for i(n) for k(p) if (A[i][k] != 0) for j(m) {_PRODUCT}",
        "blocked": f"""{_BLOCKS} for (int i = ii; i < MIN(ii + 32, n); i++) for (int k = kk; k < MIN(kk + 32, p); k++)
            for (int j = jj; j < MIN(jj + 32, m); j++) {_PRODUCT}""",
        "omp": f"#pragma omp parallel for\nfor i(n) for k(p) for j(m) {_PRODUCT}",
    },
    Kernel("integer_product", "i32 i16 u8", "n m p", "n*m*p", _PRODUCT_ARRAYS): _PRODUCTS,
    Kernel("mixed_product", "f32", "n m p", "n*m*p", "T A[n][p]; T B[p][m]; f64 C[n][m]"): {
        "ikj": "for i(n) for k(p) for j(m) C[i][j] += (double)A[i][k] * B[k][j];",
        "accumulator": "for i(n) for j(m) { double s = 0; for k(p) s += (double)A[i][k] * B[k][j]; C[i][j] = s; }",
        "held": "for i(n) for k(p) { double a = A[i][k]; for j(m) C[i][j] += a * B[k][j]; }",
    },
    Kernel("linear_layer", "f32", "n m p", "n*m*p", "T x[n][p]; T w[m][p]; T b[m]; T y[n][m]"): {
        "in_place": "for i(n) for j(m) { y[i][j] = b[j]; for k(p) y[i][j] += x[i][k] * w[j][k]; }",
        "accumulator": "for i(n) for j(m) { T s = b[j]; for k(p) s += x[i][k] * w[j][k]; y[i][j] = s; }",
        "bias_last": "for i(n) for j(m) { T s = 0; for k(p) s += x[i][k] * w[j][k]; y[i][j] = s + b[j]; }",
        "pointers": """for i(n) { T *in = x[i]; T *out = y[i];
            for j(m) { T *row = w[j]; T s = b[j]; for k(p) s += in[k] * row[k]; out[j] = s; } }""",
        "omp": """#pragma omp parallel for collapse(2)
            for i(n) for j(m) { T s = b[j]; for k(p) s += x[i][k] * w[j][k]; y[i][j] = s; }""",
    },
    Kernel("syrk", "f64", "n m", "n*n*m/2", "T A[n][m]; T C[n][n]"): {
        "ikj": "for i(n) for k(m) for j(i + 1) C[i][j] += A[i][k] * A[j][k];",
        "ijk": "for i(n) for j(i + 1) for k(m) C[i][j] += A[i][k] * A[j][k];",
        "upper": "for i(n) for j(i, n) for k(m) C[i][j] += A[i][k] * A[j][k];",
        "tested": "for i(n) for j(n) if (j <= i) for k(m) C[i][j] += A[i][k] * A[j][k];",
        "held": "for i(n) for k(m) { T a = A[i][k]; for j(i + 1) C[i][j] += a * A[j][k]; }",
        "mirrored": "for i(n) for j(i + 1) { T s = 0; for k(m) s += A[i][k] * A[j][k]; C[i][j] = s; C[j][i] = s; }",
    },
    Kernel("matrix_vector", "f64 f32", "n m", "n*m", "T A[n][m]; T x[m]; T y[n]"): {
        "ij": "for i(n) for j(m) y[i] += A[i][j] * x[j];",
        "ji": "for j(m) for i(n) y[i] += A[i][j] * x[j];",
        "accumulator": "for i(n) { T s = 0; for j(m) s += A[i][j] * x[j]; y[i] = s; }",
        "fma": "for i(n) { T *row = A[i]; T s = 0; for j(m) s = FMA(row[j], x[j], s); y[i] = s; }",
    },
    Kernel("vector_matrix", "f64", "n m", "n*m", "T A[n][m]; T x[n]; T y[m]"): {
        "ij": "for i(n) for j(m) y[j] += x[i] * A[i][j];",
        "ji": "for j(m) for i(n) y[j] += x[i] * A[i][j];",
        "held": "for i(n) { T a = x[i]; for j(m) y[j] += a * A[i][j]; }",
        "accumulator": "for j(m) { T s = 0; for i(n) s += x[i] * A[i][j]; y[j] = s; }",
    },
    Kernel("atax", "f64", "n m", "2*n*m", "T A[n][m]; T x[m]; T y[m]; T z[n]"): {
        "fused": "for i(n) { z[i] = 0; for j(m) z[i] += A[i][j] * x[j]; for j(m) y[j] += A[i][j] * z[i]; }",
        "scalar": "for i(n) { T s = 0; for j(m) s += A[i][j] * x[j]; for j(m) y[j] += A[i][j] * s; }",
        "two_passes": """for i(n) { T s = 0; for j(m) s += A[i][j] * x[j]; z[i] = s; }
            for j(m) { T s = 0; for i(n) s += A[i][j] * z[i]; y[j] = s; }""",
    },
    Kernel("cholesky", "f64", "n", "n*n*n/6", "T A[n][n]=dominant; T L[n][n]"): {
        "by_rows": """for i(n) { for j(i) { for k(j) A[i][j] -= A[i][k] * A[j][k]; A[i][j] /= A[j][j]; }
            for k(i) A[i][i] -= A[i][k] * A[i][k]; A[i][i] = SQRT(A[i][i]); }""",
        "textbook": """for i(n) for j(i + 1) { T s = A[i][j]; for k(j) s -= L[i][k] * L[j][k];
            if (i == j) L[i][i] = SQRT(s); else L[i][j] = s / L[j][j]; }""",
        "sum_first": """for i(n) for j(i + 1) { T s = 0; for k(j) s += L[i][k] * L[j][k];
            L[i][j] = i == j ? SQRT(A[i][i] - s) : (A[i][j] - s) / L[j][j]; }""",
        "by_columns": """for j(n) { T d = A[j][j]; for k(j) d -= A[j][k] * A[j][k]; A[j][j] = SQRT(d);
            for i(j + 1, n) { T s = A[i][j]; for k(j) s -= A[i][k] * A[j][k]; A[i][j] = s / A[j][j]; } }""",
        "right_looking": """for k(n) { A[k][k] = SQRT(A[k][k]); for i(k + 1, n) A[i][k] /= A[k][k];
            for i(k + 1, n) for j(k + 1, i + 1) A[i][j] -= A[i][k] * A[j][k]; }""",
    },
    Kernel("lu", "f64 f32", "n", "n*n*n/3", "T A[n][n]=dominant"): {
        "by_rows": """for i(n) { for j(i) { for k(j) A[i][j] -= A[i][k] * A[k][j]; A[i][j] /= A[j][j]; }
            for j(i, n) for k(i) A[i][j] -= A[i][k] * A[k][j]; }""",
        "right_looking": """for k(n) { for i(k + 1, n) A[i][k] /= A[k][k];
            for i(k + 1, n) for j(k + 1, n) A[i][j] -= A[i][k] * A[k][j]; }""",
        "held": """for k(n) for i(k + 1, n) { T f = A[i][k] / A[k][k]; A[i][k] = f;
            for j(k + 1, n) A[i][j] -= f * A[k][j]; }""",
        "doolittle": """for i(n) { for j(i, n) { T s = A[i][j]; for k(i) s -= A[i][k] * A[k][j]; A[i][j] = s; }
            for j(i + 1, n) { T s = A[j][i]; for k(i) s -= A[j][k] * A[k][i]; A[j][i] = s / A[i][i]; } }""",
        "tested": """for i(n) for j(n) { T s = A[i][j]; for (int k = 0; k < MIN(i, j); k++) s -= A[i][k] * A[k][j];
            A[i][j] = j < i ? s / A[j][j] : s; }""",
    },
    Kernel("solve", "f64", "n", "n*n/2", "T L[n][n]=dominant; T b[n]; T x[n]"): {
        "by_rows": "for i(n) { x[i] = b[i]; for j(i) x[i] -= L[i][j] * x[j]; x[i] /= L[i][i]; }",
        "accumulator": "for i(n) { T s = b[i]; for j(i) s -= L[i][j] * x[j]; x[i] = s / L[i][i]; }",
        "by_columns": "for j(n) { b[j] /= L[j][j]; for i(j + 1, n) b[i] -= L[i][j] * b[j]; }",
        "backward": "down i(n) { T s = b[i]; for j(i + 1, n) s -= L[i][j] * x[j]; x[i] = s / L[i][i]; }",
    },
    Kernel("solve_many", "f64", "n m", "n*n*m/2", "T L[n][n]=dominant; T B[n][m]"): {
        "ikj": "for i(n) { for k(i) for j(m) B[i][j] -= L[i][k] * B[k][j]; for j(m) B[i][j] /= L[i][i]; }",
        "one_by_one": "for j(m) for i(n) { T s = B[i][j]; for k(i) s -= L[i][k] * B[k][j]; B[i][j] = s / L[i][i]; }",
        "held": """for k(n) { for j(m) B[k][j] /= L[k][k];
            for i(k + 1, n) { T f = L[i][k]; for j(m) B[i][j] -= f * B[k][j]; } }""",
    },
    Kernel(
        "floyd_warshall", "i32 f32", "n", "n*n*n", "T D[n][n]=1:1000", "T least(T a, T b) { return a < b ? a : b; }"
    ): {
        "select": "for k(n) for i(n) for j(n) D[i][j] = MIN(D[i][j], D[i][k] + D[k][j]);",
        "tested": "for k(n) for i(n) for j(n) if (D[i][k] + D[k][j] < D[i][j]) D[i][j] = D[i][k] + D[k][j];",
        "temporary": "for k(n) for i(n) for j(n) { T d = D[i][k] + D[k][j]; if (d < D[i][j]) D[i][j] = d; }",
        "held": "for k(n) for i(n) { T d = D[i][k]; for j(n) D[i][j] = MIN(D[i][j], d + D[k][j]); }",
        "helper": "for k(n) for i(n) for j(n) D[i][j] = least(D[i][j], D[i][k] + D[k][j]);",
    },
    Kernel("jacobi_2d", "f64 f32", "steps n m", "4*steps*n*m", "T A[n + 2][m + 2]; T B[n + 2][m + 2]"): {
        "two_sweeps": f"for t(steps) {{ {_INSIDE} {_TO_B} {_INSIDE} {_TO_A} }}",
        "by_columns": "for t(steps) {{ {0} {1} {0} {2} }}".format("for j(1, m + 1) for i(1, n + 1)", _TO_B, _TO_A),
        "tested": f"for t(steps) {{ {_OFF_BORDER} {_TO_B} {_OFF_BORDER} {_TO_A} }}",
        "parity": f"for t(2 * steps) {{ if (t % 2 == 0) {{ {_INSIDE} {_TO_B} }} else {{ {_INSIDE} {_TO_A} }} }}",
        "omp": "for t(steps) {{ {0} {1} {0} {2} }}".format(f"#pragma omp parallel for\n{_INSIDE}", _TO_B, _TO_A),
    },
    Kernel("jacobi_1d", "f64", "steps n", "2*steps*n", "T a[n + 2]; T b[n + 2]"): {
        "centred": """for t(steps) { for i(1, n + 1) b[i] = 0.33 * (a[i - 1] + a[i] + a[i + 1]);
            for i(1, n + 1) a[i] = b[i]; }""",
        "shifted": "for t(steps) { for i(n) b[i] = 0.33 * (a[i] + a[i + 1] + a[i + 2]); for i(n) a[i + 1] = b[i]; }",
        "named": """for t(steps) { for i(1, n + 1) { T left = a[i - 1]; T right = a[i + 1];
            b[i] = 0.33 * (left + a[i] + right); } down i(1, n + 1) a[i] = b[i]; }""",
    },
    Kernel("heat_3d", "f64", "steps n m", "6*steps*n*m*m", "T A[n + 2][m + 2][m + 2]; T B[n + 2][m + 2][m + 2]"): {
        name: f"for t(steps) {{ {loops} {_HEAT.format('A', 'B')} {loops} {_HEAT.format('B', 'A')} }}"
        for name, loops in _HEAT_LOOPS.items()
    },
    Kernel("seidel", "f64", "steps n m", "10*steps*n*m", "T A[n + 2][m + 2]"): {
        "ij": f"for t(steps) {_INSIDE} A[i][j] = {_JACOBI.format('A')};",
        "tested": f"for t(steps) {_OFF_BORDER} A[i][j] = {_JACOBI.format('A')};",
        "downward": f"for t(steps) down i(1, n + 1) down j(1, m + 1) {{ T s = {_JACOBI.format('A')}; A[i][j] = s; }}",
    },
    Kernel(
        "convolution", "f32 i16", "n m taps", "n*m*taps*taps", "T x[n + taps][m + taps]; T w[taps][taps]; W y[n][m]"
    ): {
        "taps_inside": f"for i(n) for j(m) for u(taps) for v(taps) y[i][j] += {_TAP};",
        "accumulator": f"for i(n) for j(m) {{ W s = 0; for u(taps) for v(taps) s += {_TAP}; y[i][j] = s; }}",
        "taps_outside": f"for u(taps) for v(taps) for i(n) for j(m) y[i][j] += {_TAP};",
        "held": "for i(n) for u(taps) for v(taps) { T c = w[u][v]; for j(m) y[i][j] += c * x[i + u][j + v]; }",
    },
    Kernel("conv_layer", "f32", "n m p", "9*n*n*m*p", "T x[p][n + 2][n + 2]; T w[m][p][3][3]; T y[m][n][n]"): {
        "direct": f"for o(m) for i(n) for j(n) for c(p) for u(3) for v(3) {_LAYER}",
        "by_planes": f"for o(m) for c(p) for u(3) for v(3) for i(n) for j(n) {_LAYER}",
        "accumulator": """for o(m) for i(n) for j(n) { T s = 0;
            for c(p) for u(3) for v(3) s += w[o][c][u][v] * x[c][i + u][j + v]; y[o][i][j] = s; }""",
    },
    Kernel("covariance", "f64", "n m", "n*m*m/2", "T x[n][m]; T mean[m]; T C[m][m]"): {
        "centred": f"""{_MEANS} {_CENTRE} for i(m) for j(i, m) {{ C[i][j] = 0; for k(n) C[i][j] += x[k][i] * x[k][j];
            C[i][j] /= n - 1; C[j][i] = C[i][j]; }}""",
        "accumulator": f"""{_MEANS} {_CENTRE} for i(m) for j(i + 1) {{ T s = 0; for k(n) s += x[k][i] * x[k][j];
            C[i][j] = C[j][i] = s / (n - 1); }}""",
        "uncentred": f"""{_MEANS} for i(m) for j(i, m) {{ T s = 0;
            for k(n) s += (x[k][i] - mean[i]) * (x[k][j] - mean[j]); C[i][j] = C[j][i] = s / (n - 1); }}""",
        "by_samples": f"{_MEANS} {_CENTRE} for k(n) for i(m) for j(i, m) C[i][j] += x[k][i] * x[k][j];",
    },
    Kernel(
        "distances", "f32 f64", "n m p", "n*m*p", "T x[n][p]; T y[m][p]; T D[n][m]", "T sq(T a) { return a * a; }"
    ): {
        "in_place": "for i(n) for j(m) for k(p) D[i][j] += (x[i][k] - y[j][k]) * (x[i][k] - y[j][k]);",
        "temporary": "for i(n) for j(m) { T s = 0; for k(p) { T d = x[i][k] - y[j][k]; s += d * d; } D[i][j] = s; }",
        "helper": "for i(n) for j(m) { T s = 0; for k(p) s += sq(x[i][k] - y[j][k]); D[i][j] = s; }",
    },
}


def respelled_nests() -> list[Nest]:
    """Every spelling in one layout, and the first spelling of each kernel's first type in the others too."""
    nests = []
    for kernel, bodies in SPELLINGS.items():
        drawn = [draw_nest("respelled", kernel, key, *body) for key in kernel.types.split() for body in bodies.items()]
        first = drawn[0]
        layouts = LAYOUTS if any(len(array.lengths) == 2 for array in first.arrays) else ()
        nests += [*drawn, *(replace(first, layout=layout) for layout in layouts if layout != first.layout)]
    return nests
