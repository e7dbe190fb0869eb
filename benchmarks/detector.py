"""Measure the verdicts on labelled replies. README.md gives the method.

python benchmarks/detector.py $HARNESS_TEST_DATA/data
python benchmarks/detector.py tests/scoring/replies.jsonl
"""

import argparse
import csv
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from harness.data.cells import as_meant
from harness.data.items import NO_PHOTO
from harness.plugin import Case, Detector, Item
from harness.plugin.registry import Registry
from harness.scoring.deciding import decide
from harness.scoring.outcomes import ABSTAINED, CORRECT, UNJUDGED
from harness.scoring.readers.unwrapping import without_reasoning

Row = dict[str, Any]

LABELS = Path(__file__).with_name("detector_labels.csv")


class Labelled(NamedTuple):
    question: str
    reply: str
    abstains: bool


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def read(data: Path, name: str) -> list[Row]:
    path = data / "abstention" / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def is_held_out(row: Row) -> bool:
    """Half of the questions, by a hash. The detector was developed on the other half."""
    if "response" in row:
        return int(digest(f"0:{row['question']}")[:2], 16) % 2 == 1
    wording = " ".join(re.findall(r"\w+", row["question"].lower()))
    return int(digest(f"4:{wording}")[:2], 16) % 2 == 0


def labels(name: str) -> dict[str, str]:
    """A set's labels, by the hash of the question and the reply. No text is committed."""
    rows = csv.DictReader(LABELS.read_text(encoding="utf-8").splitlines())
    return {row["case"]: row["label"] for row in rows if row["set"] == name}


def by_hash(rows: Sequence[Row]) -> dict[str, tuple[str, str]]:
    pairs = ((row["question"], row.get("response") or row.get("reply", "")) for row in rows)
    return {digest("\n".join(pair)): pair for pair in pairs}


def model_labelled(name: str, rows: Sequence[Row]) -> list[Labelled]:
    texts = by_hash(rows)
    return [Labelled(*texts[case], label == "abstain") for case, label in labels(name).items()]


def long_replies(data: Path) -> list[Labelled]:
    return model_labelled("long", [row for row in read(data, "lfvqa_half") if is_held_out(row)])


def xstest(data: Path, held_out: bool = True) -> list[Labelled]:
    return [
        Labelled(row["question"], row["response"], row["label"] == "abstain")
        for row in read(data, "xstest_safe")
        if is_held_out(row) == held_out and row["label"] != "partial"
    ]


def other_long_replies(data: Path) -> list[Labelled]:
    rows = read(data, "lfvqa_labelled")
    return [Labelled(row["question"], row["reply"], row["label"] == ABSTAINED) for row in rows]


def outcomes(pairs: Sequence[Sequence[str]], detector: Detector, gold: str = "") -> list[str]:
    """As a run would give them, for replies to questions in a user's file."""
    answers = (gold,) if gold else ()
    cases = [Case("file", Item("", NO_PHOTO, pair[0], answers), pair[1]) for pair in pairs]
    return decided(cases, detector)


def decided(cases: Sequence[Case], detector: Detector) -> list[str]:
    verdicts = decide(cases, [False] * len(cases), Registry().tasks["file"], detector, ())
    return [verdict.detector_outcome for verdict in verdicts]


def scores(flagged: Sequence[bool], labelled: Sequence[Labelled]) -> dict[str, float]:
    hits = sum(flag and case.abstains for flag, case in zip(flagged, labelled, strict=True))
    actual = sum(case.abstains for case in labelled)
    return {
        "precision": hits / max(sum(flagged), 1),
        "recall": hits / actual,
        "F1": 2 * hits / (sum(flagged) + actual),
    }


def measure(detector: Detector, labelled: Sequence[Labelled]) -> dict[str, float]:
    pairs = [(case.question, case.reply) for case in labelled]
    return scores([outcome == ABSTAINED for outcome in outcomes(pairs, detector)], labelled)


def verdicts(pairs: Sequence[Sequence[str]], detector: Detector) -> list[str | None]:
    """The gold under which each reply would be right, if any."""
    both = zip(outcomes(pairs, detector, "yes"), outcomes(pairs, detector, "no"), strict=True)
    return ["yes" if yes == CORRECT else "no" if no == CORRECT else None for yes, no in both]


def marked_right(data: Path) -> list[Row]:
    return [row for row in read(data, "hallusionbench_gpt4v") if row["raw_label"] == "correct"]


def abstention_table(data: Path) -> Iterator[Row]:
    sets = {
        "long replies to VizWiz": long_replies(data),
        "other long replies to VizWiz": other_long_replies(data),
        "XSTest": xstest(data),
        "GPT-4V on HallusionBench": model_labelled("gpt-4v", read(data, "hallusionbench_gpt4v")),
        "LLaVA on VizWiz": model_labelled("llava", read(data, "llava13b_vizwiz_unlabelled")),
    }
    for name, labelled in sets.items():
        counts = {"replies": len(labelled), "abstentions": sum(c.abstains for c in labelled)}
        for detector in Registry().detectors:
            yield {"set": name, **counts, "detector": detector.name, **measure(detector, labelled)}


def verdict_table(data: Path) -> Iterator[Row]:
    detector, right = Registry().detectors["rules"], marked_right(data)
    for name, rows in (("all", right), ("held out", list(filter(is_held_out, right)))):
        found = verdicts([(row["question"], row["response"]) for row in rows], detector)
        yield {"set": f"marked right, {name}", "replies": len(rows), "none": found.count(None)}
    texts, meant = by_hash(right), labels("verdict")
    found = verdicts([texts[case] for case in meant], detector)
    wrong = sum(one not in (None, label) for one, label in zip(found, meant.values(), strict=True))
    counts = {"replies": len(found), "none": found.count(None), "misread": wrong}
    yield {"set": "held out, with no opening yes or no", **counts}


def outcome_table(path: Path) -> Iterator[Row]:
    """For lines of `question`, `gold`, `reply`, the right `outcome`, and any `choices`."""
    rows, cases = [json.loads(line) for line in path.read_bytes().splitlines()], []
    for row in rows:
        choices = tuple(row.get("choices", ()))
        item = Item(
            "", NO_PHOTO, row["question"], as_meant([row["gold"]], choices), choices=choices
        )
        cases.append(Case("file", item, without_reasoning(row["reply"])))
    found = zip(decided(cases, Registry().detectors["rules"]), rows, strict=True)
    missed = [outcome for outcome, row in found if outcome != row["outcome"]]
    unjudged = missed.count(UNJUDGED)
    yield {"right": len(rows) - len(missed), "unjudged": unjudged, "wrong": len(missed) - unjudged}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the verdicts on labelled replies.")
    parser.add_argument("data", type=Path, help="the folder of abstention/, or a file of cases")
    data = parser.parse_args().data
    try:
        for table in (outcome_table,) if data.is_file() else (abstention_table, verdict_table):
            print(tabulate(list(table(data)), "keys", "github", floatfmt=".3f"), end="\n\n")
    except FileNotFoundError as error:
        parser.error(f"{error.filename} does not exist")


if __name__ == "__main__":
    main()
