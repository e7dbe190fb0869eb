from types import SimpleNamespace

import pytest

from harness.engine import check
from harness.requests import Reply


def test_it_counts_the_replies_that_depend_on_their_batch():
    def answer(requests):
        """One question of the sixteen is answered with its batch's size."""
        return [Reply(str(len(requests) * ("a cat" in r.messages[-1].text))) for r in requests]

    seen = check.measure_noise(SimpleNamespace(answer=answer))
    assert (seen.changed, seen.asked, seen.rate) == (16, 256, 1 / 16)


def test_no_change_seen_still_has_an_upper_bound():
    assert check.Noise(0, 256).upper_bound == pytest.approx(1 - 0.025 ** (1 / 256))
