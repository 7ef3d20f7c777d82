"""The running value of one series, and a reading of it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from math import inf
from operator import add
from time import time
from typing import TYPE_CHECKING, NamedTuple

from chatobs.telemetry.metrics.table import Metric

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

Labels = tuple[tuple[str, str], ...]
Exemplar = tuple[float, "SpanContext", float]
"""A value, the span that it came from, and its Unix time."""

GAUGE_LIFETIME = 300.0
"""Seconds. A provider's word on a rate limit says nothing about the present for longer than this."""


class Point(NamedTuple):
    born: float
    """The Unix time since which `value` has been adding up. For a gauge, when it was set."""
    value: float = 0
    """For a histogram, the sum."""
    counts: tuple[int, ...] = ()
    """For each bucket alone, the unbounded one last."""
    exemplars: tuple[Exemplar | None, ...] = ()
    least: float | None = None
    most: float | None = None

    def merged(self, other: Point, metric: Metric) -> Point:
        if metric.kind == "gauge":
            return other if other.born > self.born else self
        return Point(
            min(self.born, other.born),
            self.value + other.value,
            tuple(map(add, self.counts, other.counts)),
            tuple(map(_later, self.exemplars, other.exemplars)),
            min((point.least for point in (self, other) if point.least is not None), default=None),
            max((point.most for point in (self, other) if point.most is not None), default=None),
        )


def _later(one: Exemplar | None, other: Exemplar | None) -> Exemplar | None:
    return one if other is None or (one is not None and one[2] > other[2]) else other


class Cell:
    """Changed and read under its store's lock, through `add`, `set` or `observe` as the metric's kind asks."""

    __slots__ = ("attributes", "born", "bounds", "counts", "exemplars", "least", "metric", "most", "value")

    def __init__(self, metric: Metric, labels: Labels) -> None:
        self.metric, self.bounds = metric, metric.buckets
        self.attributes = dict(labels)
        self.born = time() - 0.002  # Prometheus keeps milliseconds, and its zero needs one to itself.
        self.value: float = 0
        size = len(metric.buckets) + 1 if metric.buckets else 0
        self.counts = [0] * size
        self.exemplars: list[Exemplar | None] = [None] * size
        self.least, self.most = inf, -inf

    def add(self, amount: float) -> None:
        self.value += amount

    def set(self, value: float) -> None:
        self.value, self.born = value, time()

    def observe(self, value: float, span: SpanContext | None, now: float) -> None:
        bucket = bisect_left(self.bounds, value)
        self.counts[bucket] += 1
        self.value += value
        if value < self.least:
            self.least = value
        if value > self.most:
            self.most = value
        if span is not None:
            self.exemplars[bucket] = (value, span, now)

    def read(self) -> Point | None:
        if self.metric.kind == "gauge" and time() - self.born > GAUGE_LIFETIME:
            return None
        extremes = (self.least, self.most) if self.least <= self.most else ()
        return Point(self.born, self.value, tuple(self.counts), tuple(self.exemplars), *extremes)


class MirroredCell(Cell):
    """Repeats each change where other processes can read it."""

    __slots__ = ("_mirror",)

    def __init__(self, metric: Metric, labels: Labels, mirror: Callable[[float], None]) -> None:
        super().__init__(metric, labels)
        self._mirror = mirror

    def add(self, amount: float) -> None:
        super().add(amount)
        self._mirror(amount)

    def set(self, value: float) -> None:
        super().set(value)
        self._mirror(value)

    def observe(self, value: float, span: SpanContext | None, now: float) -> None:
        super().observe(value, span, now)
        self._mirror(value)
