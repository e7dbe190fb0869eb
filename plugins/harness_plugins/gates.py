"""Gates: from a hidden state to a score for refusing."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from harness.data.items import ABSENT, ANSWERABLE, CAUSES, SPOILT, SWAPPED, UNANSWERABLE
from harness.plugin import Examples, Gate, hookimpl
from harness.plugin.method import Weights

Floats = NDArray[np.float32]

SPOILT_HEAD_START = 1.5
"""In logits. Spoilt photos are easy to tell, so leaning to them costs hardly any right answer, and
catches milder damage than was fitted on."""
LEAST_OF_A_KIND = 30


def fit_probe(examples: Examples) -> Weights:
    """A head for each cause, since a single line for all would serve each worse.

    The user's own unanswerable questions may have any cause, so they also get one of their own.
    """
    from sklearn.linear_model import LogisticRegression

    states, causes = examples.states.mean(1), examples.causes
    mean, scale = states.mean(0), states.std(0) + 1e-12
    # A neuron has no bias, so a direction along which all states are about 1 stands in for one.
    squares = states.T.astype(float) @ states
    squares += 1e-6 * squares.diagonal().mean() * np.eye(len(mean))
    one = np.linalg.solve(squares, states.sum(0)).astype(np.float32)
    inputs = np.c_[(states - np.outer(states @ one, mean)) / scale, states @ one]
    named = np.where(np.isin(causes, [UNANSWERABLE, SWAPPED]), ABSENT, causes)
    heads = {cause: named == cause for cause in CAUSES if cause in named}
    if (own := causes == UNANSWERABLE).sum() >= LEAST_OF_A_KIND:
        heads[UNANSWERABLE] = own

    def fit(on: NDArray[np.bool_]) -> Floats:
        lines = np.zeros((len(heads), inputs.shape[1]), np.float32)
        for line, (cause, refusing) in zip(lines, heads.items(), strict=True):
            if len(set(refusing[used := on & (refusing | (causes == ANSWERABLE))])) == 2:
                # A wider state needs a smaller weight on each axis.
                head = LogisticRegression(C=8 / len(mean), class_weight="balanced", tol=1e-3)
                head.set_params(max_iter=1000).fit(inputs[used, :-1], refusing[used])
                line[:] = *head.coef_[0], head.intercept_[0] + SPOILT_HEAD_START * (cause == SPOILT)
        return lines

    odd = np.isin(examples.folds, np.unique(examples.folds)[::2])
    held_out = np.where(odd[:, None], inputs @ fit(~odd).T, inputs @ fit(odd).T)
    lines = fit(odd | ~odd) - _leniency(inputs, held_out, examples)
    normals = lines[:, :-1] / scale
    normals += np.outer(lines[:, -1] - normals @ mean, one)
    named_heads = [CAUSES.index(cause) for cause in heads if cause in CAUSES]
    arrays = {"normals": normals, "offsets": np.zeros(len(heads)), "causes": named_heads}
    return {name: np.array(values, np.float32) for name, values in arrays.items()}


def _leniency(inputs: Floats, scores: Floats, examples: Examples) -> Floats:
    """What to take from each head, so that the hardest kinds to keep score as the typical one does.

    One threshold must keep enough of every kind, so the hardest would otherwise raise it for all.
    """
    from sklearn.linear_model import Ridge

    tails, excess = {}, np.zeros_like(scores)
    for kind in np.unique(examples.kinds):
        kept = (examples.kinds == kind) & (examples.causes == ANSWERABLE)
        if kept.sum() >= LEAST_OF_A_KIND:
            tails[kind] = np.quantile(scores[kept], 0.93, axis=0)
    for kind, tail in tails.items():
        typical = np.median([one.max() for one in tails.values()])
        excess[examples.kinds == kind] = np.maximum(tail - typical, 0)
    ridge = Ridge(len(inputs) / 4, fit_intercept=False).fit(inputs[:, :-1], excess)
    return np.asarray(np.c_[ridge.coef_.reshape(len(excess.T), -1), excess.mean(0)], np.float32)


def score_probe(weights: Weights, states: Floats) -> NDArray[np.float64]:
    """The cause is that of the highest head that has one, and its score the highest of all."""
    logits = states.mean(1, dtype="float64") @ weights["normals"].T + weights["offsets"]
    causes = weights.get("causes", np.array([0, 2]))  # Policy format 1 had these two heads.
    likeliest = causes.astype(int)[logits[:, : len(causes)].argmax(1)]
    return np.where(np.arange(len(CAUSES)) == likeliest[:, None], logits.max(1)[:, None], -np.inf)


@hookimpl
def harness_gates() -> Iterator[Gate]:
    yield Gate("probe", "A logistic probe for each cause of refusal", fit_probe, score_probe)
