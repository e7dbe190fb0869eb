"""What only a pretend device can show. `test_pretend_device.py` runs these in their own process."""

import full_size
import pretend
import pytest
import random_models
import simulate
import tiny
import torch
from gpus import PHOTOS, loaded, spread_over
from simulated import LAUNCH, PRODUCTS, Gpu, Simulated
from torch.testing import assert_close

from harness.data.messages import single_turn
from harness.engine import hardware
from harness.engine.local import Engine
from harness.errors import InputError
from harness.requests import Request
from harness_plugins.models.qwen import Qwen3VL

GIB = hardware.GIB


@pytest.fixture(autouse=True)
def machine():
    before = pretend.machine
    yield pretend.install(pretend.Machine(GIB, GIB))
    pretend.install(before)


def test_qwens_tower_takes_photos_together_and_never_waits(checkpoint, machine):
    adapter = loaded(checkpoint("qwen3"))
    photos = [adapter.preprocess(photo()) for photo in PHOTOS]
    with torch.inference_mode():
        alone = torch.cat([adapter.encode(pixels) for pixels in photos])
        machine.waits.clear()
        operations = machine.operations
        together = adapter.encode_together(photos)
        assert not machine.waits
        operations, before = machine.operations - operations, machine.operations
        adapter.encode(photos[0])
    assert operations < 2 * (machine.operations - before)
    assert_close(together.cpu(), alone.cpu(), atol=1e-4, rtol=1e-4)


class PixelsLeftOnTheHost(Qwen3VL):
    host_inputs = ("image_grid_thw", "pixel_values")


class FeaturesThroughNumpy(Qwen3VL):
    def encode(self, pixels):
        features = super().encode(pixels)
        return torch.from_numpy(features.numpy()).to(features)


class HeadOnTheFirstCard(Qwen3VL):
    def logits(self, hidden):
        normed = self.decoder.norm(hidden).to(self.model.device)
        return normed @ self.model.lm_head.weight.T


@pytest.mark.parametrize(
    ("fault", "cards", "message"),
    [
        (PixelsLeftOnTheHost, 1, "got cpu and pretend:0"),
        (FeaturesThroughNumpy, 1, "to numpy"),
        (HeadOnTheFirstCard, 2, "got pretend:0 and pretend:1"),
    ],
)
def test_a_planted_device_fault_is_caught_here_and_not_on_the_cpu(
    checkpoint, fault, cards, message, caplog, monkeypatch
):
    spread_over(cards, monkeypatch)
    assert not Engine(loaded(checkpoint("qwen3"), adapter_class=fault)).shared
    assert message in caplog.text
    assert Engine(loaded(checkpoint("qwen3"), device="cpu", adapter_class=fault)).shared


def test_a_card_that_runs_out_of_memory_halves_the_work(checkpoint, machine):
    engine = Engine(loaded(checkpoint("qwen3")))
    requests = [
        Request(single_turn(f"What is {n}?", photo), 2) for photo in PHOTOS for n in range(4)
    ]
    assert engine.shared
    card = machine.cards[0]
    card.peak = weights = card.used
    whole = engine.answer(requests)
    card.capacity = (weights + 3 * card.peak) // 4
    halved = engine.answer(requests)
    assert [reply.tokens for reply in halved] == [reply.tokens for reply in whole]
    assert any(reply.was_split for reply in halved)
    assert card.used == weights


@pytest.mark.parametrize(
    ("family", "stored", "has_bf16", "chosen"),
    [
        ("qwen3", torch.bfloat16, True, torch.bfloat16),
        ("qwen3", torch.bfloat16, False, torch.float16),
        ("qwen3", torch.float16, True, torch.float16),
        ("gemma3", torch.bfloat16, False, torch.bfloat16),
        ("gemma3", torch.float16, False, torch.bfloat16),
        ("aya", torch.bfloat16, False, torch.bfloat16),
    ],
)
def test_float16_is_chosen_only_for_models_that_fit_it(tmp_path, family, stored, has_bf16, chosen):
    pretend.install(pretend.Machine(GIB, has_bf16=has_bf16))
    folder = random_models.save(getattr(tiny, family)(), tmp_path, stored)
    assert loaded(folder, "auto").model.dtype == chosen


def test_each_rank_takes_its_own_card(monkeypatch, machine):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert hardware.choose_device("auto") == torch.device("pretend:1")
    assert machine.current == 1
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(InputError, match="no GPU pretend:2, only 2"):
        hardware.choose_device("auto")
    with pytest.raises(InputError, match="Use --device pretend"):
        hardware.choose_device("cuda")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    def figures(family, cards, photos):
        folder = tmp_path_factory.mktemp(family)
        task = simulate.write_task(folder, photos)
        return simulate.simulate(family, cards, full_size.save(family, folder), task)[0]

    return figures


@pytest.mark.filterwarnings("ignore:The following device_map keys do not match")
@pytest.mark.parametrize(
    ("family", "cards", "photos"),
    [("llava", "24", 8), ("llava", "2x16", 10), ("qwen3vl", "24", 60), ("phi3v", "16", 8)],
)
def test_at_full_size_a_batch_uses_most_of_the_free_memory(simulated, family, cards, photos):
    figures = simulated(family, cards, photos)
    assert 0.6 <= figures.memory <= 1
    assert figures.splits == 0
    assert figures.idle < 0.05


def test_llava_is_refused_a_card_that_has_no_room_for_a_photo(simulated):
    with pytest.raises(InputError, match=r"needs about 15\.\d GiB, and pretend has 14\.6"):
        simulated("llava", "16", 1)


def test_the_simulated_clock_gives_a_products_time_by_hand():
    machine = pretend.install(Simulated(Gpu(free_gib=1, flops=1e12, bytes_a_second=1e15)))
    with torch.inference_mode():
        square = torch.empty(1000, 1000, dtype=torch.bfloat16, device=pretend.NAME)
        torch.nn.functional.linear(square, square).cpu()
    assert machine.host == pytest.approx(2e9 / (PRODUCTS * 1e12) + LAUNCH)
    assert machine.cards[0].peak == 2 * square.nbytes
