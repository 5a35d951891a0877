from functools import partial

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import translate_text  # noqa: E402


@pytest.fixture
def translate(tmp_path):
    """Translate C text with --always-transform, unless an option says otherwise."""
    return partial(translate_text, tmp_path)
