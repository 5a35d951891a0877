import math
from collections import defaultdict
from functools import partial
from zlib import crc32

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import translate_text  # noqa: E402

# Their tables build and run a program for every row, which takes longer than CI has.
SAMPLED = (
    "tests/bench/", "tests/corpus/", "tests/schedule/", "tests/scop/analysis/", "tests/polygen/library/",
    "tests/polygen/test_limits.py",
)  # fmt: skip


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="run every row of the slow tables, not a third")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """A fixed third of each slow table. Tests that are asked for by path or by -k run whole."""
    if config.option.all_cases or config.option.keyword or config.option.file_or_dir:
        return
    tables = defaultdict(list)
    for item in items:
        if item.nodeid.startswith(SAMPLED) and {"tmp_path", "tmp_path_factory"} & set(item.fixturenames):
            tables[item.path, item.originalname].append(item)
    shuffled = (sorted(rows, key=lambda item: crc32(item.name.encode())) for rows in tables.values())
    left_out = {item for rows in shuffled for item in rows[math.ceil(len(rows) / 3) :]}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def translate(tmp_path):
    """Translate C text with --always-transform, unless an option says otherwise."""
    return partial(translate_text, tmp_path)
