"""What the Hub says of a checkpoint's files, before any is fetched."""

from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import model_info, try_to_load_from_cache

LOADED = (".json", ".jinja", ".txt", ".model", ".tiktoken", ".py", ".safetensors")
WEIGHTS = "model*.safetensors"


def downloaded_commit(name: str, revision: str | None) -> str | None:
    """The revision's commit, if it is a whole model whose files are all in the cache.

    Loading that commit offline spares a dozen requests or more.
    """
    if Path(name).exists():
        return None
    try:
        info = model_info(name, revision=revision, timeout=10)
    except Exception:  # Loading meets the same failure, and explains it or uses the cache.
        return None
    files = [file.rfilename for file in info.siblings or () if "/" not in file.rfilename]
    needed = [file for file in files if file.endswith(LOADED)]
    is_whole_model = "config.json" in files and "adapter_config.json" not in files
    found = (try_to_load_from_cache(name, file, revision=info.sha) for file in needed)
    return info.sha if is_whole_model and all(isinstance(path, str) for path in found) else None


def weight_file_bytes(name: str, revision: str | None, folder: Path) -> int:
    """The size of the weights' files on the Hub, or else in `folder`."""
    if not Path(name).exists():
        with suppress(Exception):  # Offline, only what is in the cache can load.
            files = model_info(name, revision=revision, timeout=10, files_metadata=True).siblings
            return sum(file.size or 0 for file in files or () if fnmatch(file.rfilename, WEIGHTS))
    return sum(file.stat().st_size for file in folder.glob(WEIGHTS))
