"""--suite, on a small tree that uses the official suite's macro names."""

import csv
import re

import pytest

from study import suites
from tests.bench.test_survey import editing

HEADER = """\
void *polybench_alloc_data(unsigned long long count, int bytes);
#define polybench_start_instruments
#define polybench_stop_instruments
#define POLYBENCH_DUMP_TARGET stderr
#define POLYBENCH_DUMP_END(name) fprintf(POLYBENCH_DUMP_TARGET, "end %s\\n", name)
"""

PROGRAM = """\
#include <polybench.h>
#include "NAME.h"
static void init_array(double *A) { for (int i = 0; i < N; i++) A[i] = START; }
int main(void) {
  double *A = polybench_alloc_data(N, sizeof(double));
  init_array(A);
  polybench_start_instruments;
#pragma scop
  for (int i = 1; i < N - 1; i++) A[i] = UPDATE;
#pragma endscop
  polybench_stop_instruments;
  for (int i = 0; i < N; i++) fprintf(POLYBENCH_DUMP_TARGET, "%0.2lf ", A[i]);
  POLYBENCH_DUMP_END("A");
  return 0;
}
"""


@pytest.fixture
def tree(tmp_path):
    def write(name, start, update, *, encoding="utf-8", newline="\n"):
        top = tmp_path / "Poly Bench"
        files = {
            "utilities/polybench.h": HEADER,
            f"group/{name}/{name}.h": "#ifdef MINI_DATASET\n#define N 50\n#define M 1\n#define TSTEPS 1\n#endif\n",
            f"group/{name}/{name}.c": PROGRAM.replace("NAME", name).replace("START", start).replace("UPDATE", update),
        }
        for path, text in files.items():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_text(f"/* Noël */\n{text}", encoding=encoding, newline=newline)
        return top

    return write


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("latin-1", "\n")])
def test_errors_below_the_printed_digits_are_found_and_the_tree_is_not_touched(survey, tree, encoding, newline):
    top = tree("atax", "i + 1", "A[i] / 3", encoding=encoding, newline=newline)
    before = {path: path.is_file() and path.read_bytes() for path in top.rglob("*")}
    toml = editing("rough", "A[i] / 3", "A[i] * 0.33333")
    (kernel,) = survey("--suite", top, "--kernels", "atax", "--tools", "rough,polygen", toml=toml).stored.kernels
    assert (kernel.origin, kernel.sizes) == ("official", {"M": 1, "N": 50})
    assert {result.tool: result.status for result in kernel.results} == {"gcc": "ok", "polygen": "ok", "rough": "wrong"}
    assert {path: path.is_file() and path.read_bytes() for path in top.rglob("*")} == before


def test_doing_nothing_does_not_pass_on_a_stencils_fixed_point(survey, tree):
    top = tree("jacobi-1d", "i", "(A[i - 1] + A[i + 1]) / 2")
    toml = editing("lazy", "(A[i - 1] + A[i + 1]) / 2", "A[i]")
    (kernel,) = survey("--suite", top, "--kernels", "jacobi-1d", "--tools", "lazy", toml=toml).stored.kernels
    assert [result.status for result in kernel.results] == ["ok", "wrong"]
    assert kernel.results[1].detail.startswith("on irregular inputs")


def test_an_ill_conditioned_kernel_is_checked_under_strict_rounding(survey, tree):
    top = tree("atax", "i / 7.0", "(A[i] + 1e17) - 1e17")
    toml = "[tools.plain]\nflags = '-O2'\n" + editing("broken", "- 1e17", "- 2e17")
    done = survey("--suite", top, "--kernels", "atax", "--tools", "plain,broken", toml=toml)
    (kernel,) = done.stored.kernels
    assert kernel.ill_conditioned
    assert [result.status for result in kernel.results] == ["ok", "ok", "wrong"]
    assert "atax is ill-conditioned" in done.stdout


def test_a_kernel_that_does_not_compile_has_no_results_until_it_is_mended(survey, tree):
    words = ["--kernels", "atax", "--tools", "gcc", "--suite"]
    assert "atax has no results" in survey(*words, tree("atax", "i", "]")).stdout
    assert survey(*words, tree("atax", "i", "1")).stored.kernels[0].results[0].status == "ok"
    assert "the source of atax has changed" in survey(*words, tree("atax", "i", "2")).stderr


def test_the_everyday_group_needs_nothing_from_the_tree(tree):
    kernels = suites.select(tree("atax", "i", "1"), "mini", ["everyday"])
    assert [(kernel.workload.category, kernel.origin) for kernel in kernels] == [("everyday", "own")] * 10


def test_each_of_the_surveys_own_groups_has_a_mean_and_is_in_no_other(survey, tree):
    words = ["--suite", tree("atax", "i", "1"), "--kernels", "atax,batched-gemm,kmeans,fir", "--tools", "plain"]
    done = survey(*words, toml="[tools.plain]\nflags = '-O2'\n")

    means = [("overall", "1"), ("kernels", "1"), ("extras", "1"), ("everyday", "2")]
    assert re.findall(r"geomean (\w+) \((\d+)\)", done.stdout) == means
    assert re.findall(r'<tr class="\w*"><th>(\w+) \((\d+)\)</th>', (done.out / "report.html").read_text()) == means
    with (done.out / "survey.csv").open(newline="") as file:
        assert {row["kernel"] for row in csv.DictReader(file) if row["category"] == "everyday"} == {"kmeans", "fir"}


def test_a_missing_kernel_is_named(survey, tree):
    assert "has no gemm/gemm.c" in survey("--suite", tree("atax", "i", "1")).stderr
