"""A provider's readers get our histogram totals where those equal the SDK's own, and each value everywhere else."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, AlwaysOnExemplarFilter, Histogram, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import (
    DropAggregation,
    ExplicitBucketHistogramAggregation,
    ExponentialBucketHistogramAggregation,
    View,
)
from prometheus_client import CollectorRegistry

from chatobs.call.usage import Usage
from chatobs.telemetry.metrics import table
from tests.telemetry.collectors import HttpCollector
from tests.telemetry.metric_support import exports, failed, leg, live, opened, otlp_points, run

IS_RECENT = tuple(map(int, version("opentelemetry-sdk").split(".")[:2])) >= (1, 46)
recent = pytest.mark.skipif(not IS_RECENT, reason="needs opentelemetry-sdk 1.46")

DURATION = table.DURATION.name
SPAN = trace.SpanContext(0xABC, 0xDEF, False, trace.TraceFlags(1))
DELTA = {"preferred_temporality": {Histogram: AggregationTemporality.DELTA}}


@pytest.fixture(autouse=True)
def records(monkeypatch, caplog):
    """The values that the SDK was given. It logs a failing producer and carries on, so nothing may be logged."""
    given, record = [], Histogram.record

    def spy(self, amount, *rest):
        given.append(amount)
        record(self, amount, *rest)

    monkeypatch.setattr(Histogram, "record", spy)
    yield given
    assert not [each for each in caplog.get_records("call") if each.name.startswith("opentelemetry")]


def provider(*readers, kind=MeterProvider, **options):
    return kind(list(readers), shutdown_on_exit=False, **options)


def aggregating(aggregation):
    return {"preferred_aggregation": {Histogram: aggregation}}


def histograms(reader):
    data = reader.get_metrics_data()
    scopes = [scope for resource in data.resource_metrics for scope in resource.scope_metrics] if data else []
    found = [(scope, metric) for scope in scopes for metric in scope.metrics if metric.name.startswith("gen_ai.")]
    assert len({metric.name for _, metric in found}) == len(found)
    return found


def durations(reader):
    return [point for _, metric in histograms(reader) if metric.name == DURATION for point in metric.data.data_points]


def counts(reader):
    return [point.count for point in durations(reader)]


def described(reader):
    return {
        (metric.name, frozenset(point.attributes.items())): (
            (scope.scope, scope.schema_url, metric.unit, metric.description, metric.data.aggregation_temporality),
            (point.count, round(point.sum, 6), type(point.sum), point.min, point.max),
            (point.bucket_counts, point.explicit_bounds),
            [(each.value, each.trace_id, each.span_id, each.filtered_attributes) for each in point.exemplars],
        )
        for scope, metric in histograms(reader)
        for point in metric.data.data_points
    }


def varied_calls(metrics, seed):
    pick = random.Random(seed)
    for _ in range(60):
        model, ended = pick.choice("ab"), pick.choice([*table.SECONDS[8:], pick.uniform(3, 900)])
        usage = Usage(pick.choice([None, 0, 4, 10**9, pick.randrange(9999)]), pick.randrange(300))
        answered = leg(model, usage, first_chunk_at=pick.uniform(1, 2), last_chunk_at=2.5, chunks=pick.randrange(99))
        legs = pick.choice([[answered], [answered], [failed(model)], [failed("c"), answered], []])
        span = trace.SpanContext(seed + 1, pick.getrandbits(60), False, trace.TraceFlags(pick.randrange(2)))
        call = live(model, streaming=pick.random() < 0.5)
        run(metrics, *legs, call=call, ended=ended, span=pick.choice([span, None]), standard=pick.random() < 0.8)


def test_our_totals_equal_the_sdks_own(records):
    def collections(**options):
        often, seldom = InMemoryMetricReader(), InMemoryMetricReader()
        meters, registry, seen = provider(often, seldom, **options), CollectorRegistry(), []
        for seed, prometheus in enumerate([False, registry, False]):  # Each destination has totals of its own.
            with opened(meter_provider=meters, prometheus=prometheus) as metrics:
                varied_calls(metrics, seed)
                seen += [described(often), described(often)]
                varied_calls(metrics, seed + 10)
                seen.append(described(seldom))
        return seen

    ours = collections()
    assert not (records and IS_RECENT)
    theirs = collections(views=[View(instrument_name="*")])
    assert len(records) > 500
    assert ours == theirs
    assert {name for name, _ in ours[0]} == {metric.name for metric in table.HISTOGRAMS}
    assert any(point[-1] for point in ours[0].values()) and not any(point[-1] for point in ours[1].values())


def test_a_series_keeps_the_start_time_of_its_first_value():
    reader = InMemoryMetricReader()
    with opened(meter_provider=provider(reader), prometheus=False) as metrics:
        assert not histograms(reader)
        before = time.time_ns() - 10**7
        run(metrics, leg())
        (first,), (second,) = durations(reader), durations(reader)
    assert before < first.start_time_unix_nano == second.start_time_unix_nano < first.time_unix_nano
    assert first.time_unix_nano <= second.time_unix_nano < time.time_ns()


@recent
@pytest.mark.parametrize(
    ("reading", "providing"),
    [
        ({}, {}),
        (aggregating(ExplicitBucketHistogramAggregation()), {}),
        ({"cardinality_limits": {Histogram: 5000}}, {}),
        ({}, {"views": [View(instrument_name="http.*", aggregation=DropAggregation())]}),
    ],
)
def test_an_ordinary_provider_is_spared_every_record(records, reading, providing):
    reader = InMemoryMetricReader(**reading)
    with opened(meter_provider=provider(reader, **providing), prometheus=False) as metrics:
        run(metrics, leg())
        assert counts(reader) == [1]
    assert records == []


class OwnProvider(MeterProvider):
    pass


@pytest.mark.parametrize(
    ("reading", "providing", "holds"),
    [
        (DELTA, {}, lambda point: point.count == 1),
        (aggregating(ExponentialBucketHistogramAggregation()), {}, lambda point: hasattr(point, "scale")),
        (aggregating(ExplicitBucketHistogramAggregation([1, 9])), {}, lambda point: point.bucket_counts == (0, 2, 0)),
        (aggregating(ExplicitBucketHistogramAggregation(record_min_max=False)), {}, lambda point: point.max != 4),
        pytest.param({"cardinality_limits": {Histogram: 1999}}, {}, lambda point: point.count == 2, marks=recent),
        ({}, {"views": [View(instrument_name=DURATION, attribute_keys=set())]}, lambda point: not point.attributes),
        ({}, {"views": [View(instrument_unit="{token}")]}, lambda point: point.count == 2),
        ({}, {"exemplar_filter": AlwaysOffExemplarFilter()}, lambda point: not point.exemplars),
        ({}, {"exemplar_filter": AlwaysOnExemplarFilter()}, lambda point: point.exemplars),
        ({}, {"kind": OwnProvider}, lambda point: point.count == 2),
    ],
)
def test_any_other_provider_gets_each_value(records, reading, providing, holds):
    plain, special = InMemoryMetricReader(), InMemoryMetricReader(**reading)
    with opened(meter_provider=provider(plain, special, **providing), prometheus=False) as metrics:
        for _ in range(2):
            run(metrics, leg(), span=SPAN)
            (point,) = durations(special)
    assert holds(point)
    assert counts(plain) == [2]
    assert records == [100, 20, 4.0] * 2


@recent
@pytest.mark.parametrize("name", ["_metric_producers", "_collect_from_producers", "_sdk_config"])
def test_an_sdk_that_lacks_an_attribute_gets_each_value(records, monkeypatch, name):
    first, last = InMemoryMetricReader(), InMemoryMetricReader()
    meters = provider(first, last)
    owner = next(each for each in (last, meters, type(meters._measurement_consumer)) if name in vars(each))
    with monkeypatch.context() as patch:
        patch.delattr(owner, name)
        with opened(meter_provider=meters, prometheus=False):
            pass
    with opened(meter_provider=meters, prometheus=False) as metrics:
        run(metrics, leg())
    assert counts(first) == counts(last) == [1]
    assert len(records) == 3


@recent
@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_disabled_meter_publishes_nothing(from_the_start):
    from opentelemetry.sdk.metrics._internal import _disable_meter_configurator as disable

    reader = InMemoryMetricReader()
    meters = provider(reader, _meter_configurator=disable if from_the_start else None)
    with opened(meter_provider=meters, prometheus=False) as metrics:
        meters._set_meter_configurator(meter_configurator=disable)
        run(metrics, leg())
    assert reader.get_metrics_data() is None


@recent
@pytest.mark.parametrize(
    ("reading", "expected"), [({}, 3), (DELTA, 1), (aggregating(ExponentialBucketHistogramAggregation()), 3)]
)
def test_a_reader_that_is_added_later_counts_from_then_on(reading, expected):
    early, late = InMemoryMetricReader(), InMemoryMetricReader(**reading)
    meters = provider(early)
    with opened(meter_provider=meters, prometheus=False) as metrics:
        run(metrics, leg(), ended=9.0)
        meters.add_metric_reader(late)
        run(metrics, leg())
        run(metrics, leg())
        assert [(point.count, point.max) for point in durations(late)] == [(2, 4.0)]
        run(metrics, leg())
        assert counts(late) == [expected]
        assert [(point.count, point.max) for point in durations(early)] == [(4, 9.0)]


@recent
@pytest.mark.parametrize("elsewhere", [True, False])
def test_a_removed_reader_starts_afresh_wherever_it_is_added(elsewhere):
    staying, moving = InMemoryMetricReader(), InMemoryMetricReader()
    meters = provider(staying, moving)
    with opened(meter_provider=meters, prometheus=False) as metrics:
        run(metrics, leg())
        meters.remove_metric_reader(moving)
        run(metrics, leg())
        (provider() if elsewhere else meters).add_metric_reader(moving)
        run(metrics, leg())
        assert (counts(staying), counts(moving)) == ([3], [] if elsewhere else [1])


@recent
def test_the_applications_own_producers_stay():
    asked = []

    class Own:
        def produce(self, timeout_millis):
            asked.append(self)
            return []

    reader = InMemoryMetricReader(metric_producers=[Own()])
    with opened(meter_provider=provider(reader), prometheus=False) as metrics:
        run(metrics, leg())
        assert (counts(reader), len(asked)) == ([1], 1)


def test_collections_during_calls_see_whole_points_that_never_go_back():
    readers, done = [InMemoryMetricReader(), InMemoryMetricReader()], threading.Event()

    def watch(reader):
        seen = [0]
        while not done.is_set():
            for point in durations(reader):
                assert point.sum == 4.0 * point.count
                seen.append(point.count)
        return seen

    with opened(meter_provider=provider(*readers), prometheus=False) as metrics, ThreadPoolExecutor(7) as pool:
        watchers = [pool.submit(watch, reader) for reader in readers * 2]
        try:
            list(pool.map(lambda _: [run(metrics, leg()) for _ in range(500)], range(3)))
        finally:
            done.set()
        assert all(each.result() == sorted(each.result()) for each in watchers)
    assert [counts(reader) for reader in readers] == [[1500], [1500]]


def test_the_otlp_exporter_sends_the_totals_as_its_provider_shuts_down(records, request):
    collector = HttpCollector()
    request.addfinalizer(collector.stop)
    meters = provider(PeriodicExportingMetricReader(OTLPMetricExporter(f"{collector.url}/v1/metrics")))
    with opened(meter_provider=meters, prometheus=False) as metrics:
        run(metrics, leg(), span=SPAN)
        run(metrics, leg(), ended=9.0)
        meters.shutdown()
        (sent,) = exports(collector)
        meters.force_flush = lambda timeout_millis: True
    (point,) = otlp_points(sent, DURATION)
    assert (point.count, point.sum, point.min, point.max) == (2, 13.0, 4.0, 9.0)
    assert [int.from_bytes(each.span_id) for each in point.exemplars] == [0xDEF]
    assert {scope.scope.name for scope in sent.scope_metrics} == {table.SCOPE}
    assert not (records and IS_RECENT)


@recent
def test_a_forked_child_reports_only_its_own_calls(run_script):
    run_script(
        """
        import os
        from tests.telemetry.test_metric_producer import *

        reader = InMemoryMetricReader()
        with opened(meter_provider=provider(reader), prometheus=False) as metrics:
            run(metrics, leg(), span=SPAN, ended=9.0)
            assert counts(reader) == [1]
            if os.fork() == 0:
                run(metrics, leg(), span=SPAN)
                os._exit([(point.count, point.max, len(point.exemplars)) for point in durations(reader)] != [(1, 4, 1)])
            assert os.wait()[1] == 0
        """
    )
