import pytest
from harness_dots.task import DOTS

from harness.testing import TaskTests


class TestDots(TaskTests):
    @pytest.fixture
    def task(self):
        return DOTS
