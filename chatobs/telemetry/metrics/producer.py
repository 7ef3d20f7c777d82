"""Hands our histogram totals to an SDK provider's readers, so that the SDK need not add up the same values again.

The SDK takes a `MetricProducer` only as a reader is made. All use of its private attributes is in this module.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from time import time
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.metrics import MeterProvider, TraceBasedExemplarFilter
from opentelemetry.sdk.metrics.export import AggregationTemporality, ScopeMetrics
from opentelemetry.sdk.metrics.view import DefaultAggregation, ExplicitBucketHistogramAggregation

from chatobs.telemetry.metrics.points import Snapshot, scope_metrics, since
from chatobs.telemetry.metrics.table import HISTOGRAMS

if TYPE_CHECKING:
    from chatobs.telemetry.metrics.provider import ProviderOutlet

_DEFAULT_SERIES_LIMIT = 2000


class Producer:
    """A `MetricProducer` for one reader. The SDK runs one collection at a time."""

    def __init__(self, outlet: ProviderOutlet, is_wanted: Callable[[], bool]) -> None:
        self._outlet, self._is_wanted = outlet, is_wanted
        self._sent: Snapshot = {metric: {} for metric in HISTOGRAMS}

    def produce(self, timeout_millis: float = 10_000) -> list[ScopeMetrics]:
        if not self._is_wanted():
            return []
        sent, self._sent = self._sent, {metric: self._outlet.read(metric) for metric in HISTOGRAMS}
        news = {
            metric: {labels: since(point, sent[metric].get(labels)) for labels, point in points.items()}
            for metric, points in self._sent.items()
        }
        return [scope_metrics(news, time())] if any(news.values()) else []


def attach(provider: Any, histograms: Collection[Any], outlet: ProviderOutlet) -> None:
    """Give each reader a producer if all of them would aggregate as we do, and clear `outlet.needs_records`.

    Otherwise change nothing. A reader that is added later sets it again, since our totals began before that reader.
    """
    if type(provider) is not MeterProvider:
        return
    try:
        consumer: Any = provider._measurement_consumer
        add = consumer.add_metric_reader
        known = consumer._reader_storages.copy()
        readers = [
            (reader, (*reader._metric_producers,), storage, storage._lock, storage._instrument_view_instrument_matches)
            for reader, storage in known.items()
        ]
        if not hasattr(consumer, "_collect_from_producers") or not all(
            _is_plain(histogram, provider._sdk_config, known.values()) for histogram in histograms
        ):
            return
    except (AttributeError, LookupError, TypeError):  # Another version of the SDK.
        return

    def add_reader(*arguments: Any, **keywords: Any) -> Any:
        outlet.needs_records = True
        return add(*arguments, **keywords)

    for reader, producers, storage, lock, streams in readers:

        def is_wanted(reader: Any = reader, storage: Any = storage) -> bool:
            """A reader that was removed keeps its producers, and may be added again, here or elsewhere."""
            return consumer._reader_storages.get(reader) is storage and all(each._is_enabled() for each in histograms)

        with lock:  # With no stream for our histograms, it does not also get what is recorded for a later reader.
            streams.update({histogram: [] for histogram in histograms})
        reader._metric_producers = (*producers, Producer(outlet, is_wanted))
    outlet.needs_records = False
    consumer.add_metric_reader = add_reader
    if consumer._reader_storages != known:  # Another thread has just added one.
        outlet.needs_records = True


def _is_plain(histogram: Any, config: Any, storages: Collection[Any]) -> bool:
    """Whether every reader would get cumulative points with our buckets, minimum, maximum and exemplars."""
    kind = type(histogram)
    return (
        histogram._is_enabled()
        and type(config.exemplar_filter) is TraceBasedExemplarFilter
        and not any(view._match(histogram) for view in config.views)
        and all(
            histogram not in storage._instrument_view_instrument_matches  # Nothing has been recorded yet.
            and storage._instrument_class_temporality[kind] is AggregationTemporality.CUMULATIVE
            and storage._instrument_class_cardinality_limit[kind] >= _DEFAULT_SERIES_LIMIT
            and _is_default(storage._instrument_class_aggregation[kind])
            for storage in storages
        )
    )


def _is_default(aggregation: object) -> bool:
    kind = type(aggregation)
    return kind in (DefaultAggregation, ExplicitBucketHistogramAggregation) and vars(aggregation) == vars(kind())
