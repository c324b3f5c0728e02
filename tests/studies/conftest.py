import itertools

import pytest

import chordwalk as cw
from chordwalk.pages.sections import Banner, Page
from chordwalk.studies.result import Study


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing the page takes longer than most of these studies."""
    monkeypatch.setattr(Study, "page", lambda study: Page("", Banner(""), []))


@pytest.fixture
def run_study(tmp_path, monkeypatch, no_pictures):
    """Run a study of x and z, uniform on (0, 1), in a new folder unless one is named."""
    monkeypatch.chdir(tmp_path)
    numbers = itertools.count()

    def run(simulator, folder=None, options=None, **keys):
        keys = {"inputs": {"x": (0, 1), "z": (0, 1)}, "seed": 0, "stop": {"runs": 40}} | keys
        keys = {"simulator": simulator, "importance": {"outputs": []}} | keys
        return cw.study(keys, folder or f"results{next(numbers)}", **(options or {}))

    return run
