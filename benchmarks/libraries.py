"""Switches one library on in this process."""

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, Literal

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import View
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

import chatobs

Metrics = Literal["provider", "view", "endpoint"]
"""A MeterProvider; one whose view makes the SDK record each value; or for chatobs an endpoint, which gets nothing."""

PEERS = {
    "otel": "opentelemetry.instrumentation.genai",
    "openllmetry": "opentelemetry.instrumentation",
    "openinference": "openinference.instrumentation",
}


class _Counter(SpanExporter):
    spans = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


def switch_on(library: str, content: bool, sampled: bool, metrics: Metrics) -> Callable[[], int]:
    """Returns a function that exports the waiting spans and says how many there have been."""
    counter, tracers = _Counter(), TracerProvider(ALWAYS_ON if sampled else ALWAYS_OFF)
    tracers.add_span_processor(BatchSpanProcessor(counter))
    meters = MeterProvider(
        [InMemoryMetricReader()], views=[View(instrument_name="gen_ai.*")] if metrics == "view" else []
    )
    os.environ["TRACELOOP_TRACE_CONTENT"] = str(content)
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY" if content else "NO_CONTENT"
    os.environ["OTEL_METRIC_EXPORT_INTERVAL"] = "86400000"
    options: dict[str, Any] = {"meter_provider": meters}
    if library == "chatobs":
        options = {"endpoint": "127.0.0.1:4318"} if metrics == "endpoint" else options
        chatobs.instrument(tracer_provider=tracers, **options)
    elif library in PEERS:
        if library == "openinference":
            hidden = () if content else ("inputs", "outputs", "input_messages", "output_messages", "llm_tools")
            config = import_module(PEERS[library]).TraceConfig(**{f"hide_{what}": True for what in hidden})
            options = {"config": config}
        for vendor in ("OpenAI", "Anthropic"):
            module = import_module(f"{PEERS[library]}.{vendor.lower()}")
            getattr(module, f"{vendor}Instrumentor")().instrument(tracer_provider=tracers, **options)

    def exported() -> int:
        tracers.force_flush()
        return counter.spans

    return exported
