"""What the tests of all devices share."""

import json

import pytest

from tests.support import run

DEVICES = ["cuda", "sw26010pro", "sw26010"]
on_each_device = pytest.mark.parametrize("target", DEVICES)


def launches_of_equal_run(translated, flags=()):
    """Assert that the translation prints what the original does, and return how often it launched a kernel."""
    flags, totals = ["-pthread", *flags], translated.path.with_name("totals.json")
    expected = run([translated.reference(flags)])

    assert expected.strip()
    assert not translated.warnings
    assert run([translated.build(flags)], POLYGEN_SIM_STATS=str(totals)) == expected
    return json.loads(totals.read_text())["launches"]
