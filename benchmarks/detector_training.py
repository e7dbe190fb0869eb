"""Fit the network of the `rules` detector, and write its weights. README.md gives the method.

python benchmarks/detector_training.py
"""

import gzip
import json
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import torch
from safetensors.numpy import save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, pad, softplus
from torch.nn.utils.rnn import pad_sequence

from harness.scoring.readers.unwrapping import final
from harness.scoring.readers.words import COLOURS, sentences
from harness_plugins.detectors import network
from harness_plugins.detectors.cues import KINDS, cues, spaced

Row = dict[str, Any]
Batch = list[Tensor]

DATA = Path(__file__).with_name("detector_training.jsonl.gz")
NETWORKS, EPOCHS, VARIANTS, BATCH = 4, 5, 3, 64
WIDTH, MARKS = 40, len(KINDS) + 5
RARE = 15
"""A word of fewer texts is unknown. Those a little commoner are often hidden in training."""


def words_of(text: str) -> set[str]:
    return set(" ".join(spaced(text)).split())


def varied(rows: Sequence[Row], draw: random.Random) -> Iterator[Row]:
    """The labelled rows, many with additions that leave the label true."""
    places = ("question", "before", "after")
    asides = {place: [row["reply"] for row in rows if row.get("goes") == place] for place in places}
    labelled = [row | {"reply": final(row["reply"])} for row in rows if "abstains" in row]
    declines = [row["reply"] for row in labelled if row["abstains"]]
    remarks = sorted({sentence for reply in declines for sentence in sentences(reply)[1:]})
    # Anything may follow an answer, but a name, a number or a colour might answer for a decline.
    bland = [
        s for s in remarks if not re.search(r'[\d"“]|. [A-Z]', s) and not COLOURS & words_of(s)
    ]
    anything = remarks + sorted({row["reply"] for row in labelled if not row["abstains"]})[::3]
    for row in labelled:
        more = draw.choices(
            bland if row["abstains"] else anything, k=draw.choice((0, 0, 0, 0, 1, 2, 3))
        )
        added = {place: draw.choice(asides[place]) * (draw.random() < 0.08) for place in places}
        reply = "\n".join([added["before"], row["reply"], *more, added["after"]])
        yield row | {"question": f"{row['question']} {added['question']}", "reply": reply}


def batches(rows: Iterator[Row], numbers: dict[str, int]) -> list[Batch]:
    """Of the rows that the network would be asked about. Padding is -1."""
    examples = []
    for row in rows:
        if any(map(any, cues(spaced(row["reply"])))):
            words, marks, places, asked = network.encode(row["reply"], row["question"])
            said, asked = ([numbers.get(word, 0) for word in text] for text in (words, asked))
            target = [float(row["abstains"]), float(row["weight"])]
            examples.append([torch.tensor(part) for part in (said, marks, places, asked, target)])
    examples.sort(key=lambda example: (len(example[0]) // 4, crc32(example[0].numpy())))
    groups = (examples[start : start + BATCH] for start in range(0, len(examples), BATCH))
    return [[pad_sequence(part, True, -1) for part in zip(*group, strict=True)] for group in groups]


class Network(nn.ModuleDict):
    """One member of `network.chance`, for padded batches."""

    def __init__(self, counts: Tensor) -> None:
        sizes = {"marks": MARKS, "clause": 4 * WIDTH} | {
            f"near{n}": 3 * WIDTH for n in network.REACHES
        }
        layers = {name: nn.Linear(size, WIDTH) for name, size in sizes.items()}
        for name in ("word", "asked"):
            layers[name] = nn.Embedding.from_pretrained(
                0.1 * torch.randn(len(counts), WIDTH), freeze=False
            )
        super().__init__(layers | {"out": nn.Linear(WIDTH, 2)})
        self.kept = 0.97 * counts / (counts + RARE)

    def vectors(self, name: str, words: Tensor) -> Tensor:
        return self[name](words.clamp(0) * (torch.rand(words.shape) < self.kept[words]))

    def forward(self, words: Tensor, marks: Tensor, places: Tensor, asked: Tensor) -> Tensor:
        is_word = words[..., None] >= 0
        states = (self.vectors("word", words) + self["marks"](marks)) * is_word
        for reach in network.REACHES:
            padded = pad(states, (0, 0, reach, reach))
            near = torch.cat([padded[:, : -2 * reach], states, padded[:, 2 * reach :]], dim=-1)
            states = (states + self[f"near{reach}"](near)).relu() * is_word
        clauses, kinds = by_clause(states, places), by_clause(marks[..., : len(KINDS)], places)
        earlier = pad(clauses.cummax(dim=1).values, (0, 0, 1, 0))[:, :-1]
        wanted = self.vectors("asked", asked).masked_fill(asked[..., None] < 0, -9).amax(1, True)
        joined = torch.cat([clauses, earlier, wanted.expand_as(clauses), clauses * wanted], dim=-1)
        firmness = self["out"](dropout(self["clause"](dropout(joined, 0.15)).relu(), 0.1))
        is_padding = torch.arange(clauses.shape[1]) > places.amax(dim=1, keepdim=True)
        declined = firmness[..., 0].masked_fill(kinds.amax(dim=-1) == 0, -20).amax(dim=1)
        return declined - softplus(firmness[..., 1].masked_fill(is_padding, -20).amax(dim=1))


def by_clause(values: Tensor, places: Tensor) -> Tensor:
    """The greatest of each clause's words, or 0."""
    found = torch.zeros(len(values), int(places.max()) + 1, values.shape[-1])
    return found.scatter_reduce(1, places.clamp(0)[..., None].expand_as(values), values, "amax")


def fit(variants: Sequence[list[Batch]], counts: Tensor, seed: int) -> dict[str, Tensor]:
    torch.manual_seed(seed)
    model, draw = Network(counts), random.Random(seed)
    epochs = [variants[(seed + epoch) % len(variants)] for epoch in range(EPOCHS)]
    steps = [batch for epoch in epochs for batch in draw.sample(epoch, len(epoch))]
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, len(steps), pct_start=0.15)
    for *inputs, targets in steps:
        binary_cross_entropy_with_logits(model(*inputs), *targets.unbind(dim=1)).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return model.state_dict()


def main() -> None:
    torch.set_num_threads(1)
    rows = [json.loads(line) for line in gzip.decompress(DATA.read_bytes()).splitlines()]
    texts = {row.get(part, "") for row in rows for part in ("question", "reply")}
    counts = Counter(word for text in texts for word in words_of(text))
    vocabulary = ["", *sorted(word for word, count in counts.items() if count >= RARE)]
    numbers = {word: number for number, word in enumerate(vocabulary)}
    variants = [batches(varied(rows, random.Random(seed)), numbers) for seed in range(VARIANTS)]
    seen = torch.tensor([counts[word] for word in vocabulary])
    fitted = [fit(variants, seen, seed) for seed in range(NETWORKS)]
    stored = {"vocabulary": np.frombuffer(" ".join(vocabulary).encode(), np.uint8)}
    for name in fitted[0]:
        stacked = torch.stack([torch.atleast_2d(one[name]) for one in fitted]).half()
        is_matrix = name.endswith(".weight") and not name.startswith(("word", "asked"))
        stored[name] = (stacked.mT if is_matrix else stacked).contiguous().numpy()
    save_file(stored, network.WEIGHTS)
    print(f'Set CHECKSUM = "{crc32(network.WEIGHTS.read_bytes()):08x}" in {network.__file__}')


if __name__ == "__main__":
    main()
