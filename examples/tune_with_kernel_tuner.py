"""Drive polygen from Kernel Tuner, which times and checks each variant: python tune_with_kernel_tuner.py N TRIALS"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from kernel_tuner import tune_kernel

import polygen

KERNEL = """
void product(int n, const double *A, const double *B, double *C) {
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < n; k++)
        C[i * n + j] += A[i * n + k] * B[k * n + j];
#pragma endscop
}
"""

# Kernel Tuner compiles C++, and calls a function that returns its own time in milliseconds.
TIMER = """
#include <omp.h>
extern "C" void product(int, const double *, const double *, double *);
extern "C" float timed(int n, const double *A, const double *B, double *C) {
  const double start = omp_get_wtime();
  product(n, A, B, C);
  return (omp_get_wtime() - start) * 1e3;
}
"""


def main(n: int, trials: int, folder: Path) -> None:
    space = polygen.loads(KERNEL).space(target="openmp")
    parameters = {key: values for key, values in space.choices.items() if "_tile_" in key}
    source, compiled = folder / "variant.c", folder / "variant.o"

    def generator(config: dict[str, int]) -> str:
        space.generate({key: config[key] for key in parameters}).write(source)
        subprocess.run(["cc", "-O3", "-march=native", "-fopenmp", "-fPIC", "-c", source, "-o", compiled], check=True)
        return TIMER

    a, b = np.random.default_rng(0).random((2, n, n))
    results, _ = tune_kernel(
        "timed",
        generator,
        n,
        [np.int32(n), a, b, np.zeros((n, n))],
        parameters,
        restrictions=space.allows,
        answer=[None, None, None, a @ b],
        lang="C",
        compiler_options=["-fopenmp", str(compiled)],
        strategy="random_sample",
        strategy_options={"max_fevals": trials},
    )
    best = min(results, key=lambda result: result["time"])
    print(json.dumps({key: int(best[key]) for key in parameters}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]), int(sys.argv[2]), Path(scratch))
