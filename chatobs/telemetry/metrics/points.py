"""Our own aggregation as the SDK's export data."""

from collections.abc import Collection
from operator import sub

from opentelemetry.sdk.metrics import Exemplar
from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from chatobs.telemetry.metrics.cells import Labels, Point
from chatobs.telemetry.metrics.table import SCOPE, Metric

Snapshot = dict[Metric, dict[Labels, Point]]


def encode(snapshot: Snapshot, resource: Resource, now: float | None, delta: Collection[str] = ()) -> sdk.MetricsData:
    scope = scope_metrics(snapshot, now, delta)
    return sdk.MetricsData([sdk.ResourceMetrics(resource, [scope], resource.schema_url)])


def scope_metrics(snapshot: Snapshot, now: float | None, delta: Collection[str] = ()) -> sdk.ScopeMetrics:
    """`delta` holds the kinds whose points are differences. With no `now`, each point is dated at its birth."""
    metrics = [
        sdk.Metric(metric.name, metric.description, metric.unit, _data(metric, points, now, metric.kind in delta))
        for metric, points in snapshot.items()
        if points
    ]
    return sdk.ScopeMetrics(InstrumentationScope(SCOPE), metrics, "")


def zero(point: Point, now: float) -> Point:
    """A series as it was born. It is dated within the last ten minutes, since Prometheus refuses old samples."""
    return Point(max(point.born, now - 600), type(point.value)(), (0,) * len(point.counts))


def since(point: Point, sent: Point | None, sent_at: float = 0.0, as_delta: bool = False) -> Point:
    """A point without the exemplars that went out with `sent`, and as a delta without its values too.

    A delta has no minimum or maximum, since ours cover the whole life of a series.
    """
    if sent is None:
        return point._replace(least=None, most=None) if as_delta else point
    fresh = tuple(None if new is old else new for new, old in zip(point.exemplars, sent.exemplars, strict=True))
    if not as_delta:
        return point._replace(exemplars=fresh)
    return Point(sent_at, point.value - sent.value, tuple(map(sub, point.counts, sent.counts)), fresh)


def _data(
    metric: Metric, points: dict[Labels, Point], now: float | None, as_delta: bool
) -> sdk.Histogram | sdk.Sum | sdk.Gauge:
    temporality = sdk.AggregationTemporality.DELTA if as_delta else sdk.AggregationTemporality.CUMULATIVE
    rows = [(dict(labels), _nanos(point.born), _nanos(now or point.born), point) for labels, point in points.items()]
    if metric.kind == "histogram":
        return sdk.Histogram([_histogram_point(metric, *row) for row in rows], temporality)
    numbers = [sdk.NumberDataPoint(attributes, born, at, point.value) for attributes, born, at, point in rows]
    return sdk.Gauge(numbers) if metric.kind == "gauge" else sdk.Sum(numbers, temporality, metric.kind == "counter")


def _histogram_point(
    metric: Metric, attributes: dict[str, str], born: int, at: int, point: Point
) -> sdk.HistogramDataPoint:
    exemplars = [
        Exemplar({}, value, _nanos(when), span.span_id, span.trace_id)
        for value, span, when in filter(None, point.exemplars)
    ]
    count = sum(point.counts)
    return sdk.HistogramDataPoint(
        attributes, born, at, count, point.value, point.counts, metric.buckets, point.least, point.most, exemplars
    )


def _nanos(seconds: float) -> int:
    return int(seconds * 1e9)
