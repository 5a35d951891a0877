"""The GPU benchmark: one bundle, built with nvcc and run on the emulator."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.bench.test_official_tree import HEADER
from tests.tools import need

CUDA = Path(__file__).parents[2] / "bench" / "cuda"

# It starts at a fixed point, as the official stencils nearly do. A step that is repeated or left out shows.
STENCIL = """\
#include <polybench.h>
#define N 50
#define TSTEPS 3
static void init_array(double *A) { for (int i = 0; i < N; i++) A[i] = 0; }
int main(void) {
  double *A = (double *)polybench_alloc_data(N, sizeof(double));
  init_array(A);
  polybench_start_instruments;
#pragma scop
  for (int i = 0; i < N; i++) A[i] = A[i] * 0.125;
#pragma endscop
  polybench_stop_instruments;
  for (int i = 0; i < N; i++) fprintf(POLYBENCH_DUMP_TARGET, "%0.2lf ", A[i]);
  POLYBENCH_DUMP_END("A");
  return 0;
}
"""

# Writes files with the names and the shape of PPCG's.
PPCG = r"""
cat >kernel_kernel.cu <<END
#include "cuda.h"
__global__ void kernel0(double *A) { A[threadIdx.x] *= 0.5; }
END
sed '/^  for.*0.125/c\
double *dev; cudaMalloc((void **)&dev, 8 * N); cudaMemcpy(dev, A, 8 * N, cudaMemcpyHostToDevice);\
for (int t = 0; t < 3; t++) kernel0<<<1, N>>>(dev);\
cudaMemcpy(A, dev, 8 * N, cudaMemcpyDeviceToHost); cudaFree(dev);' ../kernel.c >kernel_host.cu
"""


def run(*command, **environment):
    return subprocess.run(list(map(str, command)), env=os.environ | environment, capture_output=True, text=True)


def make_bundle(*words):
    return run(sys.executable, CUDA / "bundle.py", *words)


def emulate(folder, *words, **environment):
    need("g++", "awk")
    finished = run("sh", folder / "run.sh", "--emulate", "--runs", 2, *words, **environment)
    assert finished.returncode in (0, 1), finished.stderr
    with (folder / "results.csv").open() as file:
        rows = {(row["kernel"], row["tool"]): row for row in csv.DictReader(file)}
    return SimpleNamespace(status=finished.returncode, stdout=finished.stdout, rows=rows)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    top = tmp_path_factory.mktemp("gpu")
    for name, text in {"utilities/polybench.h": HEADER, "jacobi-1d/jacobi-1d.c": STENCIL, "ppcg": PPCG}.items():
        (top / name).parent.mkdir(exist_ok=True)
        (top / name).write_text(text)
    out, kernels = top / "the bundle", "gemm-float,2d5pt_arbitrary,jacobi-1d"
    made = make_bundle("--out", out, "--size", "mini", "--kernels", kernels, "--suite", top, "--ppcg", f"sh {top}/ppcg")
    assert made.returncode == 0, made.stderr
    return out


@pytest.mark.slow
def test_the_emulator_checks_counts_and_reports_every_tool(bundle, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "moved")
    found = emulate(folder)

    assert found.status == 0, found.stdout
    assert {key: (row["status"], row["runs"], row["launches"]) for key, row in found.rows.items()} == {
        ("gemm-float", "polygen"): ("ok", "2", "1"),
        ("gemm-float", "cublas"): ("absent", "", ""),
        ("2d5pt_arbitrary", "polygen"): ("ok", "2", "2"),
        ("2d5pt_arbitrary", "copy"): ("ok", "2", "2"),
        ("jacobi-1d", "polygen"): ("ok", "2", "1"),
        ("jacobi-1d", "ppcg"): ("ok", "2", "3"),
    }
    product = found.rows["gemm-float", "polygen"]
    assert int(product["bytes_to_device"]) == 4 * (21 * 29 + 29 * 25 + 21 * 25)
    assert int(product["bytes_to_host"]) == 4 * 21 * 25
    assert found.rows["jacobi-1d", "polygen"]["cost_model"].startswith("host: ")
    assert all(None not in row and row["format_version"] == row["emulated"] == "1" for row in found.rows.values())
    assert found.stdout.startswith("EMULATED")
    assert "target 2x for kernels: not judged" in found.stdout


def test_wrong_kernels_and_fallbacks_get_no_time(bundle, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "spoiled")
    case = folder / "cases" / "jacobi-1d"
    edit(case / "polygen_kernel.cu", "0.125", "0.1250001")
    edit(case / "ppcg-mini" / "kernel_host.cu", "kernel0<<<1, N>>>(dev)", "")
    found = emulate(folder, "polybench")

    assert found.status == 1
    assert {key: (row["status"], row["kernel_seconds"]) for key, row in found.rows.items()} == {
        ("jacobi-1d", "polygen"): ("wrong", ""),
        ("jacobi-1d", "ppcg"): ("fallback", ""),
    }
    assert "of 50 elements of A differ" in found.stdout
    assert "no kernel was launched" in found.stdout
    assert "geomean" not in found.stdout


def test_right_results_from_the_original_loops_are_a_failure(bundle, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "starved")
    edit(folder / "cases" / "jacobi-1d" / "case.sh", "polygen ppcg", "polygen")
    found = emulate(folder, "jacobi-1d", POLYGEN_SIM_MEMORY="8")

    (row,) = found.rows.values()
    assert (found.status, row["status"], row["kernel_seconds"]) == (1, "fallback", "")
    assert "polygen: cannot use a GPU" in row["detail"]


def test_nvcc_builds_and_links_it(bundle, tmp_path):
    need("nvcc", "g++")
    folder = shutil.copytree(bundle, tmp_path / "built")
    built = run("sh", folder / "run.sh", "--build-only", "--arch", "sm_90", "jacobi-1d")

    assert built.returncode == 0, built.stdout + built.stderr
    assert all((folder / "work" / "jacobi-1d" / f"{tool}-mini").is_file() for tool in ("polygen", "ppcg"))


def test_without_a_gpu_it_says_so(bundle, tmp_path):
    need("nvcc", "g++")
    folder = shutil.copytree(bundle, tmp_path / "alone")
    finished = run("sh", folder / "run.sh", "--arch", "sm_90", CUDA_VISIBLE_DEVICES="")

    assert finished.returncode == 2
    assert "there is no usable GPU" in finished.stderr
    assert not (folder / "results.csv").exists()


def test_the_report_judges_the_targets(tmp_path):
    (tmp_path / "results.csv").write_text(
        "emulated,kernel,amount,tool,status,kernel_seconds,whole_seconds\n"
        "0,product,8e9,polygen,ok,4,4\n0,product,8e9,cublas,ok,3,3\n"
        "0,sweep,6e9,polygen,ok,3,3\n0,sweep,6e9,copy,ok,2,2\n"
        "0,a,1,polygen,ok,1,2\n0,a,1,ppcg,ok,18,2\n"
        "0,b,1,polygen,ok,2,2\n0,b,1,ppcg,ok,1,2\n"
        "0,c,1,polygen,ok,1,1\n0,c,1,ppcg,timeout,,\n"
    )
    finished = run("awk", "-f", CUDA / "runner" / "report.awk", tmp_path / "results.csv")

    lines = [" ".join(line.split()) for line in finished.stdout.splitlines()]
    assert finished.returncode == 0
    assert "product 2.0 2.7 75.0% met" in lines
    assert "sweep 2.0 3.0 66.7% missed" in lines
    assert "geomean 3.00x 1.00x over 2 of 3; target 2x for kernels: met" in lines
    assert "Left out, as one side failed: c" in lines


def test_mistakes_are_explained(bundle):
    assert "is not empty" in make_bundle("--out", bundle, "--kernels", "matmul").stderr
    assert "no kernel or group 'gem'" in run("sh", bundle / "run.sh", "gem").stderr
