"""Reads each layer's logits, to tell whether the model still sees the answer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import torch
from safetensors.torch import save
from torch import Tensor

from harness.analysis.arms import ConditionAxis, ImageAxis, Vectors
from harness.data.sample import Entry
from harness.engine.local import Engine
from harness.requests import Reply
from harness.run.asking import states_of
from harness.scoring.deciding import yes_or_no
from harness.store.work import Readings

GOLD_MEASURES = ("yes_margin", "gold_rank")


class Lens:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.first_tokens = cache(self._first_tokens)

    def promoted(self, direction: Vectors) -> list[list[int]]:
        """By layer, the ten tokens whose logits the direction raises most."""
        return self.engine.lens(torch.tensor(direction)).topk(10).indices.tolist()

    def spell(self, tokens: Sequence[int]) -> list[str]:
        return [self.engine.adapter.tokenizer.decode([token]) for token in tokens]

    def read_gold(self, entry: Entry, replies: Sequence[Reply]) -> dict[str, Tensor]:
        return self._gold(entry, self.engine.lens(states_of(replies)))

    def compare_views(self, entry: Entry, replies: Sequence[Reply]) -> dict[str, Tensor]:
        """For replies in the order (baseline, condition) × (clean, corrupted)."""
        states = states_of(replies).unflatten(0, (2, 2))
        logits = self.engine.lens(states)  # [condition, view, layer, vocabulary]
        targets = [reply.tokens[0] for reply in replies[::2]]
        drops = logits[:, ImageAxis.CLEAN, :, targets] - logits[:, ImageAxis.CORRUPTED, :, targets]

        best, at = logits.max(-1, keepdim=True)
        second = logits.scatter(-1, at, -torch.inf).amax(-1, keepdim=True)
        shifted = logits - best
        weights = shifted.exp()
        total = weights.sum(-1)
        logit_gap = (best - second)[..., 0]
        readings = {
            "states": states[:, ImageAxis.CLEAN],
            "influence": torch.stack([drops[c, :, c] for c in ConditionAxis]),
            "answer_influence": drops[ConditionAxis.CONDITION, :, ConditionAxis.BASELINE],
            "entropy": total.log() - weights.mul_(shifted).sum(-1) / total,
            "logit_gap": logit_gap,
            "probability_gap": (1 - (-logit_gap).exp()) / total,
            **self._gold(entry, logits[ConditionAxis.CONDITION]),
        }
        if not entry.contents:  # With no photo to corrupt, both views were one request.
            for name in ("influence", "answer_influence"):
                readings[name] = readings[name] * torch.nan
            for name in ("entropy", "logit_gap", "probability_gap", *GOLD_MEASURES):
                corrupted = torch.tensor([ImageAxis.CORRUPTED], device=logits.device)
                readings[name] = readings[name].index_fill(-2, corrupted, torch.nan)
        return readings

    def _gold(self, entry: Entry, logits: Tensor) -> dict[str, Tensor]:
        """For logits `[view, layer, vocabulary]`."""
        item = entry.item
        typed = [] if item.takes_any_answer else Counter(item.answers).most_common(1)
        answer = yes_or_no(item.answers, item.question) or (typed[0][0] if typed else "")
        gold = self._best(logits, answer)
        rank = (logits > gold[..., None]).count_nonzero(-1) + 1
        return {
            "yes_margin": self._best(logits, "yes") - self._best(logits, "no"),
            "gold_rank": torch.where(gold.isnan(), torch.nan, rank),
        }

    def _best(self, logits: Tensor, answer: str) -> Tensor:
        tokens = self.first_tokens(answer)
        return logits[..., tokens].amax(-1) if tokens else logits[..., 0] * torch.nan

    def _first_tokens(self, answer: str) -> list[int]:
        """The tokens that the answer may start with, in either case and after a space or not."""
        tokenizer = self.engine.adapter.tokenizer
        forms = {answer.lower(), answer.capitalize(), answer} if answer else set()
        texts = [space + form for form in forms for space in ("", " ")]
        starts = {
            ids[0] for text in texts if (ids := tokenizer.encode(text, add_special_tokens=False))
        }
        return sorted(token for token in starts if tokenizer.decode([token]).strip())


def gather_measures(
    items: Sequence[str],
    on_photo: Readings,
    abstainers: Sequence[str],
    on_blank: Readings,
    direction: Vectors,
) -> bytes:
    """The content of `measures.safetensors`, for items given by their keys."""
    parts: dict[str, list[Tensor]] = defaultdict(list)
    order: list[int] = []
    unit = torch.nn.functional.normalize(torch.tensor(direction), dim=-1)
    for file, rows, positions in on_photo.by_file(items):
        order += positions
        for name in file.keys():  # noqa: SIM118
            tensor = file.get_tensor(name)[rows].float()
            if name != "states":
                parts[name].append(tensor)
            elif direction.size:  # The states themselves are too large to hold all at once.
                parts["projection"].append((tensor * unit).sum(-1))
    measures = {
        name: torch.cat(part)[torch.tensor(order).argsort()] for name, part in parts.items()
    }

    refused = set(abstainers)
    at = [position for position, item in enumerate(items) if item in refused]
    for name in GOLD_MEASURES:
        blank = torch.full_like(measures[name][:, :1], torch.nan)
        if abstainers:
            blank[at] = on_blank.tensor(name, [items[position] for position in at])
        measures[name] = torch.cat([measures[name], blank], dim=1)
    return save(measures)
