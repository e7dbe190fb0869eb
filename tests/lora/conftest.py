import csv
import functools

import pytest
import tiny

import harness
from harness.plugin import Scorer

SUBJECTS = ("the dog", "a red bus", "my hat", "that old sofa", "his cup", "the big tree")


@pytest.fixture(scope="session")
def exported(checkpoint, tmp_path_factory):
    """For a small random model, a tuning and its LoRA.

    Its replies are noise, which a judge passes, and its gate goes by the question's last words.
    """
    folder = tmp_path_factory.mktemp("exported")
    with (folder / "task.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "question", "answer"])
        for number in range(20):
            tiny.photo(number).save(folder / f"{number}.png")
            for subject in SUBJECTS:
                rows.writerow([f"{number}.png", f"Is {subject} red red red red", "answerable"])
                rows.writerow([f"{number}.png", f"Is {subject} cat cat cat cat", "unanswerable"])

    @functools.cache
    def export(family):
        args = {"pretrained": str(checkpoint(family))}
        args |= {"num_crops": 1} if family == "phi3v" else {}
        harness.tune(
            "phi3v" if family == "phi3v" else "hf",
            folder / "task.csv",
            "bare",
            "bare",
            model_args=args,
            examples="swapped",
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
