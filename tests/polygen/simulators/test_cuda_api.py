"""What correct CUDA programs compute, and the failures that the environment can ask for."""

import re
from pathlib import Path

import pytest

SOURCE = (Path(__file__).parent / "programs/cuda_semantics.cu").read_text()
SELF_CHECKING = re.findall(r"^CASE\((\w+)\)", SOURCE.partition("/* Cases that take an argument")[0], re.M)


@pytest.mark.parametrize("name", SELF_CHECKING)
def test_a_correct_program_gets_its_results(emulate, name):
    done = emulate("cuda_semantics.cu").run(name)

    assert (done.returncode, done.stderr) == (0, "")


# The program prints: cudaGetDeviceCount, the count, cudaMalloc, the launch, cudaMemcpy, the value, cudaFree.
@pytest.mark.parametrize(
    ("name", "value", "printed"),
    [
        ("DEVICES", "1", "0 1 0 0 0 7 0"),
        ("DEVICES", "0", "100 0 100"),
        ("MEMORY", "1000", "0 1 0 0 0 7 0"),
        ("MEMORY", "999", "0 1 2"),
        ("FAIL", "1", "999 0 0 999 0 7 0"),
        ("FAIL", "2", "0 1 2"),
        ("FAIL", "3", "0 1 0 701 0 -1 0"),
        ("FAIL", "4", "0 1 0 0 999 0 0"),
        ("FAIL", "5", "0 1 0 0 0 7 999"),
        ("FAIL", "6", "0 1 0 0 0 7 0"),
    ],
)
def test_the_environment_makes_calls_fail(emulate, name, value, printed):
    done = emulate("cuda_semantics.cu").run("print_each_error", **{f"POLYGEN_SIM_{name}": value})

    assert (done.returncode, done.stdout, done.stderr) == (0, printed, "")


@pytest.mark.parametrize(("name", "value"), [("MEMORY", "1G"), ("FAIL", "-1"), ("DEVICES", "2")])
def test_a_bad_setting_is_refused(emulate, name, value):
    done = emulate("cuda_semantics.cu").run("make_no_call", **{f"POLYGEN_SIM_{name}": value})

    assert done.returncode == 70
    assert f"POLYGEN_SIM_{name} is '{value}'" in done.stderr
