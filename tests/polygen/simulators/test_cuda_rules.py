"""Every rule of the CUDA emulator stops a broken program at the right line, and lets its correct twin through."""

import re
import signal
from pathlib import Path

import pytest

SOURCE = (Path(__file__).parent / "programs/cuda_rules.cu").read_text()
CASES = list(re.finditer(r"^(?:CASE|KERNEL)\((\w+).*?// \[([\w-]+)\] (?:@(\w+) )?([^\n]+)", SOURCE, re.M | re.S))
assert len(CASES) == len(re.findall(r"^(CASE|KERNEL)\(", SOURCE, re.M))


def line_of(position):
    return SOURCE.count("\n", 0, position) + 1


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_only_the_broken_twin_is_stopped(emulate, case):
    name, rule, kernel, phrase = case.groups()
    line = line_of(SOURCE.index(f"void {kernel}(")) + 1 if kernel else line_of(case.end())
    program = emulate("cuda_rules.cu")

    correct, broken = program.run(name, 0), program.run(name, 1)

    assert (correct.returncode, correct.stderr) == (0, "")
    assert broken.returncode == 70
    assert re.match(rf".*cuda_rules.cu:{line}: error: .* \[{rule}\]\n", broken.stderr)
    assert phrase in broken.stderr


def test_plain_c_cannot_load_device_memory_either(emulate):
    done = emulate("cuda_semantics.cu").run("load_device_memory_in_c", 1)

    assert done.returncode == 70
    assert re.match(r".*cuda_cases.c:\d+: error: host: .* \[wrong-memory\]\n", done.stderr)


def test_the_hosts_own_faults_stay_faults(emulate):
    assert emulate("cuda_semantics.cu").run("load_device_memory_in_c", 0).returncode == -signal.SIGSEGV
