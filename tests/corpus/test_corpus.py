"""Whole programs written after complaints about polyhedral tools. The second line of each says what it exercises."""

from pathlib import Path

import pytest

from tests.support import run

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.c"))
# The simulators are slow, and what the programs mostly exercise is the same for every target.
CASES = [(path, "openmp") for path in PROGRAMS] + [(path, "sw26010pro") for path in PROGRAMS[::4]]
CASES += [(path, "cuda") for path in PROGRAMS if path in PROGRAMS[1::6] or path.stem.startswith("names")]


@pytest.mark.parametrize(("path", "target"), CASES, ids=lambda value: getattr(value, "stem", value))
def test_prints_what_the_original_prints(translate, path, target):
    text = path.read_bytes()
    translated = translate(text, target=target)

    if text.startswith(b"/* expect: optimized */"):
        assert translated.regions
        assert [(region["status"], region["reason"]) for region in translated.regions] == [("optimized", "")] * len(
            translated.regions
        )
    else:
        assert all(region["status"] == "optimized" or region["reason"] for region in translated.regions)
    if b"reduction(" in text:  # the program's own clause lets its sum round otherwise
        expected, printed = (
            list(map(float, run([built]).split())) for built in (translated.reference(), translated.build())
        )
        assert printed == pytest.approx(expected, rel=1e-13)
    else:
        translated.check([()])
