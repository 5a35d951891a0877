"""Fixtures that run `polygen verify` on C text, with a translation that may be sabotaged."""

import re
from dataclasses import dataclass, replace

import pytest

from polygen import translate
from polygen.cli import main


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def verify(tmp_path, capfd, monkeypatch):
    """`bug` is a pattern and what replaces it in the generated files. `then` is C to run after the new loops."""

    def run(text, *flags, name="input.c", bug=None, then=None):
        if then:
            bug = (r"\}\n#pragma endscop", f"{then}\n}}\n#pragma endscop")

        def miscompile(path, options):
            good = translate(path, options)
            files = {"": good.source, **good.companions}
            bad = {key: re.sub(bug[0], bug[1], data.decode()).encode() for key, data in files.items()}
            assert bad != files
            return replace(good, source=bad.pop(""), companions=bad)

        monkeypatch.setattr("polygen.verify.check.translate", miscompile if bug else translate)
        monkeypatch.chdir(tmp_path)
        (tmp_path / name).write_text(text)
        before = set(tmp_path.rglob("*"))
        status = main(["verify", str(tmp_path / name), *flags])
        assert set(tmp_path.rglob("*")) == before
        return Result(status, *capfd.readouterr())

    return run
