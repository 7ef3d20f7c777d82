"""Publishing through the application's MeterProvider, whose views and readers then apply."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, SpanContext, set_span_in_context

from chatobs.safety.forking import after_fork
from chatobs.telemetry.metrics.store import Outlet
from chatobs.telemetry.metrics.table import METRICS, SCOPE, Metric

if TYPE_CHECKING:
    from chatobs.telemetry.metrics.tally import Observations

MAX_ZEROS = 1000
"""The SDK folds a metric's series into one after 2000, and series at zero must not use that allowance up."""

BATCH_SIZE = 8
"""Calls whose histogram values go to the SDK together. Its code is then in the CPU's cache, and a quarter faster."""

# An empty context would stand for the current one, and so link a value to whichever span is open.
_NO_SPAN = set_span_in_context(INVALID_SPAN, Context())
(_SPAN_KEY,) = _NO_SPAN


class ProviderOutlet(Outlet):
    """A provider keeps the first callback that a name is registered with, so each has one outlet for good."""

    def __init__(self, provider: MeterProvider) -> None:
        super().__init__(standard_only=True)
        meter = provider.get_meter(SCOPE)
        is_sdk = type(meter).__module__.startswith("opentelemetry.sdk.")
        observable: dict[str, Callable[..., object]] = {
            "counter": meter.create_observable_counter,
            "updown": meter.create_observable_up_down_counter,
            "gauge": meter.create_observable_gauge,
        }
        self._waiting: deque[tuple[Observations, SpanContext | None]] = deque()
        # The SDK runs every callback before it reads a histogram, so a reader never misses what is waiting.
        self._batch_size = BATCH_SIZE if is_sdk else 1
        after_fork(self._waiting.clear)
        histograms = {}
        for metric in METRICS:
            if metric.kind == "histogram":
                histograms[metric] = meter.create_histogram(
                    metric.name, metric.unit, metric.description, explicit_bucket_boundaries_advisory=metric.buckets
                )
            else:
                observable[metric.kind](metric.name, [partial(self._observe, metric)], metric.unit, metric.description)
        self._record = {metric: histogram.record for metric, histogram in histograms.items()}
        self.needs_records = True
        """Some reader does not get our totals, so the provider must be given each value."""
        if is_sdk:
            from chatobs.telemetry.metrics import producer  # It imports the SDK.

            producer.attach(provider, tuple(histograms.values()), self)

    def record(self, observations: Observations, span: SpanContext | None) -> None:
        self._waiting.append((observations, span))
        if len(self._waiting) >= self._batch_size:
            self._hand_over()

    def _hand_over(self) -> None:
        record, waiting = self._record, self._waiting
        with suppress(IndexError):  # Another thread may take the last one.
            while waiting:
                observations, span = waiting.popleft()
                context = _NO_SPAN if span is None else Context({_SPAN_KEY: NonRecordingSpan(span)})
                for cell, value in observations:
                    record[cell.metric](value, cell.attributes, context)

    def _observe(self, metric: Metric, options: CallbackOptions) -> Iterator[Observation]:
        self._hand_over()
        for place, (labels, point) in enumerate(self.read(metric).items()):
            if point.value or place < MAX_ZEROS or metric.kind != "counter":
                yield Observation(point.value, dict(labels))


_outlets: WeakKeyDictionary[MeterProvider, ProviderOutlet] = WeakKeyDictionary()


def outlet_for(provider: MeterProvider) -> ProviderOutlet:
    if provider not in _outlets:
        _outlets[provider] = ProviderOutlet(provider)
    return _outlets[provider]
