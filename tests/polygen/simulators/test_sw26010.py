"""The older chip: its calls, what it lacks, and its clock."""

import re
import subprocess
from pathlib import Path

import pytest

from polygen.simulators.athread import build_athread

PROGRAMS = Path(__file__).parent / "programs"
CHECKED = re.findall(r"^CASE\((\w+)\)", (PROGRAMS / "sw26010.c").read_text().partition("void begin")[0], re.MULTILINE)
HERTZ = 1.45e9
ALL_BYTES = 64 * 32768
COMPUTE_CYCLES = 100_000


@pytest.fixture
def program(build):
    return build("cases.c", "sw26010.c", chip="sw26010")


@pytest.mark.parametrize("name", CHECKED)
def test_a_kernel_sees_what_it_expects(program, name):
    done = program.run(name, 0)

    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a_spin_waits_for_many_requests", "only 511 of the 512 transfers"),
        ("vector_loads_and_stores", "at 16 bytes past an aligned address [misaligned]"),
        ("only_pe_mode", "[unsupported]"),
    ],
)
def test_the_rules_hold(program, name, message):
    done = program.run(name, 1)

    assert done.returncode == 70
    assert message in done.stderr


def test_the_stack_may_be_allowed_to_count_as_ldm_and_is_then_checked(program):
    refused = program.run("transfers_on_the_stack", 0)
    correct, broken = (program.run("transfers_on_the_stack", n, POLYGEN_SIM_ALLOW="stack-in-ldm") for n in (0, 1))

    assert "[not-in-ldm]" in refused.stderr
    assert (correct.returncode, correct.stderr) == (0, "")
    assert "reads a variable on the stack while a transfer is writing it [in-flight]" in broken.stderr


def modelled_cycles(program, name):
    return (program.totals(name, 0)["modelled_seconds"] - program.totals("idle", 0)["modelled_seconds"]) * HERTZ


@pytest.mark.parametrize(
    ("name", "cycles"),
    [
        ("all_get_4_kb_at_a_time", ALL_BYTES / 18e9 * HERTZ),
        ("all_get_in_blocks_of_64", ALL_BYTES / 12e9 * HERTZ),
        ("all_get_two_blocks_of_2_kb", ALL_BYTES / 18e9 * HERTZ),
        ("only_compute", COMPUTE_CYCLES),
        ("compute_while_polling", 3 * COMPUTE_CYCLES),
    ],
)
def test_modelled_time_follows_the_figures(program, name, cycles):
    assert modelled_cycles(program, name) == pytest.approx(cycles, rel=0.01)


def test_a_spin_is_not_charged_as_computation(program):
    issuing = 1000  # a cycle for each request

    assert modelled_cycles(program, "get_compute_and_spin") == pytest.approx(COMPUTE_CYCLES + issuing, abs=100)


@pytest.mark.parametrize(
    ("header", "statement", "name"),
    [
        ("crts.h", "", "CRTS"),
        ("simd.h", "doublev8 v;", "doublev8"),
        ("simd.h", "athread_rply_t v;", "athread_rply_t"),
        ("simd.h", "simd_vcpyfd(1.0);", "simd_vcpyfd"),
        ("simd.h", "athread_dma_get(words, from, 4);", "athread_dma_get"),
        ("simd.h", "athread_rma_put(words, 4, 0, words, words + 1);", "athread_rma_put"),
        ("simd.h", "athread_ssync_array();", "athread_ssync_array"),
    ],
)
def test_what_only_the_pro_has_does_not_build(tmp_path, capfd, header, statement, name):
    source = tmp_path / "k_slave.c"
    source.write_text(
        f"#include <slave.h>\n#include <{header}>\n__thread_local int words[2];\nvoid f(void *from) {{ {statement} }}"
    )
    (tmp_path / "k.c").write_text("int main(void) { return 0; }")

    with pytest.raises(subprocess.CalledProcessError):
        build_athread(
            [tmp_path / "k.c"], [source], tmp_path / "k",
            compiler=["cc"], compile_flags=["-w"], link_flags=[], scratch=tmp_path, chip="sw26010",
        )  # fmt: skip

    assert re.search(rf"(error|undefined).*{name}", capfd.readouterr().err)


def test_an_unknown_chip_is_refused(tmp_path):
    with pytest.raises(ValueError, match="choose sw26010pro or sw26010"):
        build_athread([], [], tmp_path, compiler=["cc"], compile_flags=[], link_flags=[], scratch=tmp_path, chip="sw")
