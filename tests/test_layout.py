"""The shape of the source that `lint-imports` cannot see."""

import ast
from pathlib import Path

from harness.plugin.analyses import UNSTEERED
from harness.plugin.registry import Registry

ROOT = Path(__file__).parents[1]


def test_the_core_has_few_loose_modules():
    assert len(list(ROOT.glob("harness/*.py"))) <= 10


def test_a_study_arms_name_stands_in_one_source_file():
    # Two are also the name of a corruptor, and one of POPE's categories.
    others = {"blank": ["corruptors.py"], "random": ["pope.py"]}
    # A tuning's rivals have everyday names, such as `gate`, which options and columns share.
    arms = [arm for one in Registry().analyses if one.name != "policies" for arm in one.arms]
    sources = [
        path for top in ("harness", "plugins", "tasks") for path in ROOT.glob(f"{top}/**/*.py")
    ]
    texts = {
        path: {
            n.value for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Constant)
        }
        for path in sources
    }
    for name in [UNSTEERED, *(arm.name for arm in arms)]:
        homes = [path.name for path in sources if name in texts[path]]
        homes = [home for home in homes if home not in others.get(name, ())]
        assert len(homes) == 1, (name, homes)
