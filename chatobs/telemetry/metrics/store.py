"""Where totals are kept. They belong to their destinations, so they outlast a second `instrument()`."""

from __future__ import annotations

from collections.abc import Callable
from threading import RLock
from time import time
from weakref import WeakSet

from chatobs.safety.forking import after_fork
from chatobs.telemetry.metrics.caps import Caps
from chatobs.telemetry.metrics.cells import Cell, Labels, MirroredCell, Point
from chatobs.telemetry.metrics.table import HEALTH, METRICS, Metric

Mirror = Callable[[Metric, Labels], Callable[[float], None] | None]


class Store:
    """The cells of every call that goes to the same outlets."""

    def __init__(self, outlets: tuple[Outlet, ...], mirror: Mirror | None) -> None:
        self.outlets = outlets
        self._mirror = mirror
        self.reset()
        _stores.add(self)
        for metric in HEALTH.values():
            self.cell(metric, ())

    def reset(self) -> None:
        self.lock = RLock()  # Reentrant, since a fault can be counted while it is held.
        self.caps = Caps()
        self.born = time()
        self.used = False
        self._cells: dict[Metric, dict[tuple[Labels, bool], Cell]] = {metric: {} for metric in METRICS}

    def cell(self, metric: Metric, labels: Labels, standard: bool = True) -> Cell:
        """A cell that is not `standard` is kept from OpenTelemetry, where another library reports its calls."""
        with self.lock:
            cells = self._cells[metric]
            if (labels, standard) not in cells:
                mirror = self._mirror(metric, labels) if self._mirror else None
                cells[labels, standard] = MirroredCell(metric, labels, mirror) if mirror else Cell(metric, labels)
            return cells[labels, standard]

    def read(self, metric: Metric, standard_only: bool) -> list[tuple[Labels, Point]]:
        with self.lock:
            points = [
                (labels, point)
                for (labels, standard), cell in self._cells[metric].copy().items()
                if (standard or not standard_only) and (point := cell.read())
            ]
        return points if points or metric.labels else [((), Point(self.born))]


class Outlet:
    """One destination: a registry, a meter provider or an endpoint. It publishes the sum of its stores."""

    def __init__(self, standard_only: bool) -> None:
        self._standard_only = standard_only
        self.stores: list[Store] = []

    @property
    def used(self) -> bool:
        return any(store.used for store in self.stores)

    def read(self, metric: Metric) -> dict[Labels, Point]:
        points: dict[Labels, Point] = {}
        for store in self.stores:
            for labels, point in store.read(metric, self._standard_only):
                points[labels] = points[labels].merged(point, metric) if labels in points else point
        return points


def store_for(outlets: tuple[Outlet, ...], mirror: Mirror | None) -> Store:
    for store in outlets[0].stores if outlets else ():
        if store.outlets == outlets:
            return store
    store = Store(outlets, mirror)
    for outlet in outlets:
        outlet.stores.append(store)
    return store


def _forget_the_parents_totals() -> None:
    for store in _stores:
        store.reset()


_stores: WeakSet[Store] = WeakSet()
after_fork(_forget_the_parents_totals)
