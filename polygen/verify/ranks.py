"""Start a program on several ranks of this machine, each with the files of a run of its own."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from polygen.common.diagnostics import PolygenError
from polygen.options import Options
from polygen.scop.c.preprocess import mpi_command

MOST_RANKS = 256
# MPICH and UCX then stay on shared memory and loopback. The caller's own environment comes first.
LOCAL = {"HYDRA_LAUNCHER": "fork", "HYDRA_IFACE": "lo", "UCX_TLS": "self,sm"}

# A launcher passes on no open file, and mixes what the ranks print.
_EACH = """cd "$1/work" && exec >"$1/stdout" 2>"$1/stderr" </dev/null
export POLYGEN_VERIFY_STATE="$1/state" POLYGEN_VERIFY_FINDING="$1/finding" POLYGEN_SIM_STATS="$1/totals"
export POLYGEN_VERIFY_PIPE="$2"
"""


def launch_command(program: Path, arguments: Sequence[str], folders: Sequence[Path], values: int) -> list[str]:
    """One rank for each folder. `values` is the open file of what the original computed."""
    words = mpi_command("mpiexec")
    # In a file, since a launcher takes a colon among the arguments for the start of the next rank.
    script = program.with_suffix(".sh")
    script.write_bytes(os.fsencode(f"{_EACH}exec {shlex.join([str(program), *arguments])}\n"))
    for folder in folders:
        words += ["-n", "1", "sh", str(script), str(folder), f"/proc/{os.getpid()}/fd/{values}", ":"]
    return words[:-1]


def started_early(text: str) -> str:
    """A translation that starts MPI before `main`, so that no loop's time includes that."""
    hook = "\n__attribute__((constructor)) static void polygen_start_mpi_early(void) { polygen_mpi_start(); }\n"
    return text + hook * ("polygen_mpi_start(void)" in text)


def ranks_for(options: Options, asked: int | None, default: int) -> int:
    """0 without MPI. Raises `PolygenError` where the two versions cannot be compared."""
    if asked is not None and not (options.mpi and 0 < asked <= MOST_RANKS):
        raise PolygenError(f"cannot run on {asked} ranks", code="config", help=f"use --mpi, and 1 to {MOST_RANKS}")
    if options.distribute:
        advice = "leave out --distribute, and compare what the two builds print"
        raise PolygenError("no rank has all of a distributed array to compare", code="config", help=advice)
    return (asked or default) * options.mpi
