"""The computations: their categories, their operation counts and their counterparts in OpenBLAS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature

CATEGORIES = ("datamining", "kernels", "blas", "solvers", "medley", "stencils")
EXTRAS = "extras"  # workloads that PolyBench lacks
EVERYDAY = "everyday"  # common computations, in the styles of ordinary programs
OWN_GROUPS = (EXTRAS, EVERYDAY)  # always the survey's own kernels; each group has its mean, and is in no other


@dataclass(frozen=True)
class Workload:
    name: str
    category: str
    # The leading term, with a multiply-add as two. The parameters are the size macros, in lower case.
    formula: Callable[..., float]
    blas: str = ""  # the routine, and the macros that give its M, N and K

    @property
    def size_macros(self) -> list[str]:
        return [name.upper() for name in signature(self.formula).parameters]

    def operations(self, sizes: Mapping[str, int]) -> float:
        return self.formula(*(sizes[name] for name in self.size_macros))

    def blas_call(self, sizes: Mapping[str, int]) -> list[str]:
        return [str(sizes.get(word, word)) for word in self.blas.split()]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("correlation", "datamining", lambda m, n: m * m * n),
        Workload("covariance", "datamining", lambda m, n: m * m * n),
        Workload("2mm", "kernels", lambda ni, nj, nk, nl: 2 * ni * nj * (nk + nl)),
        Workload("3mm", "kernels", lambda ni, nj, nk, nl, nm: 2 * nj * (ni * nk + nl * nm + ni * nl)),
        Workload("atax", "kernels", lambda m, n: 4 * m * n),
        Workload("bicg", "kernels", lambda m, n: 4 * m * n),
        Workload("doitgen", "kernels", lambda nr, nq, np: 2 * nr * nq * np * np),
        Workload("mvt", "kernels", lambda n: 4 * n * n),
        Workload("gemm", "blas", lambda ni, nj, nk: 2 * ni * nj * nk, "dgemm NI NJ NK"),
        Workload("gemver", "blas", lambda n: 8 * n * n),
        Workload("gesummv", "blas", lambda n: 4 * n * n),
        Workload("symm", "blas", lambda m, n: 2 * m * m * n, "dsymm M N M"),
        Workload("syr2k", "blas", lambda m, n: 2 * n * n * m, "dsyr2k N N M"),
        Workload("syrk", "blas", lambda m, n: n * n * m, "dsyrk N N M"),
        Workload("trmm", "blas", lambda m, n: m * m * n, "dtrmm M N M"),
        Workload("cholesky", "solvers", lambda n: n**3 / 3, "dpotrf N N 1"),
        Workload("durbin", "solvers", lambda n: 2 * n * n),
        Workload("gramschmidt", "solvers", lambda m, n: 2 * m * n * n),
        Workload("lu", "solvers", lambda n: 2 * n**3 / 3, "dgetrf N N 1"),
        Workload("ludcmp", "solvers", lambda n: 2 * n**3 / 3),
        Workload("trisolv", "solvers", lambda n: n * n),
        Workload("deriche", "medley", lambda w, h: 32 * w * h),
        Workload("floyd-warshall", "medley", lambda n: 2 * n**3),
        Workload("nussinov", "medley", lambda n: n**3 / 3),
        Workload("adi", "stencils", lambda tsteps, n: 26 * tsteps * (n - 2) ** 2),
        Workload("fdtd-2d", "stencils", lambda tmax, nx, ny: 11 * tmax * nx * ny),
        Workload("heat-3d", "stencils", lambda tsteps, n: 30 * tsteps * (n - 2) ** 3),
        Workload("jacobi-1d", "stencils", lambda tsteps, n: 6 * tsteps * (n - 2)),
        Workload("jacobi-2d", "stencils", lambda tsteps, n: 10 * tsteps * (n - 2) ** 2),
        Workload("seidel-2d", "stencils", lambda tsteps, n: 9 * tsteps * (n - 2) ** 2),
        Workload("conv2d-relu", EXTRAS, lambda nb, ci, co, ho, wo, kh, kw: 2 * nb * ci * co * ho * wo * kh * kw),
        Workload("attention", EXTRAS, lambda heads, seq, dim: 4 * heads * seq * seq * dim),
        Workload("batched-gemm", EXTRAS, lambda nb, ni, nj, nk: 2 * nb * ni * nj * nk),
        Workload("contraction", EXTRAS, lambda na, nb, ni, nj, nk, nl: 2 * na * nb * ni * nj * nk * nl),
        Workload("nbody", EVERYDAY, lambda n: 20 * n * n),
        Workload("kmeans", EVERYDAY, lambda points, clusters, dim: 3 * points * clusters * dim),
        Workload("mlp", EVERYDAY, lambda batch, inputs, hidden, outputs: 2 * batch * hidden * (inputs + outputs)),
        Workload("gaussian-blur", EVERYDAY, lambda width, height, radius: 4 * width * height * (2 * radius + 1)),
        Workload("wave-2d", EVERYDAY, lambda steps, nx, ny: 12 * steps * (nx - 2) * (ny - 2)),
        Workload("smith-waterman", EVERYDAY, lambda m, n: 8 * m * n),
        Workload("thomas", EVERYDAY, lambda systems, n: 8 * systems * n),
        Workload("back-substitution", EVERYDAY, lambda n, nrhs: n * n * nrhs),
        Workload("neurons", EVERYDAY, lambda steps, cells: 27 * steps * cells),
        Workload("fir", EVERYDAY, lambda n, taps: 2 * n * taps),
    )
}
