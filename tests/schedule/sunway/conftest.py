import json

import pytest

from tests.support import run


@pytest.fixture
def timeline():
    """The slices of a run that `check` has built."""

    def slices(translated, size):
        path = translated.path.with_name("trace.json")
        run([translated.path.with_name("translated"), *size], POLYGEN_SIM_TRACE=str(path))
        return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]

    return slices


@pytest.fixture
def busy_cores(timeline):
    """How many CPEs put results."""
    return lambda *run: len({event["pid"] for event in timeline(*run) if event["name"] == "DMA put"})
