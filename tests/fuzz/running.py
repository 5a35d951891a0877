from pathlib import Path

from polygen.targets.toolchain import build
from tests.schedule.mpi.support import run_on_ranks
from tests.support import EXACT, run, translate_text


def compare(folder, case, driver, target, config, flags=("-O0",), **options):
    translated = translate_text(folder, case.source, target=target, config=config, **options)
    assert "internal error" not in str(translated.translation.report)
    executable = Path(folder, "fuzz")
    build(translated.output, executable, target, simulate=True, extra=[*EXACT, *flags, str(driver(case.element))])
    assert run([executable]) == "equal\n"
    return translated


def compare_on_ranks(folder, case, driver, config, grids):
    """`grids` gives the number of ranks for each."""
    translated = translate_text(folder, case.source, mpi=True, config=config)
    executable = Path(folder, "fuzz")
    build(translated.output, executable, "openmp", mpi=True, extra=[*EXACT, "-O0", str(driver(case.element))])
    for grid, ranks in grids.items():
        assert run_on_ranks(executable, ranks, POLYGEN_GRID=grid).outputs == ["equal\n"] * ranks
    return translated
