"""Conformance tests for adapters, to import into a plugin's own pytest suite.

class TestMyModel(AdapterTests):
    @pytest.fixture(scope="class")
    def adapter(self):
        return MyAdapter.load(ModelOptions({}, dtype="float32"))
"""

import pytest

from harness.engine.adapter import Adapter
from harness.engine.check import Checks


class AdapterTests:
    """Runs each of `harness check`'s checks on the `adapter` fixture."""

    @pytest.mark.parametrize("check", Checks.NAMES)
    def test_conforms(self, adapter: Adapter, check: str) -> None:
        getattr(Checks(adapter), check)()
