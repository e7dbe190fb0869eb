"""Loads plugins and finds what they offer by name."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points
from typing import Generic, TypeVar

import pluggy

from harness import hookspecs, plugin
from harness.errors import InputError, unknown

GROUP = "vlm_harness"
log = logging.getLogger(__name__)

Offer = TypeVar(
    "Offer",
    plugin.Model,
    plugin.Task,
    plugin.Condition,
    plugin.Metric,
    plugin.Detector,
    plugin.Corruptor,
    plugin.Estimator,
    plugin.Intervention,
)


class Catalogue(Generic[Offer]):
    """Everything of one kind that the plugins offer."""

    def __init__(self, kind: type[Offer], managers: dict[str, pluggy.PluginManager]) -> None:
        self.kind = kind.__name__.lower()
        self.offers: dict[str, list[tuple[str, Offer]]] = defaultdict(list)
        for origin, manager in managers.items():
            try:
                results = getattr(manager.hook, f"harness_{self.kind}s")()
                offered = [offer for result in results for offer in result]
                if not all(isinstance(offer, kind) for offer in offered):
                    raise TypeError(f"the hook must return {kind.__name__} objects")
            except Exception as error:
                log.warning("Skipping the %ss of plugin %s: %r", self.kind, origin, error)
                continue
            for offer in offered:
                self.offers[offer.name].append((origin, offer))

    def __getitem__(self, name: str | Offer) -> Offer:
        """The offer of that name. An object passes through, so callers may take either."""
        if not isinstance(name, str):
            return name
        if name not in self.offers:
            raise unknown(self.kind, name, self.offers)
        (_, offer), *rivals = self.offers[name]
        if rivals:
            origins = " and ".join(origin for origin, _ in self.offers[name])
            raise InputError(
                f"The {self.kind} {name!r} is defined by both {origins}. Rename or uninstall one."
            )
        return offer

    def use(self, given: str | Offer) -> Offer:
        """As `[]`, and an object is from now on found by its name, as a stored run gives it."""
        offer = self[given]
        if not isinstance(given, str):
            self.offers[offer.name] = [("the caller", offer)]
        return offer

    def __contains__(self, name: str) -> bool:
        return name in self.offers

    def __iter__(self) -> Iterator[Offer]:
        return (self[name] for name in self.offers)


class Registry:
    """The installed plugins, and any objects with hooks that are passed in."""

    def __init__(self, extra: Iterable[object] = ()) -> None:
        managers = {repr(hooks): _manager(hooks) for hooks in extra}
        for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
            origin = f"{entry.value} ({entry.dist.name})" if entry.dist else entry.value
            try:
                managers[origin] = _manager(entry.load())
            except Exception as error:
                log.warning("Skipping plugin %s, which failed to load: %r", origin, error)
        self.models = Catalogue(plugin.Model, managers)
        self.tasks = Catalogue(plugin.Task, managers)
        self.conditions = Catalogue(plugin.Condition, managers)
        self.metrics = Catalogue(plugin.Metric, managers)
        self.detectors = Catalogue(plugin.Detector, managers)
        self.corruptors = Catalogue(plugin.Corruptor, managers)
        self.estimators = Catalogue(plugin.Estimator, managers)
        self.interventions = Catalogue(plugin.Intervention, managers)


def _manager(hooks: object) -> pluggy.PluginManager:
    """One manager a plugin, so that a hook that raises costs only its own plugin."""
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(hookspecs)
    manager.register(hooks)
    manager.check_pending()
    if not manager.get_hookcallers(hooks):
        raise TypeError("it has no function marked @hookimpl")
    return manager
