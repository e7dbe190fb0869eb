"""Passes a batch's photos through the vision tower as they are read, and keeps no pixels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.engine.adapter import Adapter
from harness.engine.attention import CannotShareError
from harness.engine.prompts import Tokenized
from harness.engine.tower import side_by_side
from harness.requests import Request


@dataclass(frozen=True, slots=True)
class Encoded:
    """One prompt about one photo."""

    photo: int
    requests: Sequence[Request]
    symbols: NDArray[np.int64]
    """A text token's id, or for an image token `~row`, its row of the batch's features.

    So the tree never takes one photo's tokens for another's.
    """
    positions: Tensor  # [..., 1, length]
    last_token: int


def encode(
    adapter: Adapter, photos: Iterable[Tokenized], tokens_at_once: int
) -> tuple[Tensor, list[Encoded]]:
    """All the photos' features, and their prompts."""
    if adapter.model.device.type == "cpu":
        # A photo's features must have the same bits in any batch, so each passes the tower alone.
        groups, together = _pairs(adapter, photos), partial(side_by_side, adapter.encode)
    else:
        groups, together = (
            _groups(adapter, photos, tokens_at_once),
            partial(adapter.encode_together),
        )
    features, prompts, rows = [], list[Encoded](), 0
    for group in groups:
        first_row, pixels = rows, [photo.pixels for photo in group if photo.pixels]
        if pixels:
            features.append(adapter.encode(*pixels) if len(pixels) == 1 else together(pixels))
        for photo in group:
            number = prompts[-1].photo + 1 if prompts else 0
            prompts += _prompts_of(adapter, photo, number, rows)
            rows += _image_tokens(adapter, photo)
        if rows - first_row != (len(features[-1]) if pixels else 0):
            raise CannotShareError("its image tokens and features differ in number")
    return torch.cat(features or [torch.empty(0)]), prompts


def _groups(adapter: Adapter, photos: Iterable[Tokenized], most: int) -> Iterator[list[Tokenized]]:
    group, tokens = list[Tokenized](), 0
    for photo in photos:
        size = _image_tokens(adapter, photo)
        if group and tokens + size > most:
            yield group
            group, tokens = [], 0
        group.append(photo)
        tokens += size
    if group:
        yield group


def _pairs(adapter: Adapter, photos: Iterable[Tokenized]) -> Iterator[list[Tokenized]]:
    """Two photos that are as much work as each other, where half the cores can take each."""
    can_halve = adapter.encodes_in_threads and torch.get_num_threads() % 2 == 0
    for _, alike in groupby(photos, partial(_image_tokens, adapter)):
        while group := list(islice(alike, 2 if can_halve else 1)):
            yield group


def _prompts_of(adapter: Adapter, photo: Tokenized, number: int, row: int) -> Iterator[Encoded]:
    requests: dict[object, list[Request]] = {prompt: [] for prompt in photo.ids}
    for request in photo.requests:
        requests[request.prompt].append(request)
    rows = np.arange(row, row + _image_tokens(adapter, photo))
    for prompt, ids in photo.ids.items():
        symbols = np.array(ids)
        is_image = symbols == adapter.config.image_token_id
        if is_image.sum() != len(rows):
            raise CannotShareError("its image tokens and features differ in number")
        positions = adapter.positions(torch.tensor(symbols), photo.pixels)
        symbols[is_image] = ~rows
        yield Encoded(number, requests[prompt], symbols, positions, ids[-1])


def _image_tokens(adapter: Adapter, photo: Tokenized) -> int:
    return next(iter(photo.ids.values())).count(adapter.config.image_token_id)
