import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("FASTFEAT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data sets are absent; point FASTFEAT_TEST_DATA at them")
    return SHARED


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
