"""The digest of a plugin's code follows what it does, and nothing else."""

from functools import partial

import pytest

from harness.code_digest import code_digest
from harness.plugin import Corruptor

SCRIPT = """
RADIUS, calls = 3, []
def helper(x): return x + 1
def corrupt(image, strength=2):
    calls.append(image)
    return helper(image) * RADIUS * strength
"""


def in_a_script(source, summary="", **arguments):
    exec(source, names := {"__name__": "__main__"})
    return code_digest(Corruptor("mine", summary, partial(names["corrupt"], **arguments)))


@pytest.mark.parametrize("edit", [("= 3", "= 4"), ("+ 1", "- 1"), ("=2", "=5"), ("* R", "/ R")])
def test_an_edit_in_a_script_changes_it(edit):
    assert in_a_script(SCRIPT.replace(*edit)) != in_a_script(SCRIPT)


def test_bound_arguments_change_it():
    assert in_a_script(SCRIPT, strength=1) != in_a_script(SCRIPT, strength=3)


def test_the_rest_of_a_script_and_its_state_do_not():
    other = f"# A comment.\nunrelated = 1\n{SCRIPT}\ncorrupt(1)"
    assert in_a_script(other, "Other words") == in_a_script(SCRIPT)
