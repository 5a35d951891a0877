"""The flags for everyday choices, and assumptions."""

import json
import re
from importlib.metadata import version

import pytest

import polygen
from polygen.cli import main
from tests.support import ROOT, program

GEMM = (ROOT / "examples/gemm.c").read_text()
FLIP = "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) A[i][j] += B[j][i];"
SWEEP = "for (int t = 0; t < p; t++) for (int i = 1; i < n; i++) for (int j = 1; j < m; j++) A[i][j] += A[i - 1][j] * A[i][j - 1];"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *flags, status=0):
        (tmp_path / "in.c").write_text(text)
        assert main(["in.c", "-o", "out.c", *flags]) == status
        code = "".join(path.read_text() for path in sorted(tmp_path.glob("out*")))
        return code, capsys.readouterr().err

    return run


@pytest.mark.parametrize(("sizes", "i", "j"), [("7,24", 7, 24), ("9", 9, 9), ("5 6", 5, 6), ("j=24,i=3", 3, 24)])
def test_tile_sizes_go_by_depth_or_by_name(command, sizes, i, j):
    code, _ = command(program(FLIP), "--tile-sizes", sizes)
    assert (f"{i} * i_tile" in code, f"{j} * j_tile" in code) == (True, True)


def test_flags_beat_a_config(command, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps({"r0_tile_i": 5, "r0_tile_j": 6, "r0_simdlen": 4}))
    code, _ = command(program(FLIP), "--config", "c.json", "--tile-sizes", "i=9", "--simdlen", "2")
    assert ("9 * i_tile" in code, "6 * j_tile" in code, "simdlen(2)" in code) == (True, True, True)


def test_a_size_that_is_not_kept_is_remarked_on(command):
    _, remarks = command(GEMM, "--target", "sw26010", "--tile-sizes", "1024")
    assert "not the one given" in remarks


@pytest.mark.parametrize(
    "body",
    [
        FLIP,
        SWEEP,
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) for (int k = 0; k < p; k++) C[i][j] += A[i][k] * B[k][j];",
    ],
)
@pytest.mark.parametrize(("key", "fact"), [("tiling", "tiled"), ("parallel", "parallel")])
def test_tiles_and_threads_can_be_turned_off(translate, body, key, fact):
    assert translate(program(body)).region[fact]
    without = translate(program(body), config={key: 0})
    assert not without.region[fact]
    without.check()


def test_the_other_flags_reach_the_code(command):
    assert not re.search(r"\b[ijk]_tile", command(GEMM, "--no-tile")[0])
    assert "omp parallel" not in command(GEMM, "--no-parallel")[0]
    assert [command(GEMM, "--fuse", how)[0].count("omp for") for how in ("smart", "none")] == [1, 2]
    assert "[3][" in command(GEMM, "--target", "sw26010", "--buffers", "3")[0]
    assert "need --target openmp" in command(GEMM, "--target", "cuda", "--no-tile", status=1)[1]


@pytest.mark.parametrize(
    "flags", [["--tile-sizes", "0"], ["--tile-sizes", "8,,8"], ["--tile-sizes", "i=8,4"], ["--simdlen", "3"]]
)
def test_a_bad_value_is_wrong_usage(command, flags):
    with pytest.raises(SystemExit, match="2"):
        command(GEMM, *flags)


def test_the_version_needs_no_input(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"polygen {version('polygen')}\n"


@pytest.mark.parametrize("target", ["openmp", "sw26010pro", "cuda"])
def test_an_assumption_is_used_and_tested(translate, target):
    config = {"r0_tile_i": 8, "r0_tile_j": 8}
    assumed = translate(
        program(FLIP), target=target, config=config, assume=["n % 8 == 0 && 8 <= m <= 40", "m % 8 == 0"]
    )

    assert "% 8 == 0" in assumed.code
    assert not re.search(r"polygen_min\([nm]_ - 1", assumed.code) or target != "openmp"
    assumed.check([(16, 24, 0), (17, 24, 0), (8, 48, 0), (0, 8, 0), (40, 8, 0)])


@pytest.mark.parametrize(
    "text", ["n = 4", "n * m > 4", "n >", "n", "n > 4; }", "f(n) > 1", "n > 4 && n < 2", "(" * 999]
)
def test_a_bad_assumption_is_an_error(translate, text):
    with pytest.raises(polygen.PolygenError, match="assum"):
        translate(program(FLIP), assume=[text])


def test_an_assumption_about_nothing_is_a_warning(translate):
    (warning,) = translate(program(FLIP), assume=["lambda > 4"]).warnings
    assert ("'lambda'" in warning.message, warning.help) == (True, "the sizes are n, m")
