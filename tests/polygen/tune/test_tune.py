"""`polygen tune`. Its decisions are tested on a made-up clock, so that no test depends on this machine's speed."""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import optuna
import pytest

from polygen.api.harness import RunFailure
from polygen.cli import main
from polygen.tune.search import wins

KERNEL = """
void flip(int n, double A[n][n], double B[n][n]) {
#pragma scop
  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) A[i][j] += B[j][i];
#pragma endscop
}
"""


@pytest.fixture
def tune(tmp_path, monkeypatch, capsys):
    """`clock` gives a variant's seconds, from its config and from how often it has been built."""
    monkeypatch.chdir(tmp_path)
    Path("in.c").write_text(KERNEL)

    def run(*flags, clock=None, status=0):
        builds = []

        @contextmanager
        def build_timed(variant, setup, timeout):
            builds.append(variant.digest)
            yield lambda: 1.0 if variant.digest == builds[0] else clock(variant.config, builds.count(variant.digest))

        if clock:
            monkeypatch.setattr("polygen.tune.search.build_timed", build_timed)
        assert main(["tune", "in.c", "-o", "out.c", "--seed", "1", "--budget", "3000", *flags]) == status
        return "".join(capsys.readouterr())

    return run


def stored(path="out.db"):
    (name,) = optuna.get_all_study_names(f"sqlite:///{path}")
    return optuna.load_study(study_name=name, storage=f"sqlite:///{path}")


def translated(*flags):
    assert main(["in.c", "-o", "again.c", *flags]) == 0
    return Path("again.c").read_text()


def test_real_trials_give_a_source_a_config_and_a_plot(tune):
    assert "After 3 trials" in tune("--trials", "3", "--sizes", "n=200")
    assert translated("--config", "out.json") == Path("out.c").read_text()
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert [trial.user_attrs["status"] for trial in stored().trials] == ["ok"] * 3
    assert stored().trials[0].value == 1


def test_a_faster_config_is_found_and_replays(tune):
    told = tune("--trials", "12", clock=lambda config, _: 0.5 if config["r0_simdlen"] == 2 else 0.9)
    config = json.loads(Path("out.json").read_text())

    assert f"{2 if config['r0_simdlen'] == 2 else 1.11:.2f} times as fast as the default: " in told
    assert translated("--config", "out.json") == Path("out.c").read_text() != translated()


def test_a_lucky_trial_loses_the_race(tune):
    assert "no config clearly beats the default" in tune(
        "--trials", "4", clock=lambda _, builds: 0.5 if builds == 1 else 1.1
    )
    assert Path("out.c").read_text() == translated()


def test_a_wrong_variant_is_reported_and_never_written(tune):
    def clock(config, builds):
        raise RunFailure("wrong", "A[0][0] differs")

    assert "A[0][0] differs" in tune("--trials", "3", clock=clock)
    assert Path("out.c").read_text() == translated()


@pytest.mark.parametrize(
    ("times", "is_winner"), [([0.9] * 5, True), ([0.99] * 5, False), ([0.5, 0.5, 0.5, 1.1, 1.1], False)]
)
def test_a_winner_is_clearly_and_mostly_faster(times, is_winner):
    assert wins(times, [1] * 5) == is_winner


def test_ctrl_c_keeps_the_trials_and_another_worker_goes_on(tune):
    seen = set()

    def clock(config, builds):
        seen.add(str(config))
        if len(seen) == 3 and builds == 1:
            raise KeyboardInterrupt
        return 0.8

    assert "(interrupted)" in tune(clock=clock, status=130)
    assert Path("out.c").read_text() != translated()
    before = [trial.params for trial in stored().trials]
    told = tune("--trials", "2", "-o", "other.c", "--storage", "sqlite:///out.db", clock=lambda *_: 0.8)
    assert f"After {len(before) + 1} trials" in told
    assert [trial.params for trial in stored().trials][: len(before)] == before


def test_other_flags_make_another_study(tune):
    tune("--trials", "1", "--study", "mine", clock=lambda *_: 1)
    assert "other flags" in tune("--trials", "1", "--study", "mine", "--fast-math", status=1)


def test_another_machine_makes_another_study(tune):
    text = 'version = 1\ntarget = "openmp"\nflags = []\nvector_bits = 256\nvector_registers = 16\n'
    text += "l1_bytes = 32768\nl2_bytes = 524288\nl3_bytes = 8388608\ncores = "
    Path("a.toml").write_text(text + "8")
    Path("b.toml").write_text(text + "8  # the same machine")
    flags = "--trials", "1", "--study", "mine"
    assert "timed on this computer" in tune(*flags, "--machine", "a.toml", clock=lambda *_: 1)
    assert "After 2 trials" in tune(*flags, "--machine", "b.toml", clock=lambda *_: 1)
    Path("a.toml").write_text(text + "9")
    assert "another program or machine" in tune(*flags, "--machine", "a.toml", status=1)
    assert "another program or machine" in tune(*flags, status=1)


def test_a_stored_study_of_version_1_resumes(tune):
    with closing(sqlite3.connect("out.db")) as database:
        database.executescript(Path(__file__).with_name("study_v1.sql").read_text())
    assert "After 4 trials" in tune("--trials", "1", clock=lambda *_: 0.8)


def test_nothing_of_the_users_is_overwritten(tune):
    Path("notes.db").write_text("not a database, and long enough for SQLite to look at its header" * 9)
    shutil.copy("notes.db", "copy")
    assert "cannot open notes.db" in tune("--storage", "notes.db", status=1)
    assert Path("notes.db").read_text() == Path("copy").read_text()
    with pytest.raises(SystemExit, match="2"):
        tune("-o", "in.c")
    assert not Path("out.c").exists()
