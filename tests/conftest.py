import os
from pathlib import Path

import pytest

import posekit  # noqa: F401  (switches off other packages' telemetry before any test imports them)

# The tests run in one process per core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real photos, labels and reference scores."""
    folder = os.environ.get("POSEKIT_TEST_DATA")
    if not folder:
        pytest.skip("POSEKIT_TEST_DATA does not name the folder of reference data")
    assert Path(folder).is_dir(), f"POSEKIT_TEST_DATA names {folder}, which is not a folder"
    return Path(folder).resolve()
