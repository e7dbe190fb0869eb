"""Runs the three families at full size on simulated GPUs. None of its figures is a measurement.

python benchmarks/simulate.py [--family NAME]... [--cards 80|24|16|2x16]... [--photos 500]
"""

import argparse
import csv
import gc
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import full_size
import pretend
from simulated import Gpu, Simulated
from tabulate import tabulate

import harness
from harness.engine import local, passed, shared
from harness.errors import HarnessError

H100 = Gpu(78.5, 989e12, 3.35e12)
RTX_4090 = Gpu(23.0, 165e12, 1.01e12)
T4 = Gpu(14.6, 65e12, 0.32e12, has_bf16=False)
CARDS = {"80": (H100, 1), "24": (RTX_4090, 1), "16": (T4, 1), "2x16": (T4, 2)}
# To decode, preprocess and tokenize a photo with its four questions, timed on one Zen 5 core.
SECONDS_A_PHOTO = {"qwen3vl": 0.007, "llava": 0.023, "phi3v": 0.033}
FIRST_WORD = 20_000  # Every reply counts up from this token, which no prompt holds.


@dataclass(frozen=True)
class Figures:
    seconds: float
    idle: float
    """The share of those in which the device had nothing to do."""
    memory: float
    """The peak, as a share of what the weights leave free, on the fullest card."""
    operations: int
    waits: int
    splits: int
    """Replies whose batch ran out of memory."""


def write_task(folder, photos):
    """Like a sample of POPE: four questions a photo."""
    with (folder / "task.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "question", "answer"])
        for number in range(photos):
            full_size.photo(number).save(folder / f"{number}.jpg")
            rows.writerows([f"{number}.jpg", question, "yes"] for question in full_size.QUESTIONS)
    return folder / "task.csv"


def script_replies(machine, adapter, length):
    """Makes every reply `length` tokens long, its stop token included."""

    def choose_next(_, inputs):
        last = int(inputs[0].inner.flatten()[-1])
        said = last - FIRST_WORD + 1 if 0 <= last - FIRST_WORD < length else 0
        machine.next_token = FIRST_WORD + said if said + 1 < length else adapter.stop_tokens[0]

    adapter.decoder.get_input_embeddings().register_forward_pre_hook(choose_next)


def simulate(family, cards, checkpoint, task, reply_tokens=2):
    """The figures of `harness evaluate` after its start-up, and the machine that ran it."""
    gc.collect()
    machine = pretend.install(Simulated(*CARDS[cards]))
    weights, replies, answer = [], [], local.Engine.answer

    def timed(engine, requests):
        if not weights:
            weights.extend(card.used for card in machine.cards)
            script_replies(machine, engine.adapter, reply_tokens)
            machine.start()
        new = answer(engine, requests)
        replies.extend(new)
        return new

    with (
        tempfile.TemporaryDirectory() as output,
        patch.object(local.Engine, "answer", timed),
        patch.object(shared, "ThreadPoolExecutor", machine.readers(SECONDS_A_PHOTO[family])),
        patch.object(passed, "disagreement_unless_passed", return_value=None),  # It needs values.
    ):
        harness.evaluate(
            model=family,
            model_args={"pretrained": str(checkpoint)},
            task=task,
            condition=full_size.CONDITION,
            output=output,
        )
    seconds = max(machine.host, machine.device)
    shares = [(c.peak - w) / (c.capacity - w) for c, w in zip(machine.cards, weights, strict=True)]
    figures = Figures(
        seconds,
        1 - machine.busy.total() / seconds,
        max(shares),
        machine.operations,
        machine.waits.total(),
        sum(reply.was_split for reply in replies),
    )
    return figures, machine


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--family", action="append", choices=full_size.FAMILIES)
    parser.add_argument("--cards", action="append", choices=CARDS, help="their memory in GB")
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--reply-tokens", type=int, default=2)
    parser.add_argument("--profile", action="store_true", help="what took the time, and who waited")
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        task = write_task(Path(folder), args.photos)
        for family in args.family or full_size.FAMILIES:
            checkpoint = full_size.save(family, Path(folder, family))
            for cards in args.cards or CARDS:
                try:
                    figures, machine = simulate(family, cards, checkpoint, task, args.reply_tokens)
                except HarnessError as error:
                    print(f"{family} on {cards} GB: {error}")
                    continue
                rows.append({"family": family, "GB": cards, **vars(figures)})
                if args.profile:
                    print(tabulate(machine.busy.most_common(14), ["operation", "seconds"]))
                    print(tabulate(machine.waits.most_common(14), ["line", "waits"]))
    print(f"Simulated, for {args.photos * len(full_size.QUESTIONS):,} questions:")
    print(tabulate(rows, "keys", floatfmt=("", "", ".1f", ".0%", ".0%"), intfmt=","))


if __name__ == "__main__":
    main()
