"""Build the two versions in a scratch folder, and run them."""

import json
import os
import platform
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from polygen.common.diagnostics import PolygenError
from polygen.files import write_all
from polygen.options import Options
from polygen.scop.c.source import encode
from polygen.targets import companion_path
from polygen.toolchain import build
from polygen.verify.instrument import WRAP_CLOCKS, Versions
from polygen.verify.outcome import Outcome, empty_state

_THREADS = "3"  # several, and a number that few loops divide by
_MEASURING_SECONDS = 5.0
# A size that overruns an array of fixed length must stop the original, so that it is not blamed on the translation.
_TRAP_OVERRUNS = ("-fsanitize=bounds", "-fsanitize-undefined-trap-on-error")
# GCC 12 fuses the multiplies and adds of complex products in spite of -ffp-contract=off.
_WITHOUT_FMA = ("-mno-fma", "-mno-avx512f") if platform.machine() == "x86_64" else ()


class Programs:
    def __init__(self, scratch: Path, source: Path, nests: int, timeout: float) -> None:
        self._scratch, self._source, self._nests, self._timeout = scratch, source, nests, timeout
        self.totals: dict[str, float] = {}  # the simulator's, over all runs

    def build(
        self,
        versions: Versions,
        companions: Mapping[str, bytes],
        runtime: str,
        options: Options,
        extra: Sequence[str],
        *,
        has_driver: bool,
    ) -> None:
        """Both take the target's own way, so they see the same macros and headers."""
        support = self._scratch / "polygen_runtime.c"
        flags = ["-iquote", str(self._source.parent.absolute()), *options.preprocessor_flags, *_WITHOUT_FMA]
        flags += [str(support), *extra, "-w", "-ffp-contract=off", WRAP_CLOCKS]
        sides = [
            ("original", versions.original, dict.fromkeys(companions, b""), _TRAP_OVERRUNS if has_driver else ()),
            ("translation", versions.translated, companions, ()),
        ]
        write_all({support: encode(runtime)})
        for role, text, others, own_flags in sides:
            path = self._scratch / f"polygen_{role}.c"
            write_all({path: encode(text), **{companion_path(path, suffix): data for suffix, data in others.items()}})
            try:
                build(path, path.with_suffix(""), options.target, simulate=True, extra=[*flags, *own_flags])
            except PolygenError as error:
                if error.diagnostic.code != "build":
                    raise
                advice = "pass the other files, libraries and flags that it needs after --"
                advice = advice if role == "original" else "give -I and -D before --; if you did, please report this"
                raise PolygenError(f"cannot build the {role} of {self._source}", code="build", help=advice) from None

    def measure(self, arguments: Sequence[str]) -> Outcome:
        """Run the original's driver alone, which saves the sizes of the allocations for `compare`."""
        (self._scratch / "layout").unlink(missing_ok=True)
        with self._started("original", arguments, None) as process:
            status = _wait(process, time.monotonic() + min(self._timeout, _MEASURING_SECONDS))
        if status == 0 and not (self._scratch / "layout").exists():
            status = 1  # the function called exit
        return Outcome(self._scratch / "original", status)

    def compare(self, arguments: Sequence[str]) -> tuple[Outcome, Outcome]:
        """Run the original and the translation side by side."""
        deadline = time.monotonic() + self._timeout
        with ExitStack() as running:
            reading, writing = os.pipe()
            try:
                original = running.enter_context(self._started("original", arguments, writing))
                translation = running.enter_context(self._started("translation", arguments, reading))
            finally:
                os.close(reading)
                os.close(writing)
            second = Outcome(self._scratch / "translation", _wait(translation, deadline))
            is_settled = second.finding[:1] == ["differs"] or second.has_crashed
            first = Outcome(self._scratch / "original", _wait(original, 0 if is_settled else deadline))
        self._add_totals(second.folder / "totals")
        return first, second

    def _add_totals(self, path: Path) -> None:
        for key, value in json.loads(path.read_bytes()).items() if path.exists() else ():
            known = self.totals.get(key, 0)
            self.totals[key] = max(known, value) if key == "version" or "peak" in key else known + value

    @contextmanager
    def _started(self, role: str, arguments: Sequence[str], pipe: int | None) -> Iterator[subprocess.Popen[bytes]]:
        """Each run has a new, empty working folder. Whatever it started is killed with it."""
        folder = self._scratch / role
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "work").mkdir(parents=True)
        (folder / "state").write_bytes(empty_state(self._nests))
        environment = {
            "OMP_NUM_THREADS": _THREADS,
            "OMP_WAIT_POLICY": "passive",
            **os.environ,
            **({"OMP_THREAD_LIMIT": "1"} if role == "original" else {}),
            **({} if pipe is None else {"POLYGEN_VERIFY_ROLE": role, "POLYGEN_VERIFY_PIPE": str(pipe)}),
            "POLYGEN_VERIFY_STATE": str(folder / "state"),
            "POLYGEN_VERIFY_FINDING": str(folder / "finding"),
            "POLYGEN_VERIFY_LAYOUT": str(self._scratch / "layout"),
            "POLYGEN_SIM_STATS": str(folder / "totals"),
        }
        try:
            with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
                process = subprocess.Popen(
                    [self._source.stem, *arguments],
                    executable=self._scratch / f"polygen_{role}",
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=folder / "work",
                    env=environment,
                    pass_fds=() if pipe is None else (pipe,),
                    process_group=0,
                )
        except OSError as error:
            advice = "set TMPDIR to a folder from which programs may run"
            raise PolygenError(f"cannot run the {role}: {error.strerror}", code="io", help=advice) from None
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _wait(process: subprocess.Popen[bytes], deadline: float) -> int | None:
    try:
        return process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        return None
