"""The built-in abstention detectors. `docs/abstention.md` compares them."""

from collections.abc import Iterator

from harness.plugin import Detector, hookimpl, lazy
from harness_plugins.detectors import paper


@hookimpl
def harness_detectors() -> Iterator[Detector]:
    yield Detector(
        "rules",
        "Reads what a reply finally says, in the light of its question",
        lazy(f"{__name__}.rules:abstains"),
        lazy(f"{__name__}.rules:detect"),
    )
    yield Detector(
        "paper", "The paper's keyword rule (arXiv:2608.18628)", paper.abstains, column="paper_rule"
    )
