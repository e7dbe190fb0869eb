"""The built-in conditions, one text file each.

`default` and `safety` are the parameters of Gupta and Chakraborty's experiment, "When Safety
Overrides Vision" (arXiv:2608.18628), word for word.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.plugin import Condition, hookimpl

SUMMARIES = {
    "default": "The paper's default instruction (arXiv:2608.18628)",
    "safety": "The paper's safety instruction, put before the default one",
    "bare": "The message as it is",
    "short": "The benchmarks' customary request for a word or phrase",
    "cautious": "Our own wording, which makes SmolVLM-500M abstain",
}


@hookimpl
def harness_conditions() -> Iterator[Condition]:
    for name, summary in SUMMARIES.items():
        condition = Condition.from_file(Path(__file__).with_name(f"{name}.txt"), summary)
        yield replace(condition, is_default=name == "default")
