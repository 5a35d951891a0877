"""The command, with real compilers and with stand-ins for translators that misbehave."""

import csv
import os
import signal
import subprocess
import sys
import time

import pytest

from study import records
from tests.support import ROOT
from tests.tools import need

UPDATE = "alpha * A[i][k] * B[k][j]"


def editing(name, old, new, more=""):
    """A translator that only replaces some text."""
    return f"[tools.{name}]\ntranslate = 'cp {{input}} {{output}}'\nreplace = {{ '{old}' = \"{new}\" }}\n{more}\n"


def by_label(kernel):
    return {f"{result.tool}-{result.mode}": result for result in kernel.results}


def test_compilers_polygen_and_a_simulator_in_one_survey(survey):
    need("clang", "clang's OpenMP library", "OpenBLAS")
    tools = "graphite,clang,polly,polygen"
    done = survey("--tools", tools, "--target", "sw26010pro", "--size", "medium", "--runs", 5, "--flags=-O2")
    (kernel,) = done.stored.kernels
    results = by_label(kernel)
    assert {result.status for result in results.values()} == {"ok"}
    assert len(results) == 9
    assert (kernel.origin, kernel.operations) == ("own", 2 * 200 * 220 * 240)

    timed = results["polygen-parallel"]
    assert len(timed.times) == 5
    assert timed.seconds == pytest.approx(sum(sorted(timed.times)[1:4]) / 3)
    assert timed.translate_seconds > 0
    assert timed.parallel_regions >= 1
    assert results["gcc-sequential"].parallel_regions == 0

    simulated = results["polygen-sw26010pro-simulated"]
    assert not simulated.times
    assert simulated.simulated["dma_bytes"] >= kernel.array_bytes
    assert simulated.simulated["modelled_seconds"] > 0
    assert [(found.routine, len(found.times)) for found in kernel.openblas] == [("dgemm", 5)] * 2
    assert [limit.threads for limit in done.stored.limits] == [1, 2]

    assert "[1/1] gemm" in done.stderr
    for words in ("not the official suite", "geomean blas", "modelled, not measured", "polygen-sw26010pro"):
        assert words in done.stdout


def test_failures_are_results_and_count_as_one(survey):
    faults = {
        "slightly-wrong": (UPDATE, f"1.000001 * {UPDATE}", "wrong", "elements of C differ"),
        "not-a-number": (UPDATE, f"{UPDATE} + (i == 3 ? 0.0 / 0.0 : 0)", "wrong", "is nan"),
        "silent": ("survey_output(", "(void)(", "wrong", "no readable results"),
        "unparsable": (UPDATE, "]", "error", "compiling"),
        "crashing": ("survey_stop();", "__builtin_trap();", "error", "Illegal instruction"),
        "leaving": ("survey_stop();", "return 0;", "error", "ended before"),
        "endless": ("survey_stop();", "for (;;);", "timeout", "running: over 2 s"),
    }
    toml = "".join(editing(name, old, new) for name, (old, new, *_) in faults.items())
    toml += "[tools.refusing]\ntranslate = '''sh -c 'echo =error: \"<b>no</b>\"; exit 3' '''\n"
    toml += "[tools.idle]\ntranslate = 'true'\n"
    expected = {name: fault[2:] for name, fault in faults.items()}
    expected |= {"refusing": ("error", "<b>no</b>"), "idle": ("error", "no out.c")}
    done = survey("--tools", ",".join(expected), "--timeout", 2, "--no-fast-math", toml=toml)

    with (done.out / "survey.csv").open(newline="") as file:
        rows = {row["tool"]: row for row in csv.DictReader(file)}
    for name, (status, words) in expected.items():
        assert (rows[name]["status"], rows[name]["speedup"], rows[name]["seconds"]) == (status, "1", ""), name
        assert words in rows[name]["detail"]
    page = (done.out / "report.html").read_text()
    assert "&lt;b&gt;no&lt;/b&gt;" in page
    assert "<b>no" not in page


@pytest.mark.slow
def test_a_translator_is_stopped_with_its_children(survey, tmp_path):
    toml = f"[tools.slow]\ntranslate = '''sh -c 'sleep 300 & echo $! > {tmp_path}/pid; wait' '''\n"
    done = survey("--tools", "slow", "--build-timeout", 4, toml=toml)
    result = done.stored.kernels[0].result("slow", "sequential")
    assert (result.status, result.detail) == ("timeout", "translating: over 4 s")
    state = subprocess.run(["cat", f"/proc/{int((tmp_path / 'pid').read_text())}/stat"], capture_output=True).stdout
    assert not state or b") Z" in state


def test_every_run_is_checked_and_the_tools_take_turns(survey, tmp_path):
    def logging(letter, then=""):
        log = (
            f'FILE *f = fopen(\\"{tmp_path}/order\\", \\"a\\"); fputc({ord(letter)}, f); long at = ftell(f); fclose(f);'
        )
        return editing(letter, "survey_stop();", f"survey_stop(); {log} {then}", "flags = '-include stdio.h'")

    done = survey("--tools", "a,b", "--runs", 4, toml=logging("a") + logging("b", "C[2][3] += at > 6;"))
    assert (tmp_path / "order").read_text() == "ab" + "ab" + "ba" + "ab"
    late = done.stored.kernels[0].result("b", "sequential")
    assert (late.status, late.times) == ("wrong", [])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_parallel_regions_are_counted(survey, compiler):
    need(*["clang's OpenMP library"] * (compiler == "clang"))
    loop = "for (j = 0; j < nj; j++) {"
    more = f"compiler = '{compiler}'\nparallel = {{ flags = '-fopenmp' }}"
    toml = editing("inner", loop, f"\\n#pragma omp parallel for private(k)\\n{loop}", more)
    (kernel,) = survey("--tools", "inner", toml=toml).stored.kernels
    result = kernel.result("inner", "parallel")
    assert (result.status, result.parallel_regions) == ("ok", kernel.sizes["NI"])


def test_plutos_pragma_is_respelled_and_absent_tools_are_named(survey, tmp_path, monkeypatch):
    polycc = tmp_path / "bin" / "polycc"
    polycc.parent.mkdir()
    polycc.write_text('#!/bin/sh\necho stand-in 1.0\nsed "s/pragma scop/pragma ivdep/" "$1" > "$3"\n')
    polycc.chmod(0o755)
    monkeypatch.setenv("PATH", f"{polycc.parent}:{os.environ['PATH']}")
    others = ["clang", "graphite", "polly", "pluto-diamond", "pluto-two-level", "ppcg", "polygen", "polygen-ordered"]
    done = survey(toml="".join(f"[tools.{name}]\ncompiler = 'no-such-cc'\n" for name in others))
    assert set(done.stored.not_found) == set(others)
    assert "Without polly: no-such-cc is not on PATH" in done.stderr
    assert done.stored.variants[1].version.startswith("stand-in 1.0")
    assert done.stored.kernels[0].result("pluto", "parallel").status == "ok"
    assert "#pragma GCC ivdep" in (done.out / "work/gemm/pluto-parallel/out.c").read_text()


def test_more_kernels_are_added_but_other_conditions_are_refused(survey):
    (first,) = survey("--tools", "gcc").stored.kernels
    done = survey("--tools", "gcc", "--kernels", "gemm,atax")
    assert "Resuming: 1 of 2" in done.stderr
    assert [kernel.name for kernel in done.stored.kernels] == ["atax", "gemm"]
    assert done.stored.kernels[1] == first

    before = (survey.out / "survey.json").read_bytes()
    refused = survey("--tools", "gcc", "--size", "small")
    assert refused.status == 1
    assert "size was mini and is now small" in refused.stderr
    assert (survey.out / "survey.json").read_bytes() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_survey_resumes(tmp_path, stop):
    # The translator waits, on the second kernel only, for as long as `hold` exists.
    hold, waiting = tmp_path / "hold", tmp_path / "waiting"
    hold.touch()
    wait = f"while grep -q alpha kernel.c && [ -e {hold} ]; do touch {waiting}; sleep 0.1; done; cp kernel.c out.c"
    (tmp_path / "tools.toml").write_text(f"[tools.waiting]\ntranslate = '''sh -c '{wait}' '''\n")
    command = [sys.executable, ROOT / "bench/polybench/survey.py", "--out", "out", "--size", "mini", "--runs", "1"]
    command += ["--threads", "1", "--kernels", "atax,gemm", "--tools", "waiting", "--tools-file", "tools.toml"]
    here = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "text": True}
    # A shell's background jobs inherit an ignored SIGINT.
    with subprocess.Popen(["env", "--default-signal=INT", *command], stderr=subprocess.PIPE, **here) as process:
        while not waiting.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        second = subprocess.run(command, capture_output=True, **here)
        process.send_signal(stop)
        said = process.stderr.read()
    hold.unlink()
    assert "another survey is running" in second.stderr
    assert ("The same command resumes" in said) == (stop == signal.SIGINT)
    partial = records.load(tmp_path / "out/survey.json")
    assert partial.pending == ["gemm"]

    subprocess.run(command, check=True, **here)
    whole = records.load(tmp_path / "out/survey.json")
    assert (whole.pending, whole.kernels[0]) == ([], partial.kernels[0])
    assert whole.kernels[1].result("waiting", "sequential").status == "ok"


@pytest.mark.parametrize(
    ("words", "toml", "message"),
    [
        (["--kernels", "gem"], None, "did you mean gemm?"),
        (["--tools", "poly"], None, "there is no tool 'poly'"),
        (["--suite", "/"], None, "has no utilities/polybench.h"),
        (["--baseline", "polygen"], None, "must be a plain C compiler"),
        (["--tools", "gcc", "--target", "vax"], None, "cannot use polygen-vax"),
        (["--report-only"], None, "survey.json"),
        (["--tools", "x"], "[tools.x]\ntranslate = 'no-such-tool {input}'", "no-such-tool is not on PATH"),
        ([], "[tools.x]\nflags = ", "tools.toml: Invalid value"),
        ([], "[tools.x]\nflag = ''", "tools.x.flag"),
        ([], "[tools.x]\ntranslate = 'cp {in} {output}'", "no placeholder {in}"),
        ([], "[tools.x]\nlike = 'y'", "no tool 'y'"),
        ([], "[tools.'../x']", "should match pattern"),
        ([], "version = 2\n[tools.x]", "version"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(survey, words, toml, message):
    done = survey(*words, toml=toml)
    assert done.status == 1
    assert message in done.stderr
    assert not survey.out.exists()


def test_a_tools_file_saved_on_windows_works(survey):
    done = survey("--tools", "slow", toml="[tools.slow] # é\r\nflags = '-O0'\r\n".encode("utf-8-sig"))
    assert done.stored.variants[1].commands == ["gcc kernel.c -o program -O1 -O0 -ffast-math -lm"]


def test_a_damaged_survey_is_kept(survey):
    survey.out.mkdir()
    (survey.out / "survey.json").write_text('{"version": 1, "comm')
    assert "is not a survey that this version can read" in survey("--tools", "gcc").stderr
    assert (survey.out / "survey.json").read_text() == '{"version": 1, "comm'
