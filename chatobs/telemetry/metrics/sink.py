"""The metric sink: takes calls, and ties their totals to the destinations in the settings."""

from __future__ import annotations

import threading
from time import monotonic, time
from typing import TYPE_CHECKING, Any, Literal

from opentelemetry.metrics import MeterProvider, get_meter_provider

from chatobs.safety import faults
from chatobs.safety.background import all_by
from chatobs.safety.forking import after_fork
from chatobs.telemetry.metrics import prometheus, provider, workers
from chatobs.telemetry.metrics.series import Series, SeriesIndex
from chatobs.telemetry.metrics.store import Outlet, store_for
from chatobs.telemetry.metrics.table import HEALTH
from chatobs.telemetry.metrics.tally import tally
from chatobs.telemetry.redaction import Redactor

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext
    from prometheus_client import CollectorRegistry

    from chatobs.call.completed import CompletedCall
    from chatobs.call.live import LiveCall
    from chatobs.telemetry.metrics.pipeline import EndpointOutlet, Pipeline
    from chatobs.telemetry.metrics.serving import Server
    from chatobs.telemetry.settings import Settings

_open: list[Metrics] = []
"""The newest one gets the health counts, and its registry is the one that `metrics_app` serves."""
_setup = threading.RLock()


class Metrics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        choice = settings.prometheus
        self._registry: CollectorRegistry | None = None if isinstance(choice, bool | tuple) else choice
        self._provider: MeterProvider | None = None
        self._histograms: provider.ProviderOutlet | None = None
        self._endpoint: EndpointOutlet | None = None
        self._pipeline: Pipeline | None = None
        self._server: Server | None = None
        self._closed = False
        self._idle = True
        """No call has been seen in this process, so no thread runs yet."""
        with _setup:
            self._connect(settings.meter_provider or _global_provider())
            if isinstance(choice, tuple):
                from chatobs.telemetry.metrics.serving import serve

                self._server = serve(choice)
            _open.append(self)
            faults.on_count = _count
        if self._endpoint is not None and self._endpoint.used:
            self._settle()  # Calls that began under earlier settings may yet add to those totals.

    def started(self, live: LiveCall) -> object:
        """Count a call as in flight. Hand the token to `record`."""
        if self._idle or (self._provider is None and _global_provider() is not None):
            self._settle()
        index, source = self._index, live.source
        own = index.own_values(live, live.attributes) if index.label_keys else ()
        key = source.format.span_operation, source.destination.provider, source.model, own, False, True
        with index.store.lock:
            series = index[key]
            series.active.add(1)
        return series

    def record(
        self, call: CompletedCall, token: object, span_context: SpanContext | None, standard: bool = True
    ) -> None:
        """Without `standard`, another library reports this call's `gen_ai.*` histograms to OpenTelemetry."""
        # In a forked child the store has a new lock, and never counted its parent's calls as in flight.
        if type(token) is Series and token.lock is token.store.lock:
            with token.lock:
                token.active.add(-1)
        elif self._idle:
            self._settle()
        index = self._index
        own = index.own_values(call.live, call.attributes) if index.label_keys else ()
        sampled = span_context if span_context is not None and span_context.trace_flags & 1 else None
        now = time()
        with index.store.lock:
            observations = tally(call, index, own, standard)
            for cell, value in observations:
                cell.observe(value, sampled, now)
        if standard and self._histograms is not None and self._histograms.needs_records:
            self._histograms.record(observations, span_context)

    def flush(self, timeout: float) -> bool:
        """True if everything went out within `timeout` seconds."""
        if self._index.store.used:
            self._settle()
        deadline = monotonic() + timeout
        sent = self._pipeline is None or self._pipeline.flush(timeout)
        return self._flush_provider(deadline - monotonic()) and sent

    def shutdown(self, timeout: float) -> None:
        """Export once more and release the port. Calls in flight still reach whatever shares a destination."""
        with _setup:
            if self._closed:
                return
            self._closed = True
            _open.remove(self)
            if self._server is not None:
                self._server.release()
            if self._pipeline is not None:
                self._pipeline.stop()
        self.flush(timeout)

    def _connect(self, meter_provider: MeterProvider | None) -> None:
        settings = self._settings
        outlets: list[Outlet] = []
        if meter_provider is not None:
            self._histograms = provider.outlet_for(meter_provider)
            self._endpoint = None
            outlets.append(self._histograms)
        elif settings.metrics is not None:
            from chatobs.telemetry.metrics import pipeline  # It imports the SDK.

            self._endpoint = pipeline.outlet_for(settings.metrics.url, settings.service_name)
            outlets.append(self._endpoint)
        mirror = None
        if settings.prometheus is not False:
            outlets.append(prometheus.outlet_for(self._registry))
            mirror = workers.mirror if workers.directory() else None
        store = store_for(tuple(outlets), mirror)
        self._index = SeriesIndex(store, settings.metric_labels, Redactor(settings.redact_telemetry))
        self._provider = meter_provider

    def _settle(self) -> None:
        """Move to a global provider that has been set since, and start what this process lacks."""
        with _setup:
            if self._provider is None and (found := _global_provider()) is not None:
                self._connect(found)
                if self._pipeline is not None:
                    self._pipeline.stop()
            if self._idle:
                self._idle = False
                if self._endpoint is not None and not self._closed:
                    self._pipeline = self._endpoint.start_sending(self._settings)
                if isinstance(self._settings.prometheus, tuple) and workers.directory() is None:
                    workers.warn_if_one_of_several()

    def _flush_provider(self, timeout: float) -> bool:
        force_flush = getattr(self._provider, "force_flush", None)
        if force_flush is None or self._histograms is None or not self._histograms.used:
            return True

        def flush() -> object:
            try:
                return force_flush(timeout_millis=max(0.0, timeout) * 1000)
            except Exception as error:
                faults.warn_once("chatobs could not flush the application's metrics: %s.", faults.describe(error))
                return False

        return all_by(monotonic() + timeout, [flush])

    def _restart_in_child(self) -> None:
        self._index = self._index.emptied()
        self._pipeline, self._idle = None, True


def metrics_app(kind: Literal["asgi", "wsgi"] = "asgi") -> Any:
    """An app that answers Prometheus's scrapes, with the sum of all workers in multiprocess mode."""
    if kind not in ("asgi", "wsgi"):
        raise ValueError(f'kind must be "asgi" or "wsgi", not {kind!r}')
    from chatobs.telemetry.metrics.serving import AsgiApp, WsgiApp

    app = WsgiApp(lambda: next((metrics._registry for metrics in _open[-1:]), None))
    return app if kind == "wsgi" else AsgiApp(app)


def _global_provider() -> MeterProvider | None:
    found = get_meter_provider()
    return None if type(found).__name__ == "_ProxyMeterProvider" else found  # The API's stand-in has no public name.


def _count(kind: faults.Health, place: str) -> None:
    for metrics in _open[-1:]:
        store = metrics._index.store
        with store.lock:
            store.cell(HEALTH[kind], ()).add(1)
            store.used = True


def _restart_in_child() -> None:
    global _setup
    _setup = threading.RLock()
    for metrics in _open:
        metrics._restart_in_child()


after_fork(_restart_in_child)
