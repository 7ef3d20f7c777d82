"""Metrics through an application's MeterProvider, and through the private OTLP pipeline."""

import threading
import time

import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from prometheus_client import CollectorRegistry

from chatobs.call.live import RateLimit
from chatobs.telemetry.metrics import table
from tests.telemetry.collectors import GrpcCollector, HttpCollector, attributes_of
from tests.telemetry.metric_support import (
    by_instance,
    end,
    exports,
    failed,
    leg,
    live,
    opened,
    otlp_points,
    otlp_total,
    run,
    total,
)

SPAN = trace.SpanContext(0xABC, 0xDEF, False, trace.TraceFlags(1))
UNSAMPLED = trace.SpanContext(0x123, 0x456, False, trace.TraceFlags(0))


@pytest.fixture
def reader():
    return InMemoryMetricReader()


@pytest.fixture
def meters(reader):
    return MeterProvider([reader], shutdown_on_exit=False)


@pytest.fixture
def otlp(request, monkeypatch):
    collector = getattr(request, "param", HttpCollector)()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", collector.protocol)
    yield collector
    collector.stop()


def read(reader):
    (resource,) = reader.get_metrics_data().resource_metrics
    return {metric.name: metric for scope in resource.scope_metrics for metric in scope.metrics}


def added(reader, name):
    return sum(point.value for point in read(reader)[name].data.data_points)


def touch_every_metric(metrics):
    stream = leg(first_chunk_at=1.5, last_chunk_at=2.5, chunks=3, rate_limits=(RateLimit("tokens", 1, 2),))
    run(metrics, stream, call=live(streaming=True), span=SPAN)
    run(metrics, failed(), span=UNSAMPLED)


def scraped(registry):
    return {
        (sample.name, frozenset(sample.labels.items())): sample.value
        for family in registry.collect()
        for sample in family.samples
    }


def as_prometheus(name, labels, value=None, point=None):
    """What Prometheus stores for an OTLP point, apart from buckets."""
    metric = next(metric for metric in table.METRICS if metric.name == name)
    key = frozenset((label.replace(".", "_"), word) for label, word in labels.items())
    if metric.kind != "histogram":
        return {(metric.prometheus_name, key): value}
    assert tuple(point.explicit_bounds) == metric.buckets
    return {(f"{metric.prometheus_name}_{part}", key): getattr(point, part) for part in ("count", "sum")}


def without_buckets(registry):
    return {key: value for key, value in scraped(registry).items() if not key[0].endswith("_bucket")}


def test_a_provider_gets_the_same_series_as_prometheus(meters, reader):
    registry = CollectorRegistry()
    with opened(meter_provider=meters, prometheus=registry, metric_labels=["app.tenant"]) as metrics:
        touch_every_metric(metrics)
    found, translated = read(reader), {}
    assert {(m.name, m.unit) for m in found.values()} == {(m.name, m.unit) for m in table.METRICS}
    for metric in found.values():
        for point in metric.data.data_points:
            translated |= as_prometheus(metric.name, point.attributes, getattr(point, "value", None), point)
    assert translated == without_buckets(registry)
    assert found["chatobs.calls"].data.is_monotonic and not found["chatobs.calls.active"].data.is_monotonic


@pytest.mark.parametrize("otlp", [HttpCollector, GrpcCollector], indirect=True)
def test_an_endpoint_gets_the_same_series_as_prometheus(otlp):
    registry = CollectorRegistry()
    with opened(endpoint=otlp.url, service_name="shop", prometheus=registry, metric_labels=["tenant"]) as metrics:
        touch_every_metric(metrics)
        assert metrics.flush(20)
        last = exports(otlp)[-1]
    translated = {}
    for metric in table.METRICS:
        for point in otlp_points(last, metric.name):
            value = None if metric.buckets else point.as_int or point.as_double
            translated |= as_prometheus(metric.name, attributes_of(point), value, point)
    assert translated == without_buckets(registry)
    assert attributes_of(last.resource)["service.name"] == "shop"
    kinds = {metric.name: metric for metric in last.scope_metrics[0].metrics}
    assert {(m.name, m.unit) for m in kinds.values()} == {(m.name, m.unit) for m in table.METRICS}
    assert kinds["chatobs.calls"].sum.is_monotonic and not kinds["chatobs.calls.active"].sum.is_monotonic
    assert kinds["chatobs.ratelimit.limit"].HasField("gauge")
    ok, error = otlp_points(last, table.DURATION.name)
    assert list(ok.bucket_counts).index(1) == table.SECONDS.index(5.12)
    assert [(int.from_bytes(e.trace_id), int.from_bytes(e.span_id), e.as_double) for e in ok.exemplars] == [
        (0xABC, 0xDEF, 4.0)
    ]
    assert not error.exemplars
    assert (ok.min, ok.max) == (4.0, 4.0)


def test_exemplars_link_the_calls_own_span_and_never_the_current_one(meters, reader):
    with opened(meter_provider=meters, prometheus=False) as metrics:
        run(metrics, leg("traced"), span=SPAN)
        with trace.use_span(trace.NonRecordingSpan(SPAN)):
            run(metrics, leg("untraced"))
        points = read(reader)[table.DURATION.name].data.data_points
    linked = {point.attributes[table.MODEL]: [e.trace_id for e in point.exemplars] for point in points}
    assert linked == {"traced": [0xABC], "untraced": []}


def test_when_another_library_records_the_histograms_only_prometheus_gets_ours(meters, reader, otlp):
    registry = CollectorRegistry()
    for destination in ({"meter_provider": meters}, {"endpoint": otlp.url}):
        with opened(prometheus=registry, **destination) as metrics:
            run(metrics, leg(), standard=False)
            run(metrics, leg())
    assert total(registry, "gen_ai_client_operation_duration_seconds_count") == 4
    assert [point.count for point in read(reader)[table.DURATION.name].data.data_points] == [1]
    assert [point.count for point in otlp_points(exports(otlp)[-1], table.DURATION.name)] == [1]
    assert added(reader, "chatobs.calls") == otlp_total(exports(otlp)[-1], "chatobs.calls") == 2


@pytest.mark.parametrize("same_registry", [True, False])
@pytest.mark.parametrize("route", ["provider", "endpoint"])
def test_new_settings_carry_on_from_the_old(meters, reader, otlp, route, same_registry):
    destination = {"meter_provider": meters} if route == "provider" else {"endpoint": otlp.url}
    registry, in_flight = CollectorRegistry(), live()
    with opened(prometheus=registry, **destination) as old:
        run(old, leg())
        token = old.started(in_flight)
    with opened(prometheus=same_registry and registry, metric_labels=["tenant"], **destination) as new:
        run(new, leg())
        end(old, in_flight, token, leg())
    for name, expected in (("chatobs.calls", 3), ("chatobs.calls.active", 0), ("chatobs.cost.usd", 1.5)):
        assert (added(reader, name) if route == "provider" else otlp_total(exports(otlp)[-1], name)) == expected
    assert len(by_instance(otlp)) == (route == "endpoint")
    assert total(registry, "chatobs_calls_total") == (3 if same_registry else 2)
    assert total(registry, "chatobs_calls_active") == 0


def test_repeated_settings_keep_nothing_more(meters):
    registry = CollectorRegistry()
    for _ in range(5):
        with opened(meter_provider=meters, prometheus=registry) as metrics:
            run(metrics, leg())
    assert [len(outlet.stores) for outlet in metrics._index.store.outlets] == [1, 1]


def test_separate_destinations_see_only_their_own_calls(meters, reader):
    registry = CollectorRegistry()
    with opened() as application, opened(meter_provider=meters, prometheus=registry) as kit:
        run(application, leg())
        run(kit, leg())
    assert added(reader, "chatobs.calls") == total(registry, "chatobs_calls_total") == 1


def test_a_new_series_reaches_an_endpoint_at_zero_first(otlp):
    with opened(endpoint=otlp.url, prometheus=False) as metrics:
        run(metrics, leg(), span=SPAN)
        assert metrics.flush(20) and metrics.flush(20)
        costs = [otlp_points(each, "chatobs.cost.usd")[0] for each in exports(otlp)]
        durations = [otlp_points(each, table.DURATION.name)[0] for each in exports(otlp)]
    assert [point.as_double for point in costs] == [0, 0.5, 0.5]
    assert [(point.count, len(point.exemplars)) for point in durations] == [(0, 0), (1, 1), (1, 0)]
    assert costs[0].time_unix_nano < costs[1].time_unix_nano
    assert len({point.start_time_unix_nano for point in costs}) == 1


def test_deltas_add_up_even_after_a_refused_export(otlp, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "DELTA")
    with opened(endpoint=otlp.url, prometheus=False) as metrics:
        metrics.started(live())
        for otlp.refusal in (None, "No", None):
            run(metrics, leg())
            assert metrics.flush(20) == (otlp.refusal is None)
        first, second = exports(otlp)
    assert [otlp_total(each, "chatobs.calls") for each in (first, second)] == [1, 2]
    assert [otlp_total(each, "chatobs.calls.active") for each in (first, second)] == [1, 1]
    before, after = (otlp_points(each, table.DURATION.name)[0] for each in (first, second))
    assert (after.count, after.start_time_unix_nano) == (2, before.time_unix_nano)
    assert not any(point.HasField(name) for point in (before, after) for name in ("min", "max"))


def test_an_endpoint_is_sent_to_on_the_interval(otlp, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "20")
    with opened(endpoint=otlp.url, prometheus=False) as metrics:
        run(metrics, leg())
        deadline = time.monotonic() + 20
        while not (exports(otlp) and otlp_total(exports(otlp)[-1], "chatobs.calls")):
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_flush_and_shutdown_return_while_the_destination_is_silent(otlp, meters):
    released = threading.Event()
    meters.force_flush = lambda timeout_millis: released.wait(30)
    otlp.answering.clear()
    for destination in ({"meter_provider": meters}, {"endpoint": otlp.url}):
        with opened(prometheus=False, **destination) as metrics:
            run(metrics, leg())
            began = time.monotonic()
            assert metrics.flush(0.05) is False
            metrics.shutdown(0.05)
            assert time.monotonic() - began < 5
    released.set()
    otlp.answering.set()
    assert metrics.flush(20)


def test_a_global_provider_that_is_set_later_takes_over_from_the_endpoint(run_script, otlp):
    run_script(
        f"""
        from opentelemetry.metrics import set_meter_provider
        from tests.telemetry.metric_support import *
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader

        with opened(endpoint={otlp.url!r}) as metrics:
            run(metrics, leg())
            reader = InMemoryMetricReader()
            set_meter_provider(MeterProvider([reader]))
            run(metrics, leg())
            run(metrics, leg())
        scopes = reader.get_metrics_data().resource_metrics[0].scope_metrics
        found = {{metric.name: metric.data.data_points for scope in scopes for metric in scope.metrics}}
        assert sum(point.value for point in found["chatobs.calls"]) == 2
        assert found["gen_ai.client.operation.duration"][0].count == 2
        from prometheus_client import REGISTRY
        assert total(REGISTRY, "chatobs_calls_total") == 3
        """
    )
    assert otlp_total(exports(otlp)[-1], "chatobs.calls") == 1


def test_a_forked_child_starts_from_nothing_under_its_own_instance_id(run_script, otlp):
    done = run_script(
        f"""
        import os, signal, threading
        from prometheus_client import REGISTRY
        from tests.telemetry.metric_support import *

        with opened(endpoint={otlp.url!r}) as metrics:
            for _ in range(5):
                run(metrics, leg())
            in_flight = live()
            token = metrics.started(in_flight)
            assert metrics.flush(20)
            held, forked = threading.Event(), threading.Event()

            def hold():
                with metrics._index.store.lock:
                    held.set()
                    forked.wait()

            threading.Thread(target=hold).start()
            held.wait()
            if os.fork() == 0:
                signal.alarm(60)
                end(metrics, in_flight, token, leg())
                run(metrics, leg())
                seen = total(REGISTRY, "chatobs_calls_total"), total(REGISTRY, "chatobs_calls_active")
                os._exit(seen != (2, 0) or not metrics.flush(20))
            forked.set()
            assert os.wait()[1] == 0
        """,
        OTEL_RESOURCE_ATTRIBUTES="service.instance.id=pod",
    )
    latest = by_instance(otlp)
    assert otlp_total(latest.pop("pod"), "chatobs.calls") == 5
    ((instance, child),) = latest.items()
    assert instance.startswith("pod-") and otlp_total(child, "chatobs.calls") == 2
    assert done.stderr.count("PROMETHEUS_MULTIPROC_DIR") == 1
