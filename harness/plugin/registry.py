"""Loads plugins and finds what they offer by name."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import entry_points
from typing import Generic, Protocol, TypeVar

import pluggy

from harness import plugin
from harness.errors import InputError, unknown
from harness.plugin import hookspecs

GROUP = "vlm_harness"
log = logging.getLogger(__name__)


class Named(Protocol):
    @property
    def name(self) -> str: ...


Offer = TypeVar("Offer", bound=Named)


class Catalogue(Generic[Offer]):
    """Everything of one kind that the plugins offer."""

    def __init__(
        self, kind: type[Offer], plural: str, managers: dict[str, pluggy.PluginManager]
    ) -> None:
        self.kind, self.plural, self.managers = kind, plural, managers
        self.noun = kind.__name__.lower()

    @cached_property
    def offers(self) -> dict[str, list[tuple[str, Offer]]]:
        """By name, each plugin that offers it. Hooks are called only when their kind is needed."""
        offers = defaultdict(list)
        for origin, manager in self.managers.items():
            try:
                results = getattr(manager.hook, f"harness_{self.plural}")()
                offered = [offer for result in results for offer in result]
                if not all(isinstance(offer, self.kind) for offer in offered):
                    raise TypeError(f"the hook must return {self.kind.__name__} objects")
            except Exception as error:
                log.warning("Skipping the %s of plugin %s: %r", self.plural, origin, error)
                continue
            for offer in offered:
                offers[offer.name].append((origin, offer))
        return dict(offers)

    def __getitem__(self, name: str | Offer) -> Offer:
        """The offer of that name. An object passes through, so callers may take either."""
        if not isinstance(name, str):
            return name
        if name not in self.offers:
            raise unknown(self.noun, name, self.offers)
        (_, offer), *rivals = self.offers[name]
        if rivals:
            origins = " and ".join(origin for origin, _ in self.offers[name])
            raise InputError(
                f"The {self.noun} {name!r} is defined by both {origins}. Rename or uninstall one."
            )
        return offer

    def use(self, given: str | Offer) -> Offer:
        """As `[]`, and an object is from now on found by its name, as a stored run gives it."""
        offer = self[given]
        if not isinstance(given, str):
            self.offers[offer.name] = [("the caller", offer)]
        return offer

    def get(self, name: str) -> Offer | None:
        return self[name] if name in self.offers else None

    def __contains__(self, name: str) -> bool:
        return name in self.offers

    def __iter__(self) -> Iterator[Offer]:
        return (self[name] for name in self.offers)


class Registry:
    """The installed plugins."""

    def __init__(self) -> None:
        managers = {}
        for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
            origin = f"{entry.value} ({entry.dist.name})" if entry.dist else entry.value
            try:
                managers[origin] = _manager(entry.load())
            except Exception as error:
                log.warning("Skipping plugin %s, which failed to load: %r", origin, error)
        self.models = Catalogue(plugin.Model, "models", managers)
        self.tasks = Catalogue(plugin.Task, "tasks", managers)
        self.conditions = Catalogue(plugin.Condition, "conditions", managers)
        self.metrics = Catalogue(plugin.Metric, "metrics", managers)
        self.detectors = Catalogue(plugin.Detector, "detectors", managers)
        self.scorers = Catalogue(plugin.Scorer, "scorers", managers)
        self.corruptors = Catalogue(plugin.Corruptor, "corruptors", managers)
        self.estimators = Catalogue(plugin.Estimator, "estimators", managers)
        self.interventions = Catalogue(plugin.Intervention, "interventions", managers)
        self.gates = Catalogue(plugin.Gate, "gates", managers)
        self.makers = Catalogue(plugin.Maker, "makers", managers)
        self.analyses = Catalogue(plugin.Analysis, "analyses", managers)
        self.reporters = Catalogue(plugin.Reporter, "reporters", managers)

    @property
    def always_run(self) -> list[plugin.Detector]:
        """The detectors that fill a column of their own, whichever is chosen."""
        return [detector for detector in self.detectors if detector.column]


def _manager(hooks: object) -> pluggy.PluginManager:
    """One manager a plugin, so that a hook that raises costs only its own plugin."""
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(hookspecs)
    manager.register(hooks)
    manager.check_pending()
    if not manager.get_hookcallers(hooks):
        raise TypeError("it has no function marked @hookimpl")
    return manager
