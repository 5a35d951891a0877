"""Everyday loops over images, signals and small matrices. `nest.py` describes the shorthand."""

from nestbench.nest import Kernel, Nest, draw_nest

_IMAGES, _PADDED = "T a[n][m]; T b[n][m]", "T a[n + 2][m + 2]; T b[n][m]"
_RGB = "T a[n][m][3]; T b[n][m][3]"
_CLAMP = "int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }"
_TABLE = "u8 a[n]=0:4; u8 b[m]=0:4; T D[n + 1][m + 1]"

# The name, the types, the extents, the work, the arrays, and the loops.
_KERNELS = [
    ("gray", "u8 u16", "n m", "3*n*m", "T a[n][m][3]; T b[n][m]",
     "for i(n) for j(m) b[i][j] = (77 * a[i][j][0] + 150 * a[i][j][1] + 29 * a[i][j][2]) >> 8;"),
    ("swap_channels", "u8 f32", "n m", "3*n*m", _RGB, "for i(n) for j(m) for c(3) b[i][j][c] = a[i][j][2 - c];"),
    ("channel_gain", "u8 f32", "n m", "3*n*m", "T a[n][m][3]; T gain[3]",
     "for i(n) for j(m) for c(3) a[i][j][c] = a[i][j][c] * gain[c] / 4;"),
    ("alpha_blend", "u8 u16", "n m", "6*n*m", "T a[n][m][4]=0:256; T b[n][m][4]",
     """for i(n) for j(m) { int alpha = a[i][j][3];
        for c(3) b[i][j][c] = (a[i][j][c] * alpha + b[i][j][c] * (255 - alpha)) / 255; }"""),
    ("premultiply", "u8 f32", "n m", "4*n*m", "T:pixel a[n][m]",
     """for i(n) for j(m) { a[i][j].r = a[i][j].r * a[i][j].a / 256; a[i][j].g = a[i][j].g * a[i][j].a / 256;
        a[i][j].b = a[i][j].b * a[i][j].a / 256; }"""),
    ("to_planes", "u8 f32", "n m", "n*m", "T a[n][m]; T b[m][n]", "for c(m) for i(n) b[c][i] = a[i][c];"),
    ("interleave", "u8 i16", "n m", "3*n*m", "T a[3][n][m]; T b[n][m][3]",
     "for i(n) for j(m) for c(3) b[i][j][c] = a[c][i][j];"),
    ("colour_matrix", "f32 i16", "n m", "9*n*m", f"{_RGB}; T w[3][3]",
     "for i(n) for j(m) for c(3) { W s = 0; for k(3) s += w[c][k] * a[i][j][k]; b[i][j][c] = s; }"),
    ("rgb_blur", "u8 f32", "n m", "12*n*m", "T a[n + 2][m + 2][3]; T b[n][m][3]",
     "for i(n) for j(m) for c(3) { W s = 0; for u(3) for v(3) s += a[i + u][j + v][c]; b[i][j][c] = s / 9; }"),
    ("rgba_blur", "u8 u16", "n m", "4*n*m", "T a[n][4 * m + 8]; T b[n][4 * m]",
     """for i(n) for j(m) for c(4)
        b[i][4 * j + c] = (a[i][4 * j + c] + 2 * a[i][4 * j + 4 + c] + a[i][4 * j + 8 + c]) >> 2;"""),
    ("box_blur", "u8 u16 f32", "n m", "5*n*m", _PADDED,
     "for i(n) for j(m) { W s = 0; for u(-1, 2) for v(-1, 2) s += a[i + 1 + u][j + 1 + v]; b[i][j] = s / 9; }"),
    ("separable_blur", "u8 u16 f32", "n m", "4*n*m", f"{_PADDED}; T h[n + 2][m]",
     """for i(n + 2) for j(m) h[i][j] = (a[i][j] + a[i][j + 1] + a[i][j + 2]) / 3;
        for i(n) for j(m) b[i][j] = (h[i][j] + h[i + 1][j] + h[i + 2][j]) / 3;"""),
    ("clamped_blur", "u8 f32", "n m", "15*n*m", _IMAGES,
     """for i(n) for j(m) { W s = 0; for u(-1, 2) for v(-1, 2) s += a[clamp(i + u, 0, n - 1)][clamp(j + v, 0, m - 1)];
        b[i][j] = s / 9; }"""),
    ("tested_blur", "u8 f64", "n m", "15*n*m", _IMAGES,
     """for i(n) for j(m) { W s = 0; int count = 0; for u(i - 1, i + 2) for v(j - 1, j + 2)
        if (u >= 0 && u < n && v >= 0 && v < m) { s += a[u][v]; count++; } b[i][j] = s / count; }"""),
    ("clamped_laplacian", "f32 i32", "n m", "5*n*m", _IMAGES,
     """for i(n) for j(m) { int up = i > 0 ? i - 1 : i; int below = i < n - 1 ? i + 1 : i;
        int left = j > 0 ? j - 1 : j; int right = j < m - 1 ? j + 1 : j;
        b[i][j] = a[up][j] + a[below][j] + a[i][left] + a[i][right] - 4 * a[i][j]; }"""),
    ("periodic_laplacian", "f64 i8", "n m", "10*n*m", _IMAGES,
     "for i(n) for j(m) b[i][j] = a[(i + 1) % n][j] + a[(i + n - 1) % n][j] + a[i][(j + 1) % m] - 3 * a[i][j];"),
    ("sobel", "u8 i16 f32", "n m", "6*n*m", _PADDED,
     """for i(n) for j(m) {
        W gx = a[i][j + 2] - a[i][j] + 2 * (a[i + 1][j + 2] - a[i + 1][j]) + a[i + 2][j + 2] - a[i + 2][j];
        W gy = a[i + 2][j] - a[i][j] + 2 * (a[i + 2][j + 1] - a[i][j + 1]) + a[i + 2][j + 2] - a[i][j + 2];
        W g = ABS(gx) + ABS(gy); b[i][j] = g > 255 ? 255 : g; }"""),
    ("dilate", "u8 f32", "n m", "5*n*m", _PADDED,
     "for i(n) for j(m) { T top = 0; for u(3) for v(3) top = MAX(top, a[i + u][j + v]); b[i][j] = top; }"),
    ("life", "u8 i32", "n m", "5*n*m", "T a[n + 2][m + 2]=0:2; T b[n][m]",
     """for i(n) for j(m) { int s = 0; for u(3) for v(3) s += a[i + u][j + v];
        b[i][j] = s == 3 || (s == 4 && a[i + 1][j + 1]); }"""),
    ("threshold", "u8 i16 f32", "n m", "n*m", "T a[n][m]=0:200; T b[n][m]",
     "for i(n) for j(m) { if (a[i][j] > 100) b[i][j] = 255; else b[i][j] = 0; }"),
    ("saturating_add", "u8 u16", "n m", "n*m", _IMAGES,
     "for i(n) for j(m) { int s = a[i][j] + b[i][j]; b[i][j] = s > 255 ? 255 : s; }"),
    ("masked_copy", "u8 f64", "n m", "3*n*m", f"{_IMAGES}; u8 mask[n][m]=0:2",
     "for i(n) for j(m) if (mask[i][j]) b[i][j] = a[i][j];"),
    ("look_up", "u8 f32", "n m", "2*n*m", "u8 a[n][m]; T b[n][m]; T table[256]",
     "for i(n) for j(m) b[i][j] = table[a[i][j]];"),
    ("channel_tables", "u8 u16", "n m", "6*n*m", "u8 a[n][m][3]; T b[n][m][3]; T table[3][256]",
     "for i(n) for j(m) for c(3) b[i][j][c] = table[c][a[i][j][c]];"),
    ("histogram", "i32", "n m", "2*n*m", "u8 a[n][m]; T bins[256]", "for i(n) for j(m) bins[a[i][j]]++;"),
    ("gather_rows", "f32 i64", "n m", "n*m", f"{_IMAGES}; int at[n]=0:n", "for i(n) for j(m) b[i][j] += a[at[i]][j];"),
    ("transpose", "u8 i32 f64", "n m", "2*n*m", "T a[n][m]; T b[m][n]", "for i(n) for j(m) b[j][i] = a[i][j];"),
    ("transpose_in_place", "f32 i64", "n", "n*n", "T a[n][n]",
     "for i(n) for j(i) { T s = a[i][j]; a[i][j] = a[j][i]; a[j][i] = s; }"),
    ("rotate", "u8 u32", "n m", "2*n*m", "T a[n][m]; T b[m][n]", "for i(n) for j(m) b[j][n - 1 - i] = a[i][j];"),
    ("mirror", "u8 f32", "n m", "n*m", "T a[n][m]",
     "for i(n) for j(m / 2) { T s = a[i][j]; a[i][j] = a[i][m - 1 - j]; a[i][m - 1 - j] = s; }"),
    ("downsample", "u8 f32", "n m", "4*n*m", "T a[2 * n][2 * m]; T b[n][m]",
     """for i(n) for j(m)
        b[i][j] = (a[2 * i][2 * j] + a[2 * i][2 * j + 1] + a[2 * i + 1][2 * j] + a[2 * i + 1][2 * j + 1]) / 4;"""),
    ("max_pool", "i8 f32", "n m", "4*n*m", "T a[2 * n][2 * m]; T b[n][m]",
     "for i(n) for j(m) { b[i][j] = 0; for u(2) for v(2) b[i][j] = MAX(b[i][j], a[2 * i + u][2 * j + v]); }"),
    ("upsample", "u8 f32", "n m", "4*n*m", "T a[n][m]; T b[2 * n][2 * m]",
     "for i(2 * n) for j(2 * m) b[i][j] = a[i / 2][j / 2];"),
    ("integral_image", "u8 f64", "n m", "3*n*m", "T a[n][m]; W s[n + 1][m + 1]",
     "for i(n) for j(m) s[i + 1][j + 1] = a[i][j] + s[i][j + 1] - s[i][j] + s[i + 1][j];"),
    ("row_prefix_sums", "i32 f32", "n m", "2*n*m", _IMAGES,
     "for i(n) { T s = 0; for j(m) { s += a[i][j]; b[i][j] = s; } }"),
    ("column_prefix_sums", "i64 f32", "n m", "2*n*m", "T a[n][m]", "for j(m) for i(1, n) a[i][j] += a[i - 1][j];"),
    ("projections", "u8 f64", "n m", "2*n*m", "T a[n][m]; W rows[n]; W columns[m]",
     "for i(n) for j(m) { rows[i] += a[i][j]; columns[j] += a[i][j]; }"),
    ("range", "u8 i32 f32", "n m", "n*m", "T a[n][m]; T out[2]",
     """T low = a[0][0]; T high = low; for i(n) for j(m) { if (a[i][j] < low) low = a[i][j];
        if (a[i][j] > high) high = a[i][j]; } out[0] = low; out[1] = high;"""),
    ("sad", "u8 i16", "n m", "n*m", f"{_IMAGES}; W out[1]",
     "W s = 0; for i(n) for j(m) s += ABS(a[i][j] - b[i][j]); out[0] = s;"),
    ("block_match", "u8 f32", "n m", "30*n*m", "T a[n + 8][m + 16]; T block[8][16]; W cost[n][m]",
     "for i(n) for j(m) { W s = 0; for u(8) for v(16) s += ABS(a[i + u][j + v] - block[u][v]); cost[i][j] = s; }"),
    ("fir", "i16 f32 f64", "n taps", "n*taps", "T x[n + taps]; T h[taps]; T y[n]",
     "for i(n) { W s = 0; for k(taps) s += h[k] * x[i + taps - 1 - k]; y[i] = s; }"),
    ("causal_fir", "i32 f32", "n taps", "n*taps", "T x[n]; T h[taps]; T y[n]",
     "for i(n) { y[i] = 0; for k(taps) if (i - k >= 0) y[i] += h[k] * x[i - k]; }"),
    ("decimate", "i16 f32", "n taps", "n*taps", "T x[4 * n + taps]; T h[taps]; W y[n]",
     "for i(n) for k(taps) y[i] += h[k] * x[4 * i + k];"),
    ("polynomial_product", "i64 f64", "n m", "n*m", "T a[n]; T b[m]; T c[n + m]",
     "for i(n) for j(m) c[i + j] += a[i] * b[j];"),
    ("autocorrelation", "i16 f32", "n m", "n*m", "T x[n + m]; W r[m]",
     "for k(m) { W s = 0; for i(n) s += x[i] * x[i + k]; r[k] = s; }"),
    ("biquad", "f32 f64", "n m", "8*n*m", "T x[n][m + 2]; T y[n][m + 2]",
     "for c(n) for i(2, m + 2) y[c][i] = 0.3 * x[c][i] + 0.2 * x[c][i - 1] + 0.4 * y[c][i - 1] - 0.1 * y[c][i - 2];"),
    ("interleaved_iir", "f32 f64", "n m", "4*n*m", "T x[n][m]; T state[m]",
     "for i(n) for c(m) { state[c] += 0.1 * (x[i][c] - state[c]); x[i][c] = state[c]; }"),
    ("echo", "i16 f32", "n", "4*n", "T x[n + 2]", "for i(2, n + 2) x[i] = x[i] / 2 + x[i - 2] / 2 + 1;"),
    ("delay_line", "u8 f32", "steps n", "steps*n", "T line[n + 1]; T x[steps]",
     "for t(steps) { for i(n) line[i] = line[i + 1]; line[n] = x[t]; }"),
    ("mix_down", "i16 f32", "n m", "n*m", "T x[n][m]; T gain[m]; T y[n]",
     "for i(n) { W s = 0; for c(m) s += gain[c] * x[i][c]; y[i] = s / m; }"),
    ("complex_product", "f32 f64", "n", "4*n", "T:pair a[n]; T:pair b[n]",
     """for i(n) { T re = a[i].re * b[i].re - a[i].im * b[i].im;
        a[i].im = a[i].re * b[i].im + a[i].im * b[i].re; a[i].re = re; }"""),
    ("horner", "f64 u32", "n taps", "2*n*taps", "T x[n]; T c[taps]; T y[n]",
     "for i(n) { T s = 0; down k(taps) s = s * x[i] + c[k]; y[i] = s; }"),
    ("axpy", "i8 i64 f32", "n", "n", "T x[n]; T y[n]", "for i(n) y[i] += 3 * x[i];"),
    ("omp_dot", "f64 i64", "n", "n", "T x[n]; T y[n]; T out[1]",
     "T s = 0; #pragma omp parallel for reduction(+ : s)\nfor i(n) s += x[i] * y[i]; out[0] = s;"),
    ("omp_scale_columns", "f32 f64", "n m", "8*n*m", "T a[n][m]; T by[m]",
     "#pragma omp parallel for\nfor j(m) for i(n) a[i][j] = SQRT(a[i][j]) * by[j];"),
    ("softmax", "f32 f64", "n m", "15*n*m", _IMAGES,
     """for i(n) { T top = a[i][0]; for j(1, m) if (a[i][j] > top) top = a[i][j]; T s = 0;
        for j(m) { b[i][j] = EXP(a[i][j] - top); s += b[i][j]; } for j(m) b[i][j] /= s; }"""),
    ("layer_norm", "f32 f64", "n m", "6*n*m", f"{_IMAGES}; T gain[m]; T bias[m]",
     """for i(n) { T mean = 0; for j(m) mean += a[i][j]; mean /= m;
        T var = 0; for j(m) { T d = a[i][j] - mean; var += d * d; } T scale = 1 / SQRT(var / m + 0.01);
        for j(m) b[i][j] = (a[i][j] - mean) * scale * gain[j] + bias[j]; }"""),
    ("argmax", "i16 f32", "n m", "2*n*m", "T a[n][m]; int at[n]",
     "for i(n) { T top = a[i][0]; at[i] = 0; for j(1, m) if (a[i][j] > top) { top = a[i][j]; at[i] = j; } }"),
    ("products_3x3", "f32 f64", "n", "27*n", "T a[n][3][3]; T b[n][3][3]; T c[n][3][3]",
     "for e(n) for i(3) for j(3) { c[e][i][j] = 0; for k(3) c[e][i][j] += a[e][i][k] * b[e][k][j]; }"),
    ("products_4x4", "f32 i32", "n", "64*n", "T a[n][4][4]; T b[n][4][4]; T c[n][4][4]",
     "for e(n) for i(4) for j(4) { T s = 0; for k(4) s += a[e][i][k] * b[e][k][j]; c[e][i][j] = s; }"),
    ("batched_products", "f32 f64", "n m", "n*m*m*m", "T a[n][m][m]; T b[n][m][m]; T c[n][m][m]",
     "for e(n) for i(m) for j(m) for k(m) c[e][i][j] += a[e][i][k] * b[e][k][j];"),
    ("transform_vertices", "f32 f64", "n", "16*n", "T w[4][4]; T a[n][4]; T b[n][4]",
     "for e(n) for i(4) { b[e][i] = 0; for k(4) b[e][i] += w[i][k] * a[e][k]; }"),
    ("move_particles", "f32 f64", "steps n", "4*steps*n", "T:particle a[n]",
     """for t(steps) for i(n) { a[i].vz -= 0.01 / a[i].mass;
        a[i].x += 0.01 * a[i].vx; a[i].y += 0.01 * a[i].vy; a[i].z += 0.01 * a[i].vz; }"""),
    ("potential", "f32 f64", "n", "8*n*n", "T:point a[n]; T u[n]",
     """for i(n) for j(n) if (i != j) { T dx = a[i].x - a[j].x; T dy = a[i].y - a[j].y; T dz = a[i].z - a[j].z;
        u[i] += 1 / SQRT(dx * dx + dy * dy + dz * dz + 0.01); }"""),
    ("linear_ode", "f32 f64", "steps n", "steps*n*n", "T A[n][n]; T x[n]; T dx[n]",
     """for t(steps) { for i(n) { dx[i] = 1; for j(n) dx[i] -= A[i][j] * x[j] / (2 * n); }
        for i(n) x[i] += 0.01 * (dx[i] - x[i]); }"""),
    ("oscillators", "f32 f64", "steps n", "6*steps*n", "T x[n]; T v[n]",
     "for i(n) for t(steps) { v[i] += 0.01 * (1 - x[i]); x[i] += 0.01 * v[i]; }"),
    ("edit_distance", "i16 i32", "n m", "5*n*m", _TABLE,
     """for i(n) for j(m) { int gap = MIN(D[i][j + 1], D[i + 1][j]) + 1; int change = D[i][j] + (a[i] != b[j]);
        D[i + 1][j + 1] = MIN(gap, change); }"""),
    ("common_subsequence", "u16 i32", "n m", "5*n*m", _TABLE,
     """for i(n) for j(m) { if (a[i] == b[j]) D[i + 1][j + 1] = D[i][j] + 1;
        else D[i + 1][j + 1] = MAX(D[i][j + 1], D[i + 1][j]); }"""),
    ("banded_product", "f32 f64", "n m", "n*m", "T band[n][2 * m + 1]; T x[n]; T y[n]",
     """for i(n) { W s = 0; for (int j = MAX(0, i - m); j <= i + m && j < n; j++) s += band[i][j - i + m] * x[j];
        y[i] = s; }"""),
    ("full_convolution", "f32 f64", "n m", "(n+m)*m", "T x[n]; T h[m]; T y[n + m]",
     "for i(n + m - 1) { W s = 0; for k(m) if (i - k >= 0 && i - k < n) s += h[k] * x[i - k]; y[i] = s; }"),
    ("forward_substitution", "f32 f64", "n", "n*n/2", "T L[n][n]=dominant; T x[n]",
     "for i(n) { for j(i) x[i] -= L[i][j] * x[j]; x[i] /= L[i][i]; }"),
    ("knapsack", "i32 i64", "n m", "2*n*m", "int weight[n]=1:9; T value[n]; T best[n + 1][m]",
     """for i(n) for j(m)
        best[i + 1][j] = j < weight[i] ? best[i][j] : MAX(best[i][j], best[i][j - weight[i]] + value[i]);"""),
    ("seam", "i32 f32", "n m", "2*n*m", "T a[n + 1][m + 2]",
     "for i(n) for j(1, m + 1) { T side = MIN(a[i][j - 1], a[i][j + 1]); a[i + 1][j] += MIN(side, a[i][j]); }"),
    ("viterbi", "i32 f32", "n m", "n*m*m", "T score[n + 1][m]; T move[m][m]",
     """for t(n) for j(m) { T top = 0; for k(m) top = MAX(top, score[t][k] + move[k][j]); score[t + 1][j] += top; }"""),
]  # fmt: skip


def everyday_nests() -> list[Nest]:
    return [
        draw_nest("everyday", Kernel(name, types, extents, work, arrays, _CLAMP), key, "", body)
        for name, types, extents, work, arrays, body in _KERNELS
        for key in types.split()
    ]
