"""A digest of a plugin's code, so that nothing made by its earlier version is taken for new."""

import ast
import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, partial
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

CONSTANTS = (str, bytes, int, float, type(None))
MOST_FILES = 40
"""The nearest imports. A plugin may be bound to a class of torch, whose imports never end."""


@dataclass(frozen=True)
class Lazy:
    """The callable `module:attribute`, imported when it is first called."""

    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self.name)(*args, **kwargs)


def code_digest(thing: object) -> str:
    """Of a plugin object or a function: its source files, and the constants that it is bound to."""
    return hashlib.sha256(repr(list(_parts(thing, set()))).encode()).hexdigest()[:16]


def _parts(thing: object, seen: set[int]) -> Iterator[object]:
    if isinstance(thing, CONSTANTS):
        yield thing
    elif isinstance(thing, Lazy):
        yield thing.name, _sources(thing.name.partition(":")[0])
    elif isinstance(thing, tuple | frozenset):
        for member in thing if isinstance(thing, tuple) else sorted(thing, key=repr):
            yield from _parts(member, seen)
    elif isinstance(thing, CodeType):
        yield from _parts((thing.co_code, thing.co_consts, thing.co_names), seen)
    elif id(thing) not in seen:
        seen.add(id(thing))
        yield from _parts(_members(thing), seen)


def _members(thing: object) -> tuple[object, ...]:
    """Lists and dicts are left out: code keeps its counts and caches in them."""
    if isinstance(thing, partial):
        return thing.func, thing.args, repr(sorted(thing.keywords)), *thing.keywords.values()
    if inspect.ismethod(thing):
        return thing.__func__, thing.__self__
    if isinstance(thing, FunctionType):
        bound = inspect.getclosurevars(thing)
        values = thing.__defaults__, *bound.nonlocals.values()
        if sources := _sources(thing.__module__):
            return sources, thing.__code__.co_firstlineno, values
        return thing.__code__, values, *bound.globals.values()
    if isinstance(thing, type):
        return thing.__qualname__, _sources(thing.__module__) or tuple(vars(thing).values())
    if is_dataclass(thing):
        return type(thing), *(getattr(thing, f.name) for f in fields(thing) if f.name != "summary")
    if hasattr(thing, "__wrapped__"):
        return (thing.__wrapped__,)
    return (type(thing),) if callable(thing) else ()


def _sources(module: str) -> str:
    """Of a module and all that it imports from its own package.

    It is empty for a script or a notebook, where most edits have nothing to do with the plugin,
    and for harness and Python themselves.
    """
    package = module.partition(".")[0]
    if package in ("__main__", "harness", *sys.stdlib_module_names):
        return ""
    texts: dict[str, bytes] = {}
    waiting = [module]
    while waiting and len(texts) < MOST_FILES:
        name = waiting.pop(0)
        if name not in texts and name.partition(".")[0] == package and (path := _file(name)):
            texts[name] = path.read_bytes()
            parent = name if path.stem == "__init__" else name.rpartition(".")[0]
            waiting += _imports(texts[name], parent)
    return hashlib.sha256(repr(sorted(texts.items())).encode()).hexdigest() if texts else ""


def _file(module: str) -> Path | None:
    """Found without importing it or its parents, which may take seconds."""
    package, *inner = module.split(".")
    with suppress(ValueError):  # A module that was made in memory.
        if spec := find_spec(package):
            folders = [Path(root, *inner) for root in spec.submodule_search_locations or ()]
            paths = [p for at in folders for p in (at / "__init__.py", at.with_suffix(".py"))]
            paths += [] if inner else [Path(spec.origin or "")]
            return next((path for path in paths if path.suffix == ".py" and path.is_file()), None)
    return None


@cache
def _imports(source: bytes, parent: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (parent or not node.level):
            origin = resolve_name("." * node.level + (node.module or ""), parent)
            names += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return names
