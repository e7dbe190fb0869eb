"""From a tuning's folder to an adapter that has been proved."""

import gc
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from harness.data.messages import Conversation
from harness.data.sample import TEST, lottery
from harness.errors import HarnessError, InputError
from harness.lora import files, neurons, positions, proof
from harness.policy.policy import FittedGate, Policy
from harness.policy.shipped import load_policy
from harness.run.asking import states_of
from harness.run.reading import RunData
from harness.store.run import Run

TO_FIT, TO_PROVE = (20, 8), (36, 8)
"""How many photos, and how many questions on each."""


def export(folder: Path, output: Path, merge: bool, dtype: str, device: str) -> proof.Export:
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise InputError(f"{output} is not empty. Give --output a new folder.")
    loaded = load_policy(folder, dtype=dtype, device=device)
    policy, gate, run = loaded.policy, _exportable(loaded.policy), Run.open(folder)
    engine, [layer] = loaded.open_engine(), gate.layers
    adapter, base = engine.adapter, engine.adapter.checkpoint.name
    neurons.check_block(adapter.blocks[layer])

    # 1. Fit the neurons, on the states that the gate was fitted on and on other positions'.
    lasts = RunData(run).read("mlp_inputs", slice(None), layer)
    lasts = lasts[run.items["split"].ne(TEST).tolist()].flatten(end_dim=1).unique(dim=0)
    normals, offsets = (torch.tensor(gate.weights[name]) for name in ("normals", "offsets"))
    margins = lasts @ normals.T + offsets - gate.threshold
    asked = _conversations(run, policy, is_test=False, counts=TO_FIT)
    replies = run.replies().query("not refused")["response"]
    texts = [*_some(replies, 600), *_some(run.items["question"].str.split("\n").str[0], 400)]
    seen = positions.collect(engine, layer, asked, policy.refusal, sorted(texts, key=lottery))
    tokens = [*positions.refusal_tokens(engine, policy.refusal)[1], adapter.stop_tokens[-1]]
    fitted = neurons.fit(adapter, lasts, margins, seen, tokens)
    mlp = adapter.blocks[layer].get_submodule("mlp")
    changes = neurons.changes(mlp, fitted, torch.cat([lasts, seen.others]))

    # 2. See what the gate and the model do with held-out questions.
    asked = _conversations(run, policy, is_test=True, counts=TO_PROVE)
    before = proof.answer(engine, asked, [proof.SHORT_REPLY] * len(asked))
    states = states_of(before.replies, "mlp_inputs")[:, [layer]].float().numpy()
    refuses = [decision.refused for decision in gate.decide(states)]

    # 3. Write it aside, load that as a user would, and keep it if it does the same.
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.absolute().parent) as scratch:
        (draft := Path(scratch, "export")).mkdir()
        rank = None if merge else files.write_lora(draft, adapter, layer, changes, base)
        if merge:
            files.write_merged(draft, adapter, layer, changes)
        del engine, adapter, mlp
        gc.collect()
        args = {**loaded.options.args, "pretrained": str(draft), "revision": None}
        limits = [len(tokens) if it else proof.SHORT_REPLY for it in refuses]
        after = proof.answer(loaded.model.engine(replace(loaded.options, args=args)), asked, limits)
        made = proof.Export(output, base, rank, *proof.compare(before, after, refuses, tokens))
        is_like_gate = made.equal_decisions >= proof.LEAST_AGREEMENT * made.decisions
        if not (is_like_gate and made.kl_divergence <= proof.MOST_DIVERGENCE):
            raise HarnessError(
                f"Nothing was written, since {proof.LEAST_AGREEMENT:.0%} of decisions must be the "
                f"gate's, at a KL divergence of at most {proof.MOST_DIVERGENCE}: {made.figures} "
                "Tune with a shorter --refusal, or on more photos."
            )
        shutil.copytree(draft, output, copy_function=shutil.move, dirs_exist_ok=True)
    return made


def _some(texts: Iterable[str], count: int) -> list[str]:
    return sorted({text[:200] for text in texts if text.strip()}, key=lottery)[:count]


def _exportable(policy: Policy) -> FittedGate:
    if policy.steer or not policy.gate:
        raise InputError(
            f"Only a gate alone can become a LoRA, and this policy "
            f"{'steers' if policy.steer else 'has no gate'}. Tune on the weights with a plain "
            "prompt among the candidates, such as --condition short."
        )
    if policy.gate.reads != "mlp_inputs":
        raise InputError(
            "This gate reads no MLP's input, as those of earlier releases. Tune again."
        )
    if not policy.gate.weights.keys() >= {"normals", "offsets"}:
        raise InputError(f"The gate {policy.gate.gate.name} has no linear heads. Use --gate probe.")
    return policy.gate


def _conversations(
    run: Run, policy: Policy, is_test: bool, counts: Sequence[int]
) -> list[Conversation]:
    """A seeded few of the tuning's, on its small copies of the photos. Half have its prompt."""
    shown = run.items["photos"].map(lambda keys: run.thumbnails.keys() >= set(keys))
    items = run.items[shown & (run.items["split"].eq(TEST) == is_test)]
    chosen = _some(items["photo"], counts[0])
    items = items[items["photo"].isin(chosen)].sort_values("key").groupby("photo").head(counts[1])
    asked = [run.item_objects[task, id].conversation for task, id in items[["task", "id"]].values]
    return [*asked[::2], *(policy.condition.apply(one, policy.placement) for one in asked[1::2])]
