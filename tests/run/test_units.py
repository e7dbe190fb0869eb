"""How a stage is cut into units."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.sample import Entry
from harness.engine.batching import GPU_BATCHING
from harness.plugin import Item, Photo
from harness.run.asking import Load, cut_units


def entries(photos):
    items = (Item(str(i), Photo(str(photo), Path()), "?") for i, photo in enumerate(photos))
    return [Entry("task", item, item.photo.name, (item.photo.name,)) for item in items]


@given(st.lists(st.integers(0, 9), max_size=80), st.integers(1, 3000), st.integers(0, 99))
def test_units_hold_every_item_once_in_an_order_that_ignores_their_size(photos, size, tokens):
    given = entries(photos)
    units = cut_units(given, Load(views=1, prompts=2, replies=2), tokens, size)
    by_photo = sorted(given, key=lambda entry: photos.index(int(entry.photo)))
    assert [entry for unit in units for entry in unit.entries] == by_photo


@pytest.mark.parametrize("photo_tokens", [300, 1921, 2340])
def test_on_a_gpu_the_papers_models_get_many_photos_a_unit(photo_tokens):
    load = Load(views=2, prompts=4, replies=50)
    first, *_ = cut_units(entries(range(500)), load, photo_tokens, GPU_BATCHING.unit_size)
    assert len(first.entries) >= 10
