"""The command line's contract: files, exit status and messages."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, program, run


@pytest.fixture
def polygen(tmp_path):
    shutil.copy(ROOT / "examples/gemm.c", tmp_path)

    def command(*words):
        line = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r}); import polygen.__main__", *words]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    return command


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_printed_command_builds_the_output(polygen, tmp_path):
    done = polygen("gemm.c", "-o", "my out.c", "-D", "REAL=float", "--report", "r.json")

    assert (done.returncode, done.stderr) == (0, "")
    subprocess.run(shlex.split(done.stdout.splitlines()[1]), cwd=tmp_path, check=True)
    assert run([tmp_path / "my out", 3, 4, 5]).startswith("3 x 4 x 5")
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["version"] == 1
    assert [(region["line"], region["status"], region["reason"]) for region in report["regions"]] == [
        (11, "optimized", "")
    ]


def test_sunway_writes_three_files_that_build_for_the_simulator(polygen, tmp_path):
    done = polygen("gemm.c", "-o", "out.c", "--target", "sw26010pro")

    assert "swgcc -mslave" in done.stdout
    assert names(tmp_path) == ["gemm.c", "out.c", "out_launch.c", "out_slave.c"]
    assert polygen(*shlex.split(done.stdout.splitlines()[-1])[1:]).returncode == 0
    assert run([tmp_path / "out"]).startswith("509 x 499 x 300")
    without_toolchain = polygen("build", "out.c", "-o", "real", "--target", "sw26010pro")
    assert (without_toolchain.returncode, "--simulate" in without_toolchain.stderr) == (1, True)


def test_a_compiler_argument_may_be_longer_than_a_file_name(polygen, tmp_path):
    done = polygen("build", "gemm.c", "-o", "gemm", "--", "-DUNUSED=" + "1" * 300)

    assert (done.returncode, done.stderr) == (0, "")
    assert run([tmp_path / "gemm", 3, 4, 5]).startswith("3 x 4 x 5")


def test_two_translated_files_link_into_one_sunway_program(polygen, tmp_path):
    loop = "#pragma scop\nfor (int i = 0; i < 5; i++) v[i] += 2;\n#pragma endscop\n"
    (tmp_path / "a.c").write_text(
        f"void b(int *);\nint main(void) {{ int v[5] = {{0}};\n{loop}b(v); return v[4] != 4; }}"
    )
    (tmp_path / "b.c").write_text(f"void b(int *v) {{\n{loop}}}")
    for name in "ab":
        polygen(f"{name}.c", "-o", f"{name}2.c", "--target", "sw26010pro", "--always-transform")

    polygen("build", "a2.c", "-o", "both", "--target", "sw26010pro", "--simulate", "--", "b2.c", "b2_slave.c")
    run([tmp_path / "both"], POLYGEN_SIM_STATS=str(tmp_path / "totals.json"))
    assert json.loads((tmp_path / "totals.json").read_text())["launches"] == 2


def test_output_is_the_same_every_time(polygen, tmp_path):
    for name in ("a.c", "b.c"):
        polygen("gemm.c", "-o", name, "--target", "sw26010pro")

    assert (tmp_path / "a_slave.c").read_bytes() == (tmp_path / "b_slave.c").read_bytes()


@pytest.mark.parametrize(
    "words",
    [
        "gemm.c",
        "gemm.c -o out.c --target vax",
        "gemm.c -o ./gemm.c",
        "gemm.c -o link.c",
        "gemm.c -o out.c --report gemm.c",
        "gemm.c -o out.c --report out.c",
        "x_slave.c -o x.c --target sw26010pro",
        "build gemm.c -o gemm.c",
    ],
)
def test_wrong_usage_exits_with_2_and_touches_nothing(polygen, tmp_path, words):
    (tmp_path / "link.c").symlink_to("gemm.c")
    shutil.copy(tmp_path / "gemm.c", tmp_path / "x_slave.c")

    assert polygen(*words.split()).returncode == 2
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {(ROOT / "examples/gemm.c").read_bytes()}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.c", "cannot read absent.c"),
        (".", "cannot read ."),
        ("refused.c --strict", "refused.c:23:29: error: this 'return' leaves the loops"),
        ("gemm.c --config typo.json", "did you mean 'tile'?"),
        ("gemm.c --config zero.json", "'tile' cannot be 0"),
        ("gemm.c --config gemm.c", "is not JSON"),
        ("gemm.c --report absent/r.json", "cannot write absent/r.json"),
    ],
)
def test_a_failure_exits_with_1_and_keeps_the_old_output(polygen, tmp_path, words, message):
    (tmp_path / "refused.c").write_text(program("for (int i = 0; i < n; i++) return 0;"))
    (tmp_path / "typo.json").write_text('{"tiles": 4}')
    (tmp_path / "zero.json").write_text('{"tile": 0}')
    (tmp_path / "out.c").write_text("old")
    before = names(tmp_path)

    done = polygen(*words.split(), "-o", "out.c")
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert (names(tmp_path), (tmp_path / "out.c").read_text()) == (before, "old")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_sets_tile_sizes(polygen, tmp_path, encoding):
    (tmp_path / "c.json").write_text('{"version": 1, "tile_reduction": 77}', encoding=encoding)

    assert polygen("gemm.c", "-o", "out.c", "--config", "c.json").returncode == 0
    assert "77 * p_tile" in (tmp_path / "out.c").read_text()


def test_dump_shows_every_step(polygen):
    dump = polygen("gemm.c", "-o", "out.c", "--dump").stderr

    assert all(heading in dump for heading in ("model of gemm.c:12", "dependences:", "schedule:"))
