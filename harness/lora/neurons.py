"""Fits the neurons that decide as the gate does, and then dictate the refusal token by token.

A gated MLP's neuron adds `act(g·x) (u·x) v` to the state. Where `g·x` is negative it is silent.
Elsewhere `u·x` is about 1, and `v` is so long that the model's head reads nothing else.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, silu

from harness.engine.adapter import Adapter
from harness.errors import InputError
from harness.lora.positions import Positions

SPOKEN, SILENT, TYPICAL = 8, -6, -20
"""What `g·x` should be within the refusal; and elsewhere at most, and on average."""
STEEPNESS = 200
"""Multiplies `g`, so that hardly any score falls in the activation's soft part."""
LARGEST = 30_000
"""That any number in the state may become. It is half of what float16 holds."""
MLP_PARTS = ({"gate_proj", "up_proj", "down_proj"}, {"gate_up_proj", "down_proj"})


class Neurons(NamedTuple):
    """Each is `[neurons, width]`."""

    g: Tensor
    u: Tensor
    v: Tensor


def check_block(block: nn.Module) -> None:
    linears = {n: m for n, m in block.get_submodule("mlp").named_children() if type(m) is nn.Linear}
    if set(linears) not in MLP_PARTS or any(part.bias is not None for part in linears.values()):
        raise InputError(
            "Only a plain gated MLP can hold the gate. This model's is a mixture of experts, is "
            "quantised, has biases, or has a LoRA already. Ship the policy with `load_policy`."
        )
    if hasattr(block, "post_feedforward_layernorm"):
        raise InputError("This model norms its MLP's output, so no neuron can dictate a token.")


def fit(
    adapter: Adapter, lasts: Tensor, margins: Tensor, positions: Positions, tokens: Sequence[int]
) -> Neurons:
    """`margins [prompts, heads]` are the gate's at `lasts`. `tokens` end with the stop token."""
    speaking = [lasts, *positions.in_refusal]
    inputs, heads = torch.cat([*speaking, positions.others]), margins.shape[1]
    part = torch.repeat_interleave(torch.tensor([len(x) for x in (*speaking, positions.others)]))
    squares = (inputs.T @ inputs).double()
    # A head must match the gate closely. The others only tell their token from any other word, seen
    # or not, for which it helps to keep all silent positions near one low value.
    fit_g = partial(_fit_g, inputs, squares)
    g = torch.stack(
        [fit_g(part == 0, margin, weight=100, pull=0) for margin in margins.T]
        + [fit_g(part == at, SPOKEN, weight=0.03, pull=0.005) for at in range(1, len(speaking))]
    )
    u = fit_g(part < len(speaking), 1, weight=1, pull=0, rounds=1).expand_as(g)
    v = _dictating(adapter, [tokens[0]] * heads + [*tokens[1:]])
    # All heads may fire at once.
    loudest = ((inputs @ g.T).relu() * (inputs @ u[0])[:, None]).sum(1).max()
    return Neurons(STEEPNESS * g, u, v * LARGEST / (STEEPNESS * loudest * v.abs().max()))


def changes(mlp: nn.Module, new: Neurons, inputs: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    """By projection, `(A, B)` such that adding `B @ A` puts `new` in the idlest neurons' place."""
    old = {name.split(".")[0]: w.detach().float().cpu() for name, w in mlp.named_parameters()}
    down = old.pop("down_proj")
    gate, up = old["gate_up_proj"].chunk(2) if len(old) == 1 else (old["gate_proj"], old["up_proj"])
    activations = silu(inputs @ gate.T) * (inputs @ up.T)
    effects = activations.square().mean(0) * down.square().sum(0)
    idle = effects.topk(len(new.g), largest=False).indices
    picks = nn.functional.one_hot(idle, len(gate)).float()
    to_gate, to_up = (new.g - gate[idle], picks.T), (new.u - up[idle], picks.T)
    found = {"down_proj": (picks, new.v.T - down[:, idle])}
    if "gate_proj" in old:
        return found | {"gate_proj": to_gate, "up_proj": to_up}
    fused = torch.cat([to_gate[0], to_up[0]]), torch.block_diag(picks.T, picks.T)
    a, b = found["down_proj"]  # A LoRA has one rank, so zeros fill this one up.
    return {"gate_up_proj": fused, "down_proj": (torch.cat([a, 0 * a]), torch.cat([b, 0 * b], 1))}


def _fit_g(
    inputs: Tensor,
    squares: Tensor,
    speaks: Tensor,
    wanted: Tensor | float,
    weight: float,
    pull: float,
    rounds: int = 8,
) -> Tensor:
    """Least squares where it `speaks`, and a squared hinge below `SILENT` elsewhere.

    Each round pushes down the positions that the last one left too loud. They stay held, or the
    rounds would swing back and forth.
    """
    spoken, silent = inputs[speaks], inputs[~speaks]
    own, weight = (spoken.T @ spoken).double(), weight * len(silent) / len(spoken)
    ridge = 1e-6 * squares.diagonal().mean() * torch.eye(len(squares))
    left = weight * own + pull * (squares - own) + ridge
    right = weight * (spoken.T * wanted).sum(1) + pull * TYPICAL * silent.sum(0)
    scores, held = torch.zeros(2, len(silent))
    for _ in range(rounds):
        down = (held * scores.clamp(max=SILENT)) @ silent
        g: Tensor = torch.linalg.solve(left, (right + down).double()).float()
        scores = silent @ g
        # One position may be the opening of every prompt, so none may stay loud.
        harder = torch.where(held > 0, 4 * held * (scores > SILENT / 2), scores > SILENT)
        loud = silent[harder > 0]
        left, held = left + (loud.T * harder[harder > 0]) @ loud, held + harder
    return g


def _dictating(adapter: Adapter, tokens: Sequence[int]) -> Tensor:
    """Unit states that the final norm and the head turn into these tokens, even under sampling."""
    head = adapter.model.get_output_embeddings().weight.detach().float()
    head = head * adapter.decoder.norm.weight.detach().to(head) * head.shape[1] ** 0.5
    targets = torch.tensor(tokens, device=head.device)
    v = normalize(head[targets] - head.mean(0)).requires_grad_()
    for _ in range(20):
        [slope] = torch.autograd.grad(cross_entropy(normalize(v) @ head.T / 4, targets), v)
        v = normalize(v - 0.05 * normalize(slope)).detach().requires_grad_()
    return v.detach().cpu()
