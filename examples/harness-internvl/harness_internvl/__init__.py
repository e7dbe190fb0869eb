"""Offers `--model internvl`. Every command imports this file, so it imports nothing heavy."""

from harness.plugin import Model, hookimpl, lazy


@hookimpl
def harness_models() -> list[Model]:
    return [Model("internvl", "InternVL3-1B", lazy("harness_internvl.adapter:InternVL.load"))]
