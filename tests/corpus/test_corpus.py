"""Whole programs written after complaints about polyhedral tools. The second line of each says what it exercises."""

from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.c"))


@pytest.mark.parametrize("target", ["openmp", "sw26010pro"])
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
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
    translated.check([()])
