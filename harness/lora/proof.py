"""Holds what was written against the gate, on held-out questions, and says how to serve it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from harness.data.messages import Conversation
from harness.engine.local import Engine
from harness.requests import Reply, Request
from harness.run.asking import states_of

LEAST_AGREEMENT = 0.97
MOST_DIVERGENCE = 0.05
SHORT_REPLY = 8


class Answers(NamedTuple):
    replies: Sequence[Reply]
    log_probabilities: Tensor
    """Of each reply's first token, `[replies, vocabulary]`."""


def answer(engine: Engine, asked: Sequence[Conversation], limits: Sequence[int]) -> Answers:
    pairs = zip(asked, limits, strict=True)
    replies = engine.answer([Request(*pair, keep_states=True) for pair in pairs])
    return Answers(replies, engine.lens(states_of(replies)[:, -1]).log_softmax(-1).cpu())


@dataclass(frozen=True)
class Export:
    folder: Path
    base: str
    rank: int | None
    """None for a merged checkpoint."""
    decisions: int
    equal_decisions: int
    """A refusal counts only if it came word for word."""
    other_replies: int
    unchanged_replies: int
    kl_divergence: float
    """The mean over the other replies, in nats, of their first token's."""

    def __str__(self) -> str:
        base, folder = shlex.quote(self.base), shlex.quote(str(self.folder))
        lora = f"--enable-lora --lora-modules guarded={folder} --max-lora-rank"
        commands = [
            f"vllm serve {base} {lora} {max(16, 1 << ((self.rank or 1) - 1).bit_length())}",
            f"llama-server -m BASE.gguf --mmproj MMPROJ.gguf --lora {folder}/adapter.gguf",
            f"printf 'FROM BASE\\nADAPTER %s\\n' {folder}/adapter.gguf > Modelfile",
            "ollama create guarded -f Modelfile",
        ]
        if self.rank is None:
            commands = [
                f"vllm serve {folder}",
                f"convert_hf_to_gguf.py {folder} --outfile guarded.gguf",
                "llama-server -m guarded.gguf --mmproj MMPROJ.gguf",
                f"printf 'FROM %s\\n' {folder} > Modelfile && ollama create guarded -f Modelfile",
            ]
        serving = "\n".join(f"    {command}" for command in commands)
        return f"{self.figures}\nTo serve it, with your own files for the capitals:\n{serving}"

    @property
    def figures(self) -> str:
        return (
            f"{self.equal_decisions} of {self.decisions} decisions on held-out questions equal the "
            f"gate's. {self.unchanged_replies} of {self.other_replies} other replies are unchanged "
            f"in their first {SHORT_REPLY} tokens, at a KL divergence of {self.kl_divergence:.1e}."
        )


def compare(
    before: Answers, after: Answers, refuses: Sequence[bool], refusal: Sequence[int]
) -> tuple[int, int, int, int, float]:
    """The last five fields of `Export`. `refuses` is the gate's word."""
    old, new = ([reply.tokens for reply in side.replies] for side in (before, after))
    passed = [at for at, it in enumerate(refuses) if not it and new[at][0] != refusal[0]]
    spoken = sum(it and said == tuple(refusal) for it, said in zip(refuses, new, strict=True))
    unchanged = sum(old[at] == new[at][:SHORT_REPLY] for at in passed)
    p, q = (side.log_probabilities[passed] for side in (before, after))
    divergence = float(torch.sum(p.exp() * (p - q)) / max(len(passed), 1))
    return len(old), spoken + len(passed), len(passed), unchanged, divergence
