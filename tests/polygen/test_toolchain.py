"""The vendors' toolchains, played by scripts that note their arguments, and the choice of simulated chip."""

import os
import subprocess
from pathlib import Path

import pytest

from polygen.common.diagnostics import PolygenError
from polygen.toolchain import build

# An object holds its source's text, and a program holds its objects.
STAND_IN = """#!/bin/sh
echo "${0##*/} $*" >> commands
while [ "$1" != -o ]; do
  case $1 in *.[csSo]) text="$text$(cat "$1");" ;; esac
  shift
done
case $text in *broken*) exit 1 ;; esac
printf %s "$text" > "$2"
"""


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    for compiler in ("swgcc", "sw5cc"):
        write(f"bin/{compiler}", STAND_IN).chmod(0o755)
    write("k.c")
    write("k_slave.c")


def write(name, text=None):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text or name)
    return path


def commands(target, *extra):
    """Build, and return what ran, without the folder of the objects."""
    build(Path("k.c"), Path("k"), target, extra=extra)
    lines = Path("commands").read_text().splitlines()
    return [" ".join(Path(word).name if word.endswith(".o") else word for word in line.split()) for line in lines]


def test_the_pro_is_built_with_swgcc():
    assert commands("sw26010pro", "-D", "N=4", "-lblas") == [
        "swgcc -mhost -mieee -O2 -std=gnu11 -D N=4 -c k.c -o k.o",
        "swgcc -mslave -msimd -mieee -O2 -std=gnu99 -D N=4 -c k_slave.c -o k_slave.o",
        "swgcc -mhybrid k.o k_slave.o -lblas -o k -lm -lm_slave",
    ]


def test_the_older_chip_is_built_with_sw5cc():
    assert commands("sw26010", "-O1") == [
        "sw5cc -host -D__sw_host__ -OPT:IEEE_arith=1 -O2 -std=gnu99 -O1 -c k.c -o k.o",
        "sw5cc -slave -msimd -D__sw_slave__ -OPT:IEEE_arith=1 -O2 -std=gnu99 -O1 -c k_slave.c -o k_slave.o",
        "sw5cc -hybrid k.o k_slave.o -o k -lm -lm_slave",
    ]


@pytest.mark.parametrize("name", ["micro_slave.s", "micro_slave.S"])
def test_an_assembly_kernel_goes_to_the_cpes_without_a_c_dialect(name):
    write(name)

    assert f"swgcc -mslave -msimd -DN=4 -c {name} -o micro_slave.o" in commands("sw26010pro", name, "-DN=4")


def test_sources_with_one_stem_keep_their_own_objects():
    others = ["a/k.c", "k-2.c", "b/k.c", "a/k_slave.c", "k_slave.S"]

    commands("sw26010", *(str(write(name)) for name in others))

    assert sorted(filter(None, Path("k").read_text().split(";"))) == sorted(["k.c", "k_slave.c", *others])


def test_a_command_that_fails_is_named():
    write("k_slave.c", "broken")

    with pytest.raises(PolygenError, match=r"this command failed: sw5cc -slave .* k_slave\.c"):
        commands("sw26010")


def test_a_missing_compiler_suggests_the_simulator():
    Path("bin/sw5cc").unlink()

    with pytest.raises(PolygenError, match=r"sw5cc is not installed.*\nhelp: add --simulate"):
        commands("sw26010")


def test_the_simulator_asks_for_c_in_place_of_assembly():
    with pytest.raises(PolygenError, match=r"assembly file micro_slave\.S.*\nhelp: give a C stand-in.*micro_slave\.c"):
        build(Path("k.c"), Path("k"), "sw26010pro", simulate=True, extra=[str(write("micro_slave.S"))])


@pytest.mark.parametrize(("target", "status"), [("sw26010pro", 0), ("sw26010", 70)])
def test_the_target_chooses_the_simulated_chip(target, status):
    write("k_slave.c", "#include <slave.h>\n__thread_local char buffer[60 * 1024 + 4];\nvoid f(void *unused) {}")
    write(
        "k.c",
        "#include <athread.h>\nvoid SLAVE_FUN(f)(void *);\n"
        "int main(void) { athread_init(); athread_spawn(f, 0); return athread_join(); }",
    )

    build(Path("k.c"), Path("k"), target, simulate=True)

    done = subprocess.run(["./k"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, "[ldm-overflow]" in done.stderr) == (status, bool(status))
