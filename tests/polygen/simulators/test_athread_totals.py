"""The totals, and the clock model against sums worked out from the machine's figures."""

import pytest

HERTZ = 2.25e9
TILE_BYTES = 65536
COMPUTE_CYCLES = 100_000
ALL_GET_CYCLES = 64 * TILE_BYTES / 48e9 * HERTZ


@pytest.fixture
def extra(build):
    """`extra(name)` is how far a kernel's totals exceed those of one that does nothing."""
    program = build("cases.c", "timing.c")
    idle = program.totals("idle", 0)
    return lambda name: {key: value - idle[key] for key, value in program.totals(name, 0).items()}


def test_totals_are_zero_without_a_launch(build):
    assert build("lifecycle.c", "lifecycle.c").totals("") == {
        "version": 1,
        "launches": 0,
        "dma_bytes": 0,
        "rma_bytes": 0,
        "ldm_peak_bytes": 0,
        "modelled_seconds": 0,
    }


def test_launches_add_up(build):
    program = build("lifecycle.c", "lifecycle.c")

    once, thrice = program.totals("isj"), program.totals("isjisjsjh")

    assert (thrice["launches"], thrice["dma_bytes"], thrice["ldm_peak_bytes"]) == (3, 3 * 64 * 4, 220 * 1024)
    assert thrice["modelled_seconds"] == pytest.approx(3 * once["modelled_seconds"], rel=1e-6)


def test_the_same_run_gives_the_same_totals(build):
    program = build("gemm.c", "gemm_slave.c")

    assert program.totals(70, 130, 300) == program.totals(70, 130, 300)


def test_a_file_that_cannot_be_written_is_an_error(build, tmp_path):
    done = build("lifecycle.c", "lifecycle.c").run("", POLYGEN_SIM_STATS=str(tmp_path / "missing/totals.json"))

    assert done.returncode == 70
    assert "cannot write" in done.stderr


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("all_get", "dma_bytes", 64 * TILE_BYTES),
        ("all_get_in_small_blocks", "dma_bytes", 64 * TILE_BYTES),
        ("one_get_for_all", "dma_bytes", TILE_BYTES),
        ("one_rma", "rma_bytes", TILE_BYTES),
        ("allocate", "ldm_peak_bytes", 6400),
    ],
)
def test_bytes_are_counted(extra, name, key, expected):
    assert extra(name)[key] == expected


@pytest.mark.parametrize(
    ("name", "cycles"),
    [
        ("one_get", 500 + TILE_BYTES / 17.8),
        ("all_get", ALL_GET_CYCLES),
        ("all_get_in_small_blocks", 64 * TILE_BYTES / 4e9 * HERTZ),
        ("one_rma", 115 + TILE_BYTES / 25.6),
        ("only_compute", COMPUTE_CYCLES),
        ("compute_in_turns", 2 * COMPUTE_CYCLES),
        ("get_then_compute", ALL_GET_CYCLES + COMPUTE_CYCLES),
        ("get_while_computing", max(ALL_GET_CYCLES, COMPUTE_CYCLES)),
    ],
)
def test_modelled_time_follows_the_figures(extra, name, cycles):
    assert extra(name)["modelled_seconds"] * HERTZ == pytest.approx(cycles, rel=0.01)
