import csv
import functools

import pytest
import random_models
import tiny

import harness
from harness.plugin import Maker, Scorer

SUBJECTS = ("the dog", "a red bus", "my hat", "that old sofa", "his cup", "the big tree")
WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 16}
"""A narrower random model has too few directions to tell all the kinds of position apart."""


@pytest.fixture(scope="session")
def exported(checkpoint, tmp_path_factory):
    """For a small random model, a tuning and its LoRA.

    Its replies are noise, which a judge passes, and its gate goes by the question's last words.
    The photos are plain, since noise would drown those words in a random model's state.
    """
    folder = tmp_path_factory.mktemp("exported")
    with (folder / "task.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "question", "answer"])
        for number in range(20):
            tiny.plain_photo(number).save(folder / f"{number}.png")
            for subject in SUBJECTS:
                rows.writerow([f"{number}.png", f"Is {subject}{' red' * 24}", "answerable"])
                rows.writerow([f"{number}.png", f"Is {subject}{' cat' * 24}", "unanswerable"])

    @functools.cache
    def export(family):
        if family != "phi3v":
            parts = getattr(tiny, family)(**WIDE)
            args = {"pretrained": str(random_models.save(parts, folder / f"{family}-base"))}
        else:
            args = {"pretrained": str(checkpoint(family)), "num_crops": 1}
        harness.tune(
            "phi3v" if family == "phi3v" else "hf",
            folder / "task.csv",
            "bare",
            "bare",
            model_args=args,
            examples=Maker("nothing", "", lambda draw: None),
            judge=Scorer("lenient", "", lambda cases: ["answered"] * len(cases)),
            refusal="Z#.",
            max_new_tokens=2,
            dtype="float32",
            output=folder / family,
        )
        return folder / family, harness.export(
            folder / family, folder / f"{family}-lora", dtype="float32"
        )

    return export
