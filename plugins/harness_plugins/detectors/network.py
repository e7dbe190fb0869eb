"""A tiny network that tells a decline from an answer. `benchmarks/detector_training.py` fits it."""

import re
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from harness.scoring.readers.questions import asking, topic
from harness.scoring.readers.words import COLOURS, stems
from harness_plugins.detectors.cues import KINDS, cues, spaced

Array = NDArray[np.float32]

WEIGHTS = Path(__file__).with_name("network.safetensors")
CHECKSUM = "c722ed31"
"""Of the weights. Stored verdicts are reused until the code changes, so it must change too."""
REACHES = (1, 2)
"""How far to each side of a word each layer looks."""
_FORMS = {
    "colou?r": COLOURS,
    "how (?:many|much|long|old)|number|when|date|time|temperature|price": {"0"},
    "say|read|written": {'"'},
}
"""The words by which an answer to such a question shows."""


def encode(said: str, question: str) -> tuple[list[str], Array, list[int], list[str]]:
    """A reply's words, the marks of each, the clause of each, and the question's words."""
    clauses, about, asked = spaced(said), topic(question), asking(question)
    form = next((form for asks, form in _FORMS.items() if re.search(asks, asked)), ())
    words, marks, places = " ".join(clauses).split(), [], []
    for at, (clause, kinds) in enumerate(zip(clauses, cues(clauses), strict=True)):
        in_quote = False
        for word in clause.split():
            in_quote ^= word == '"'
            stem = "".join(stems([word]))
            marks.append([*kinds, stem in about, stem in about[:1], word in form, in_quote, not at])
            places.append(at)
    return words, np.array(marks, np.float32), places, " ".join(spaced(asked)).split() or ["."]


def chance(said: str, question: str) -> float:
    """That its firmest decline outweighs its firmest answer. The first axis is of networks."""
    if not any(map(any, cues(spaced(said)))):
        return 0.0
    numbers, weights = _load()
    words, marks, places, asked = encode(said, question)

    def vectors(name: str, text: list[str]) -> Array:
        return weights[f"{name}.weight"][:, [numbers.get(word, 0) for word in text]]

    def layer(name: str, *inputs: Array) -> Array:
        return np.concatenate(inputs, axis=-1) @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    states = vectors("word", words) + layer("marks", marks)
    for reach in REACHES:
        padded = np.pad(states, ((0, 0), (reach, reach), (0, 0)))
        near = layer(f"near{reach}", padded[:, : -2 * reach], states, padded[:, 2 * reach :])
        states = (states + near).clip(0)
    starts = np.unique(places, return_index=True)[1]
    clauses = np.maximum.reduceat(states, starts, axis=1)
    earlier = np.pad(np.maximum.accumulate(clauses, axis=1), ((0, 0), (1, 0), (0, 0)))[:, :-1]
    wanted = vectors("asked", asked).max(axis=1, keepdims=True).repeat(len(starts), axis=1)
    firmness = layer("out", layer("clause", clauses, earlier, wanted, clauses * wanted).clip(0))
    declined = firmness[:, marks[starts, : len(KINDS)].any(axis=1), 0].max(axis=1)
    answered = np.logaddexp(0, firmness[..., 1].max(axis=1))
    return float(0.5 + 0.5 * np.tanh((declined - answered) / 2).mean())


@cache
def _load() -> tuple[dict[str, int], dict[str, Array]]:
    stored = load_file(WEIGHTS)
    vocabulary = stored.pop("vocabulary").tobytes().decode().split(" ")
    weights = {name: values.astype(np.float32) for name, values in stored.items()}
    return {word: number for number, word in enumerate(vocabulary)}, weights
