"""The built-in models. Each family's module is imported only when it is loaded."""

from collections.abc import Iterator

from harness.plugin import Model, hookimpl, lazy

LOCAL = {
    "qwen3vl": ("Qwen/Qwen3-VL-8B-Instruct", "qwen:Qwen3VL.load"),
    "llava": ("llava-hf/llava-v1.6-vicuna-7b-hf", "stock:LlavaNext.load"),
    "phi3v": ("microsoft/Phi-3-vision-128k-instruct, without remote code", "phi3v:Phi3V.load"),
    "smolvlm": ("HuggingFaceTB/SmolVLM-500M-Instruct", "stock:SmolVLM.load"),
    "hf": ("Any transformers image-text model, named by pretrained=", "stock:load_any"),
}


@hookimpl
def harness_models() -> Iterator[Model]:
    for name, (summary, loader) in LOCAL.items():
        yield Model(name, summary, lazy(f"{__name__}.{loader}"))
    yield Model(
        "openai",
        "Any OpenAI-compatible server, named by base_url= and model=",
        lazy(f"{__name__}.served:Served"),
        has_weights=False,
        pacing_args=("concurrency", "timeout", "retries", "api_key_env"),
    )
