"""Any data set on the Hugging Face Hub, or a local folder that is laid out as one."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.data.questions import items_of
from harness.errors import InputError, listing
from harness.plugin import Item, Source, Task
from harness_tasks import official, own

PREFIX = "hub:"
SUMMARY = "Any Hub data set, given as hub:OWNER/NAME"
ARGS = ("config", "split", *own.COLUMN_ARGS)
SPLITS = ("validation", "val", "dev", "testdev", "testmini", "test")
"""In order of preference, since many a test split keeps its gold secret."""
NAME_ONE = "Name one with --task-args"

log = logging.getLogger(__name__)


def opens(given: str, source: Source) -> tuple[str, Source] | None:
    if not given.startswith(PREFIX):
        return None
    hub_id = given.removeprefix(PREFIX)
    parts = (Path(hub_id).name, source.args.get("config"), source.args.get("split"))
    return "-".join(str(part) for part in parts if part), replace(source, hub_id=hub_id)


def load(source: Source) -> Sequence[Item]:
    from harness.data.arrow import arrow_rows

    if not source.hub_id:
        raise InputError(f"Name the data set, as in --task {PREFIX}OWNER/NAME.")
    folder = Path(source.hub_id).expanduser()
    where = str(folder) if folder.is_dir() else source.hub_id
    config, split = (str(source.args.get(key, "")) for key in ("config", "split"))
    try:
        table = _open(where, config, split)
    except InputError:
        raise
    except Exception as error:  # the errors of `datasets` and its HTTP client share no base
        raise InputError(f"Cannot load {where}: {official.cause(error)}.") from None
    items = items_of(list(arrow_rows(table, where)), source, published=True)
    return official.checked(items, where)


def _open(where: str, config: str, split: str) -> Any:
    """An Arrow table that is mapped from the cache, so that only sampled photos are read."""
    import datasets

    is_offline = datasets.load.dataset_module_factory(where).module_path.endswith(".cache")
    dataset = (_cached if is_offline else _download)(where, config, split)
    table = dataset.data.table
    for name, feature in dataset.features.items():
        if isinstance(feature, datasets.ClassLabel):  # stored as numbers, with -1 for none
            numbers = table[name].to_pylist()
            names = [None if n in (None, -1) else feature.names[n] for n in numbers]
            table = table.set_column(table.column_names.index(name), name, [names])
    return table


def _download(where: str, config: str, split: str) -> Any:
    import datasets

    try:
        builder = datasets.load_dataset_builder(where, config or None)
    except ValueError:
        if config in (configs := datasets.get_dataset_config_names(where)) or not configs:
            raise
        has = listing(configs, 40)
        raise InputError(f"{where} has the configs {has}. {NAME_ONE} config=NAME.") from None
    files = {str(name): paths for name, paths in builder.config.data_files.items()}
    split = _split(where, list(files), split)
    only = {split: list(files[split])}  # `split=` would download every split.
    loaded = datasets.load_dataset(
        where, config or None, data_files=only, verification_mode="no_checks"
    )
    return loaded[split]


def _cached(where: str, config: str, split: str) -> Any:
    """The latest download. `datasets` cannot find one that was made with `data_files`."""
    import datasets

    owner, _, name = where.rpartition("/")
    stem = "___".join(filter(None, [owner, datasets.naming.camelcase_to_snakecase(name)]))
    infos = Path(datasets.config.HF_DATASETS_CACHE, stem).glob("*/*/*/dataset_info.json")
    folders: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in sorted(infos, key=lambda path: path.stat().st_mtime):
        info = datasets.DatasetInfo.from_directory(str(path.parent))
        folders[info.config_name] |= dict.fromkeys(info.splits, path.parent)
    config = config or (next(iter(folders)) if len(folders) == 1 else "default")
    if not (splits := folders.get(config)) or (split and split not in splits):
        held = [f"config={one},split={its}" for one in folders for its in folders[one]]
        raise InputError(
            f"The Hub cannot be reached, and of {where} the cache has only {' and '.join(held)}. "
            "Name one with --task-args, or run again with a network."
        )
    split = _split(where, list(splits), split)
    log.warning("Using the downloaded config %s and split %s of %s.", config, split, where)
    files = [*splits[split].glob(f"*-{split}.arrow"), *splits[split].glob(f"*-{split}-*-of-*")]
    parts = [datasets.Dataset.from_file(str(file)) for file in sorted(files)]
    return datasets.concatenate_datasets(parts)


def _split(where: str, splits: Sequence[str], asked: str) -> str:
    usual = splits if len(splits) == 1 else [name for name in SPLITS if name in splits]
    if (split := asked or next(iter(usual), "")) not in splits:
        raise InputError(f"{where} has the splits {listing(splits, 40)}. {NAME_ONE} split=NAME.")
    log.info("Using the split %s of %s.", split, where)
    return split


TASK = Task("hub", SUMMARY, load, own.grade, args=ARGS, opens=opens)
