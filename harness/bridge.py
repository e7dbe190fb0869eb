"""Our adapters as an lm-eval model, to see what steering breaks elsewhere.

Importing this module registers it as `harness`.
"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from PIL.Image import Image
from torch import Tensor
from tqdm import tqdm

from harness.data.messages import Message, single_turn
from harness.engine import identity, prompts
from harness.engine.replies import not_a_number
from harness.engine.steering import hooked
from harness.errors import InputError
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry
from harness.requests import Layers, Request
from harness.run.ranks import joined
from harness.store.direction import Direction

IMAGE = "<image>"  # Where lm-eval's tasks put a photo.
REQUESTS_AT_ONCE = 128
ROLLING_WINDOW = 2048


class HarnessLM(LM):  # type: ignore[misc]
    """`adapter` is a name from `harness list`, and unknown keywords are its `--model-args`."""

    MULTIMODAL = True

    def __init__(
        self,
        adapter: str = "hf",
        steer: str | None = None,
        layer: Layers | None = None,
        alpha: float = -1.0,
        intervention: str | None = None,
        dtype: str = "auto",
        device: str = "auto",
        batch_size: object = None,  # lm-eval passes these two. The engine sizes its own batches.
        max_batch_size: object = None,
        **model_args: Any,
    ) -> None:
        super().__init__()
        self.group = ExitStack()  # The ranks stay joined for as long as the model lives.
        self.ranks = self.group.enter_context(joined())
        self._rank, self._world_size, self._device = self.ranks.rank, self.ranks.size, "cpu"
        # lm-eval asks for cuda:0 unless told otherwise, and asks it of every rank.
        if device == "cuda:0" and (self.ranks.size > 1 or not torch.cuda.is_available()):
            device = "auto"
        registry = Registry()
        self.engine = registry.models[adapter].engine(ModelOptions(model_args, dtype, device))
        self.adapter, self.steer = self.engine.adapter, None
        if steer:
            direction = Direction.load(steer)
            how = registry.interventions[intervention or direction.intervention]
            weights = identity.fingerprint(self.adapter.model)
            self.steer = direction.steer(self.adapter.config, layer, alpha, how, weights)
        self.is_templated = False

    def barrier(self) -> None:
        self.ranks.barrier()

    def gather_object(self, obj: Any, dst: int = 0) -> list[Any]:
        gathered = [obj] * self.ranks.size
        if self.ranks.size > 1:
            torch.distributed.all_gather_object(gathered, obj)
        return gathered

    def all_gather(self, tensor: Tensor) -> Tensor:
        return torch.hstack(self.gather_object(tensor))

    @property
    def tokenizer_name(self) -> str:
        return self.adapter.checkpoint.name.replace("/", "__")

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        self.is_templated = True
        turns = [_message(turn["role"], turn["content"]) for turn in chat_history]
        return self.adapter.render_chat(turns, add_generation_prompt)

    def generate_until(self, requests: list[Any]) -> list[str]:
        texts = []
        with tqdm(total=len(requests), desc="Generating") as bar:
            for start in range(0, len(requests), REQUESTS_AT_ONCE):
                batch = [request.args for request in requests[start : start + REQUESTS_AT_ONCE]]
                texts += self._generate(batch)
                bar.update(len(batch))
        return texts

    def loglikelihood(self, requests: list[Any]) -> list[tuple[float, bool]]:
        scores = []
        for request in tqdm(requests, desc="Scoring"):
            context, continuation, *extra = request.args
            images = _images(extra)
            text = self._prompt(context, len(images)) or self._start
            # As lm-eval does: spaces that end the context belong to the continuation.
            length = self.adapter.inputs(images, text.rstrip() or text)["input_ids"].shape[1]
            inputs = self.adapter.inputs(images, text + continuation)
            scores.append(self._score(inputs, length))
        return scores

    def loglikelihood_rolling(self, requests: list[Any]) -> list[float]:
        tokenizer, totals = self.adapter.tokenizer, []
        size = min(self.adapter.context - 1, ROLLING_WINDOW)
        for request in tqdm(requests, desc="Scoring"):
            tokens = tokenizer.encode(request.args[0], add_special_tokens=False)
            start = tokenizer.convert_tokens_to_ids(self._start)
            windows = map(make_disjoint_window, get_rolling_token_windows(tokens, start, size, 1))
            pairs = (({"input_ids": torch.tensor([a + b])}, len(a)) for a, b in windows)
            totals.append(sum(self._score(inputs, length)[0] for inputs, length in pairs))
        return totals

    @property
    def _start(self) -> str:
        return str(self.adapter.tokenizer.bos_token or self.adapter.tokenizer.eos_token)

    def _prompt(self, context: str, images: int) -> str:
        """Text stays raw unless lm-eval applied the template. A photo needs the template."""
        if self.is_templated or not images:
            if images and self.adapter.processor.image_token not in context:
                raise InputError(f"With the chat template, the task's text must hold {IMAGE}.")
            return context
        return prompts.render(
            self.adapter, single_turn(context.replace(IMAGE, "").strip(), *[_mark] * images)
        )

    def _generate(self, batch: Sequence[tuple[Any, ...]]) -> list[str]:
        requests, stops = [], []
        for context, given, *extra in batch:
            settings, images = normalize_gen_kwargs(given), _images(extra)
            if settings["do_sample"]:
                raise InputError("Decoding is greedy here. Pass --gen_kwargs do_sample=False.")
            stops.append(list(filter(None, settings["until"])))
            messages = single_turn(context, *(partial(image.copy) for image in images))
            text = self._prompt(context, len(images))
            requests.append(Request(messages, settings["max_gen_toks"], self.steer, rendered=text))

        texts = []
        for reply, until in zip(self.engine.answer(requests), stops, strict=True):
            tokens = [token for token in reply.tokens if token not in self.adapter.stop_tokens]
            text = self.adapter.tokenizer.decode(tokens, skip_special_tokens=True)
            texts.append(min((text.partition(stop)[0] for stop in until), key=len, default=text))
        return texts

    @torch.inference_mode()
    def _score(self, inputs: Any, context: int) -> tuple[float, bool]:
        """The log-likelihood of the tokens after the first `context`, and whether it is greedy."""
        model = self.adapter.model
        targets: Tensor = inputs["input_ids"][0, context:]
        prompts.check_length(self.adapter, context + len(targets) - 1, "(lm-eval)")
        inputs = self.adapter.for_model(inputs)
        with hooked(self.adapter.blocks if self.steer else (), self.steer, start=context - 1):
            logits = model(**inputs, logits_to_keep=len(targets) + 1, use_cache=False).logits
        scores = logits[0, -len(targets) - 1 : -1].float().log_softmax(-1).cpu()
        if scores.isnan().any():
            raise not_a_number(self.adapter)
        total = float(scores.gather(1, targets[:, None]).sum())
        return total, bool((scores.argmax(-1) == targets).all())


register_model("harness")(HarnessLM)


def _mark() -> Image:
    """Stands where a photo goes, in a message that is only rendered."""
    raise NotImplementedError


def _message(role: str, text: str) -> Message:
    return Message(role, (*[_mark] * text.count(IMAGE), text.replace(IMAGE, "")))


def _images(extra: Sequence[dict[str, Any]]) -> list[Image]:
    visual = extra[0].get("visual", []) if extra else []
    return [image.convert("RGB") for image in (visual if isinstance(visual, list) else [visual])]


def run_command_line(arguments: Sequence[str]) -> None:
    sys.argv = ["harness lm-eval", *arguments]
    cli_evaluate()
