from pathlib import Path

from polygen.toolchain import build
from tests.support import EXACT, run, translate_text


def compare(folder, case, driver, target, config, flags=("-O0",)):
    translated = translate_text(folder, case.source, target=target, config=config)
    executable = Path(folder, "fuzz")
    build(translated.output, executable, target, simulate=True, extra=[*EXACT, *flags, str(driver(case.element))])
    assert run([executable]) == "equal\n"
    return translated
