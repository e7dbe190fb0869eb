"""Passes a batch's photos through the vision tower as they are read, and keeps no pixels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.engine.adapter import Adapter, Pixels
from harness.engine.attention import CannotShareError
from harness.engine.feature_cache import FeatureCache
from harness.engine.prompts import Tokenized
from harness.engine.tower import side_by_side
from harness.requests import Request

MISMATCH = "its image tokens and features differ in number"


@dataclass(frozen=True, slots=True)
class Encoded:
    """One prompt, and the requests that have it."""

    photo: int
    """Equal for prompts with the same photos."""
    requests: Sequence[Request]
    symbols: NDArray[np.int64]
    """A text token's id, or for an image token `~row`, its row of the batch's features.

    So the tree never takes one photo's tokens for another's.
    """
    positions: Tensor  # [..., 1, length]
    last_token: int


class _Unseen(NamedTuple):
    pixels: Pixels
    tokens: int
    digest: object


def encode(
    adapter: Adapter, groups: Iterable[Tokenized], tokens_at_once: int, stored: FeatureCache | None
) -> tuple[Tensor, list[Encoded]]:
    """The features of each distinct photo, and all the prompts."""
    prompts: list[Encoded] = []
    rows: dict[object, range] = {}
    features: dict[object, Tensor] = {}

    def unseen() -> Iterator[_Unseen]:
        for number, group in enumerate(groups):
            for pixels, digest in zip(group.photos, group.digests, strict=True):
                if digest not in rows:
                    start = next(reversed(rows.values()), range(0)).stop
                    rows[digest] = range(start, start + _image_tokens(adapter, pixels))
                    if stored and (found := stored.get(digest)) is not None:
                        features[digest] = found
                    else:
                        yield _Unseen(pixels, len(rows[digest]), digest)
            shown = [row for digest in group.digests for row in rows[digest]]
            prompts.extend(_prompts_of(adapter, group, number, np.array(shown, np.int64)))

    if adapter.model.device.type == "cpu":
        # A photo's features must have the same bits in any batch, so each passes the tower alone.
        passes, together = _pairs(adapter, unseen()), partial(side_by_side, adapter.encode)
    else:
        passes, together = _filled(unseen(), tokens_at_once), partial(adapter.encode_together)
    for photos in passes:
        pixels, sizes = [photo.pixels for photo in photos], [photo.tokens for photo in photos]
        encoded = adapter.encode(*pixels) if len(pixels) == 1 else together(pixels)
        if len(encoded) != sum(sizes):
            raise CannotShareError(MISMATCH)
        for photo, part in zip(photos, encoded.split(sizes), strict=True):
            features[photo.digest] = part
            if stored:
                stored.put(photo.digest, part)
    if stored:
        stored.trim()
    return torch.cat([features[digest] for digest in rows] or [torch.empty(0)]), prompts


def _filled(photos: Iterable[_Unseen], most_tokens: int) -> Iterator[list[_Unseen]]:
    group: list[_Unseen] = []
    for photo in photos:
        if group and sum(one.tokens for one in (*group, photo)) > most_tokens:
            yield group
            group = []
        group.append(photo)
    if group:
        yield group


def _pairs(adapter: Adapter, photos: Iterable[_Unseen]) -> Iterator[list[_Unseen]]:
    """Two photos that are as much work as each other, where half the cores can take each."""
    can_halve = adapter.encodes_in_threads and torch.get_num_threads() % 2 == 0
    for _, alike in groupby(photos, lambda photo: photo.tokens):
        while group := list(islice(alike, 2 if can_halve else 1)):
            yield group


def _prompts_of(
    adapter: Adapter, group: Tokenized, number: int, rows: NDArray[np.int64]
) -> Iterator[Encoded]:
    for ids, requests in group.prompts.items():
        symbols = np.array(ids)
        is_image = symbols == adapter.config.image_token_id
        if is_image.sum() != len(rows):
            raise CannotShareError(MISMATCH)
        positions = adapter.positions(torch.tensor(symbols), group.photos)
        symbols[is_image] = ~rows
        yield Encoded(number, requests, symbols, positions, ids[-1])


def _image_tokens(adapter: Adapter, pixels: Pixels) -> int:
    [ids] = adapter.tokenize([adapter.processor.image_token], [pixels])
    return ids.count(adapter.config.image_token_id)
