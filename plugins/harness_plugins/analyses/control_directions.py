"""Would any push of that size do it? Random directions, and ones fitted to shuffled labels."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from harness.plugin import Analysis, Arm
from harness.requests import Variant
from harness.studies.found import Study


def _noise(study: Study, draw: int, layer: int) -> ArrayLike:
    width = study.direction.shape[1]
    return np.random.RandomState([study.seed, draw, layer]).standard_normal(width)


def _fitted_to_shuffled_labels(study: Study, draw: int, layer: int) -> ArrayLike:
    # A draw has one shuffle for all layers, whichever of them are steered.
    labels = np.random.RandomState([study.seed, draw]).permutation(study.abstained)
    return study.estimator.fit(study.states(layer), labels)


def _draws(make: Callable[[Study, int, int], ArrayLike], study: Study) -> Iterator[Variant]:
    """Each direction is as long as the real one."""
    directions = np.zeros((study.draws, *study.direction.shape), np.float32)
    for layer in study.layers:
        for draw in range(study.draws):
            vector = np.asarray(make(study, draw, layer))
            scale = np.linalg.norm(study.direction[layer]) / (np.linalg.norm(vector) or 1)
            directions[draw, layer] = vector * scale
    for draw, direction in enumerate(directions):
        yield study.steered(-study.alpha, direction=direction, draw=draw)


RANDOM = Arm("random", "random directions", partial(_draws, _noise))
SHUFFLED = Arm("shuffled", "shuffled labels", partial(_draws, _fitted_to_shuffled_labels))

ANALYSIS = Analysis(
    "control-directions",
    "The real direction's rank among random and shuffled-label ones",
    arms=(RANDOM, SHUFFLED),
)
