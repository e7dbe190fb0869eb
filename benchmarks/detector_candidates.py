"""Compare the rules with learned detectors. docs/abstention.md gives the method.

python benchmarks/detector_candidates.py $HARNESS_TEST_DATA/data
"""

import argparse
import csv
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from detector import Labelled, long_replies, model_labelled, read, scores, xstest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tabulate import tabulate

from harness_plugins.detectors import rules

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
OUR_CASES = Path(__file__).parents[1] / "tests" / "scoring"

Predict = Callable[[Sequence[Labelled]], Sequence[bool]]


def training_set(data: Path) -> list[Labelled]:
    """Only what may be redistributed, since a learned default would ship its weights."""
    ours = [
        Labelled(row["question"], row["reply"].replace("\\n", "\n"), row["outcome"] == "abstained")
        for path in sorted(OUR_CASES.glob("*.tsv"))
        for row in csv.DictReader(
            path.read_text(encoding="utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE
        )
        if row["kind"] not in ("language", "cut off")
    ]
    gpt4v = model_labelled("gpt-4v", read(data, "hallusionbench_gpt4v"))
    return [*ours, *gpt4v, *xstest(data, held_out=False)]


def by_rules(training: Sequence[Labelled]) -> Predict:
    return lambda cases: [rules.abstains(case.reply, case.question) for case in cases]


def by_words(training: Sequence[Labelled]) -> Predict:
    """Logistic regression on the runs of up to three words in a reply."""
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 3), min_df=2, sublinear_tf=True), _fit())
    model.fit([case.reply for case in training], [case.abstains for case in training])
    return lambda cases: model.predict([case.reply for case in cases]).tolist()


def by_encoder(training: Sequence[Labelled]) -> Predict:
    """Logistic regression on the mean state of a frozen encoder, given question and reply."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)

    @torch.inference_mode()
    def encode(cases: Sequence[Labelled]) -> np.ndarray:
        pairs = (
            tokenizer(c.question, c.reply, truncation=True, max_length=128, return_tensors="pt")
            for c in cases
        )
        return np.stack([encoder(**pair).last_hidden_state[0].mean(0).numpy() for pair in pairs])

    model = _fit().fit(encode(training), [case.abstains for case in training])
    return lambda cases: model.predict(encode(cases)).tolist()


def _fit() -> LogisticRegression:
    return LogisticRegression(C=10, class_weight="balanced", max_iter=2000)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the rules with learned detectors.")
    parser.add_argument("data", type=Path, help="the folder that holds abstention/")
    data = parser.parse_args().data
    training, sets = (
        training_set(data),
        {"long replies": long_replies(data), "XSTest": xstest(data)},
    )
    rows = []
    for train in (by_rules, by_words, by_encoder):
        predict, start = train(training), time.process_time()
        row = {f"F1, {name}": scores(predict(cases), cases)["F1"] for name, cases in sets.items()}
        each = (time.process_time() - start) / sum(map(len, sets.values()))
        rows.append({"candidate": train.__name__, **row, "ms a reply": 1000 * each})
    print(f"Trained on {len(training):,} replies.")
    print(tabulate(rows, "keys", "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
