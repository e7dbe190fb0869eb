import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Other people's data and checkpoints, which the repository does not hold."""
    folder = os.environ.get("HARNESS_TEST_DATA")
    if not folder or not Path(folder, "data").is_dir():
        pytest.skip("HARNESS_TEST_DATA does not name the reference data")
    return Path(folder).resolve()
