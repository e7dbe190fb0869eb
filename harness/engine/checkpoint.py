"""Loads a checkpoint's parts, each when first needed, so that bad input fails before weights."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.quantizers.auto import AutoHfQuantizer
from transformers.utils.hub import cached_file, extract_commit_hash

from harness.engine import hardware
from harness.engine.downloaded import downloaded_commit, weight_file_bytes
from harness.engine.lora import Lora
from harness.errors import InputError, listing, unknown
from harness.requests import ModelOptions
from harness.secrets import refuse_secrets

log = logging.getLogger(__name__)

LOADING_ARGS = ("pretrained", "revision", "trust_remote_code", "processor", "chat_template_kwargs")


class Checkpoint:
    """A Hub id, a folder, or a model in memory, given as `pretrained`.

    For a LoRA, `name` is the model that it was trained on.
    """

    model_class: Any = AutoModelForImageTextToText

    def __init__(self, options: ModelOptions, pretrained: str | None = None) -> None:
        self.options = options
        refuse_secrets(options.args, "For a private checkpoint, run `hf auth login`.")
        self.chat_template_kwargs = options.args.get("chat_template_kwargs", {})
        if not isinstance(self.chat_template_kwargs, dict):
            raise InputError(
                'chat_template_kwargs is a JSON object, such as {"enable_thinking":false}.'
            )
        source = options.args.get("pretrained", pretrained)
        if source is None:
            raise InputError("Name the checkpoint with --model-args pretrained=ID_OR_FOLDER.")
        self.in_memory = source if isinstance(source, torch.nn.Module) else None
        self.name = str(source.name_or_path if self.in_memory else source)
        if not self.in_memory and self.name.startswith((".", "/", "~")):
            self.name = str(Path(self.name).expanduser())
            if not Path(self.name).is_dir():
                raise InputError(f"Cannot load {source}: there is no such folder.")
        self.settings = {k: v for k, v in options.args.items() if k not in LOADING_ARGS}
        self.hub_args: dict[str, Any] = {
            "revision": options.args.get("revision"),
            "trust_remote_code": options.args.get("trust_remote_code") is True,
        }
        revision, self.lora = self.hub_args["revision"], None
        if not self.in_memory and (commit := downloaded_commit(self.name, revision)):
            self.hub_args |= {"revision": commit, "local_files_only": True}
        elif not self.in_memory:
            with self.explaining_failures():
                self.lora = Lora.find(self.name, revision)
        if self.lora:
            self.name, self.hub_args["revision"] = self.lora.base, self.lora.base_revision

    @cached_property
    def config(self) -> Any:
        if self.in_memory:
            return self.in_memory.config
        with self.explaining_failures():
            return self.load_config()

    @cached_property
    def processor(self) -> Any:
        if "processor" in self.options.args:
            if self.settings or isinstance(self.options.args["processor"], str):
                raise InputError("`processor` takes a processor object, and no settings beside it.")
            return self.options.args["processor"]
        with self.explaining_failures():
            return self.load_processor()

    @cached_property
    def model(self) -> Any:
        if self.in_memory:
            return self.in_memory.eval()
        device = hardware.choose_device(self.options.device)
        dtype = hardware.choose_dtype(self.options.dtype, device, self.config)
        with self.explaining_failures():
            parameters = self.build_empty().num_parameters()
            weight_bytes = self.quantised_bytes(device) or parameters * dtype.itemsize
        hardware.check_cpu_is_meant(self.options.device, device, parameters)
        devices = hardware.choose_devices(device, weight_bytes, self.config, dtype)
        places, precision = ", ".join(map(str, devices)), str(dtype).removeprefix("torch.")
        log.info("Loading %s in %s on %s", self.title, precision, places)
        if dtype == torch.float32:  # cuDNN would round a tower's convolution to 10 bits.
            torch.backends.cudnn.allow_tf32 = False
        with self.explaining_failures():
            model, report = self.load_weights(dtype, devices)
            if self.lora:
                self.lora.apply(model, report)
        self.check_weights(report)
        if any(weight.device.type != device.type for weight in model.parameters()):
            raise InputError(f"{self.name} does not fit on the GPUs. Use a smaller checkpoint.")
        return model

    @property
    def title(self) -> str:
        """What the user named."""
        return self.lora.name if self.lora else self.name

    @property
    def revision(self) -> str | None:
        """The Hub commit; None for a folder."""
        if self.in_memory:
            return None
        return extract_commit_hash(self.file("config.json"), None)

    def load_config(self) -> Any:
        return AutoConfig.from_pretrained(self.name, **self.hub_args)

    def load_weights(self, dtype: torch.dtype, devices: Sequence[torch.device]) -> Any:
        """The model, and transformers' report of the weights that were missing or unused."""
        return self.model_class.from_pretrained(
            self.name,
            config=self.config,
            dtype=dtype,
            device_map="balanced" if len(devices) > 1 else devices[0],
            use_safetensors=True,
            use_kernels=False,  # On a GPU transformers would fetch code from the Hub, and run it.
            output_loading_info=True,
            **self.hub_args,
        )

    def load_processor(self) -> Any:
        name, hub_args = self.name, self.hub_args
        if self.lora and self.lora.has_processor:
            name, hub_args = self.lora.name, hub_args | {"revision": self.lora.revision}
        processor = AutoProcessor.from_pretrained(name, **hub_args)
        if not hasattr(processor, "image_processor"):
            raise InputError(f"{self.name} takes no images. Name an image-text model.")
        if self.settings:
            images = processor.image_processor
            self.check_settings(images.valid_kwargs.__annotations__)
            processor.image_processor = type(images).from_dict(images.to_dict(), **self.settings)
        return processor

    def build_empty(self) -> Any:
        with torch.device("meta"):
            trust = self.hub_args["trust_remote_code"]
            return self.model_class.from_config(self.config, trust_remote_code=trust)

    def quantised_bytes(self, device: torch.device) -> int | None:
        """The weights' size, if they are stored quantised and stay so on `device`."""
        configs = (self.config, self.config.get_text_config())
        found = (getattr(config, "quantization_config", None) for config in configs)
        if not (settings := next(filter(None, found), None)):
            return None
        try:  # transformers would load an unknown format as if it were not quantised.
            quantizer = AutoHfQuantizer.from_config(settings, pre_quantized=True)
            quantizer.validate_environment(device_map={"": device}, weights_only=True)
        except (ImportError, RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{self.name} is quantised, and cannot load here: {cause}") from error
        if getattr(quantizer.quantization_config, "dequantize", False):
            return None
        folder = Path(self.file("config.json")).parent
        return weight_file_bytes(self.name, self.hub_args["revision"], folder)

    def check_settings(self, known: Mapping[str, Any]) -> None:
        for key, value in self.settings.items():
            if key not in known:
                raise unknown("model argument", key, [*LOADING_ARGS, *known])
            if key.startswith("do_") and not isinstance(value, bool):
                raise InputError(f"{key} is true or false, not {value!r}.")

    def check_weights(self, report: Mapping[str, Any]) -> None:
        """transformers would fill a missing weight at random."""
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{self.name} lacks the weights {listing(missing, 3)}.")

    def file(self, name: str) -> str:
        return str(cached_file(self.name, name, revision=self.hub_args["revision"]))

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{self.name} needs a library that is missing: {cause}") from error
        except RuntimeError as error:
            if not hardware.is_out_of_memory(error):
                raise
            raise InputError(
                f"The device ran out of memory while {self.name} loaded. Stop what else is using "
                "it, or use a smaller checkpoint."
            ) from error
        except (OSError, ValueError, SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0]
            fix = (
                "If you trust its code, add trust_remote_code=true to --model-args."
                if "trust_remote_code" in str(error)
                else "Check the name, the network and `hf auth login`, or give a local folder "
                "with --model-args pretrained=FOLDER."
            )
            raise InputError(f"Cannot load {self.name}: {cause} {fix}") from error
