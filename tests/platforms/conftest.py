"""These tests use only what every platform has. everywhere.py runs them on each."""

import os
import sys

import pytest
from stage import Stage

OLDEST = "IMPORTDIAG_TEST_OLDEST"


@pytest.fixture
def base_stage(tmp_path):
    """A stage with no virtual environment."""
    return Stage(tmp_path, getattr(sys, "_base_executable", sys.executable))


@pytest.fixture
def oldest_stage(tmp_path):
    if OLDEST not in os.environ:
        pytest.skip("no other interpreter was given")
    return Stage(tmp_path, os.environ[OLDEST])
