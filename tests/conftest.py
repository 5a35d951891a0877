import math
import shlex
import subprocess
import sys
from collections import defaultdict
from functools import partial
from hashlib import sha1

import pytest

from polygen.schedule.planning.machine import Cpu
from polygen.targets.host import probe_cpu

pytest.register_assert_rewrite("tests.support")

# isort: off
from tests.tools import skip_commands_without_their_tools  # noqa: E402  (first, since it extends the PATH)
from tests.support import ROOT, translate_text  # noqa: E402
# isort: on

sys.addaudithook(skip_commands_without_their_tools)

# Most tests build and run a program, and all of them together take longer than CI has.
ONE_ROW_IN, MOST_ROWS = 8, 3
SAMPLED_BY_FILE = ("tests/bench/", "tests/schedule/sunway/", "tests/polygen/api/")  # slow and alike, so one table
NEVER_SAMPLED = "tests/fuzz/test_fuzz.py"  # whose rows are the targets
CPU = Cpu(256, 16, 2, 32 << 10, 512 << 10, 32 << 20)


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="run every row of the tables, and every slow test")
    parser.addoption("--sample", default=commit(), metavar="SEED", help="picks the rows to run; default: the commit")


def commit():
    """Empty outside a clone."""
    return subprocess.getoutput(f"git -C {shlex.quote(str(ROOT))} rev-parse --short=12 HEAD 2>/dev/null")


def is_sampled(config):
    """Tests that are asked for by path or by -k run whole."""
    return not (config.option.all_cases or config.option.keyword or config.option.file_or_dir)


def pytest_report_header(config):
    return f"a sample of the cases; repeat it with --sample={config.option.sample}" if is_sampled(config) else None


def table_of(item):
    """The group of tests from which this one may be drawn, or None if it always runs."""
    if item.get_closest_marker("slow"):
        return "slow"
    if {"tmp_path", "tmp_path_factory"}.isdisjoint(item.fixturenames) or item.nodeid.startswith(NEVER_SAMPLED):
        return None
    return item.path if item.nodeid.startswith(SAMPLED_BY_FILE) else (item.path, item.originalname)


def left_out(tables, seed):
    for rows in tables:
        shuffled = sorted(rows, key=lambda item: sha1(f"{seed} {item.nodeid}".encode()).digest())
        yield from shuffled[min(math.ceil(len(rows) / ONE_ROW_IN), MOST_ROWS) :]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Keep a part of each table of tests that work on files. It changes with the commit, so CI gets to every row."""
    if not is_sampled(config):
        return
    tables = defaultdict(list)
    for item in items:
        tables[table_of(item)].append(item)
    tables.pop(None, None)
    dropped = set(left_out(tables.values(), config.option.sample))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(scope="session", autouse=True)
def same_cpu_everywhere():
    """Translations in this process are for one processor, so that the cost model decides alike on any computer."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("polygen.targets.openmp.probe_cpu", lambda: CPU)
        yield


@pytest.fixture
def real_cpu(monkeypatch):
    """Translate for this computer, as another process does."""
    monkeypatch.setattr("polygen.targets.openmp.probe_cpu", probe_cpu)


@pytest.fixture
def translate(tmp_path):
    """Translate C text with --always-transform, unless an option says otherwise."""
    return partial(translate_text, tmp_path)
