"""The shape of the source that `lint-imports` cannot see."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_arm_is_selected_by_a_typed_name():
    """A slip in one would select nothing. Each arm has a constant."""
    calls = (
        node
        for top in ("harness", "plugins")
        for path in ROOT.glob(f"{top}/**/*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    )
    arms = [node.value for node in calls if isinstance(node, ast.keyword) and node.arg == "arm"]
    assert len(arms) > 20
    assert [arm.value for arm in arms if isinstance(arm, ast.Constant) and arm.value] == []
