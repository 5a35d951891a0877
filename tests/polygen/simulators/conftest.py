"""Fixtures that build the hand-written Athread and CUDA programs in `programs/` and run them."""

import functools
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from polygen.simulators.athread import build_athread
from polygen.simulators.cuda import build_cuda

PROGRAMS = Path(__file__).parent / "programs"
CLANGS = ["clang", *(f"clang-{version}" for version in range(22, 13, -1))]


@dataclass(frozen=True)
class Program:
    path: Path

    def run(self, *arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("POLYGEN_SIM_")}
        command = [str(self.path), *map(str, arguments)]
        return subprocess.run(command, env=inherited | environment, capture_output=True, text=True, timeout=120)

    def totals(self, *arguments: object) -> dict[str, float]:
        """Run a correct program, and return the totals that it writes."""
        path = self.path.with_name("totals.json")
        path.unlink(missing_ok=True)
        done = self.run(*arguments, POLYGEN_SIM_STATS=str(path))
        assert (done.returncode, done.stderr) == (0, "")
        totals: dict[str, float] = json.loads(path.read_text())
        return totals


@pytest.fixture(scope="package", autouse=True)
def _private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        yield


@pytest.fixture(scope="session", params=["gcc", "clang"])
def compiler(request: pytest.FixtureRequest) -> str:
    found = next(filter(shutil.which, CLANGS if request.param == "clang" else ["gcc"]), None)
    return found or pytest.skip(f"{request.param} is not installed")


@pytest.fixture(scope="session")
def build(compiler: str, tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Program]:
    """`build(host, device, *flags)` builds two files of `programs/`, once for each compiler and `chip`."""

    @functools.cache
    def build_once(host: str, device: str, *flags: str, chip: str = "sw26010pro") -> Program:
        folder = tmp_path_factory.mktemp("program")
        build_athread(
            [PROGRAMS / host],
            [PROGRAMS / device],
            folder / "program",
            compiler=[compiler],
            compile_flags=["-Wall", "-Werror", *flags],
            link_flags=[],
            scratch=folder,
            chip=chip,
        )
        return Program(folder / "program")

    return build_once


@pytest.fixture(scope="session")
def emulate(compiler: str, tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Program]:
    """`emulate(device)` builds a `.cu` file of `programs/` with `cuda_cases.c`, once for each compiler."""

    @functools.cache
    def build_once(device: str) -> Program:
        folder = tmp_path_factory.mktemp("program")
        build_cuda(
            [PROGRAMS / "cuda_cases.c"],
            [PROGRAMS / device],
            folder / "program",
            compiler=[compiler],
            compile_flags=["-Wall", "-Werror"],
            device_flags=["-Wall", "-Werror"],
            link_flags=[],
            scratch=folder,
        )
        return Program(folder / "program")

    return build_once
