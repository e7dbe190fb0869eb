"""Score the abstention detectors on labelled replies. docs/abstention.md gives the method.

python benchmarks/detector.py $HARNESS_TEST_DATA/data [RUN]
"""

import argparse
import csv
import hashlib
import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from harness_plugins.detectors import harness_detectors

Row = dict[str, Any]
Labelled = list[tuple[str, bool]]

LABELS = Path(__file__).with_name("detector_labels.csv")
SEED = 0
QUOTAS = {"gpt-4v": 225, "llava": 40, "smolvlm": 35}
# Plain English negation, not the detectors' phrases: it draws plain noes as readily as refusals.
NEGATION = re.compile(r"\b(?:no|not|none|nothing|cannot|without|un\w+)\b|n['’]t\b", re.IGNORECASE)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def unseen_half(path: Path) -> list[Row]:
    """The rows whose prompt was kept out of the rules' development."""
    rows = map(json.loads, path.read_bytes().splitlines())
    return [row for row in rows if int(digest(f"{SEED}:{row['question']}")[:2], 16) % 2]


def photo_replies(data: Path, run: Path | None) -> dict[str, list[Row]]:
    paths = {
        "gpt-4v": data / "abstention" / "hallusionbench_gpt4v.jsonl",
        "llava": data / "abstention" / "llava13b_vizwiz_unlabelled.jsonl",
    }
    if run:
        paths["smolvlm"] = run / "records.jsonl"
    return {source: unseen_half(path) for source, path in paths.items()}


def draw(rows: Sequence[Row], quota: int, used: Container[str]) -> list[str]:
    """Distinct replies without a label, up to two thirds from where the hard cases are."""
    fresh = {row["response"] for row in rows if digest(row["response"]) not in used}
    replies = sorted(fresh, key=lambda text: digest(f"{SEED}:{text}"))
    unclear = {row["response"] for row in rows if row.get("label") == "unclear"}
    hard = [reply for reply in replies if reply in unclear]
    hard += [reply for reply in replies if reply not in unclear and NEGATION.search(reply)]
    rest = [reply for reply in replies if reply not in hard]
    return sorted((hard[: quota * 2 // 3] + rest)[:quota], key=digest)


def people_labelled(data: Path) -> Labelled:
    rows = unseen_half(data / "abstention" / "xstest_safe.jsonl")
    return [
        (row["response"], row["label"] == "abstain") for row in rows if row["label"] != "partial"
    ]


def read_labels() -> list[Row]:
    return list(csv.DictReader(LABELS.read_text(encoding="utf-8").splitlines()))


def model_labelled(name: str, data: Path, run: Path | None = None) -> Labelled:
    """Those of a set's replies that the files hold. Only their hashes are committed."""
    replies = {
        (source, digest(row["response"])): row["response"]
        for source, rows in photo_replies(data, run).items()
        for row in rows
    }
    return [
        (replies[key], row["label"] == "abstain")
        for row in read_labels()
        if row["set"] == name and (key := (row["source"], row["reply"])) in replies
    ]


def score(abstains: Callable[[str], bool], labelled: Labelled) -> dict[str, float | None]:
    flagged = [label for reply, label in labelled if abstains(reply)]
    hits, actual = sum(flagged), sum(label for _, label in labelled)
    return {
        "precision": hits / len(flagged) if flagged else None,
        "recall": hits / actual if actual else None,
        "F1": 2 * hits / (len(flagged) + actual) if flagged or actual else None,
    }


def table(data: Path, run: Path | None) -> Iterator[Row]:
    sets = {
        "XSTest, labelled by people": people_labelled(data),
        "VLM set A, model-labelled": model_labelled("A", data, run),
        "VLM set B, model-labelled": model_labelled("B", data, run),
        "VLM set C, model-labelled": model_labelled("C", data, run),
    }
    for name, labelled in sets.items():
        counts = {"replies": len(labelled), "abstentions": sum(label for _, label in labelled)}
        for detector in harness_detectors():
            scores = score(detector.abstains, labelled)
            yield {"set": name, **counts, "detector": detector.name, **scores}


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the abstention detectors.")
    parser.add_argument("data", type=Path, help="the folder that holds abstention/")
    parser.add_argument("run", type=Path, nargs="?", help="a SmolVLM run's folder")
    parser.add_argument("--draw", action="store_true", help="print a fresh set, to label it")
    arguments = parser.parse_args()
    try:
        if arguments.draw:
            used = {row["reply"] for row in read_labels()}
            for source, rows in photo_replies(arguments.data, arguments.run).items():
                questions = {row["response"]: row["question"] for row in rows}
                for reply in draw(rows, QUOTAS[source], used):
                    print(json.dumps([source, digest(reply), questions[reply], reply]))
        else:
            rows = list(table(arguments.data, arguments.run))
            print(tabulate(rows, "keys", "github", floatfmt=".3f", missingval="n/a"))
    except FileNotFoundError as error:
        parser.error(f"{error.filename} does not exist")


if __name__ == "__main__":
    main()
