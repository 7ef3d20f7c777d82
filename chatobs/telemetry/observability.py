"""The `chat-observability` interceptor."""

import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import Token
from functools import partial
from time import perf_counter, time_ns
from typing import Any

from msgspec import Struct
from opentelemetry import context as otel_context
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanContext, SpanKind, set_span_in_context

from chatobs.call.completed import CompletedCall, Outcome
from chatobs.call.context import ChatContext
from chatobs.call.live import LiveCall
from chatobs.call.response import ChatResponse
from chatobs.chain.interceptor import Chain, Observer
from chatobs.chain.listener import ForwardingListener, Stream, StreamListener
from chatobs.safety import faults
from chatobs.telemetry import content, overlap, spans
from chatobs.telemetry.attributes import set_valid
from chatobs.telemetry.pipeline import DROPPED_CALLS, Pipeline
from chatobs.telemetry.summary import SUMMARY

Watcher = Callable[[CompletedCall], None]

_NOT_COUNTED = object()
_CLIENT, _SERVER = SpanKind.CLIENT, SpanKind.SERVER  # Reading an enum's member runs Python code.


class Observability(Observer):
    def __init__(self) -> None:
        self.pipeline: Pipeline | None = None
        self.watchers: list[Watcher] = []
        """Told of each call that was observed."""

    def intercept_stream(self, context: ChatContext, listener: StreamListener, chain: Chain) -> Any:
        return self.intercept(context, chain, listener)

    async def intercept(self, context: ChatContext, chain: Chain, listener: StreamListener | None = None) -> Any:
        pipeline, live, current = self.pipeline, context.call, otel_context.get_current()
        is_call = live.source.format.name != "http"  # The middleware also sees requests that are no run.
        if (
            pipeline is None
            or not pipeline.settings.observe
            or not is_call
            or (current and spans.is_suppressed(current))
        ):
            return await chain.proceed(context, listener)
        observation = _Observation(pipeline, live, self.watchers, len(live.legs), time_ns(), perf_counter())
        inner = observation.begin(current)
        token = None if inner is None else otel_context.attach(inner)
        try:
            result = await chain.proceed(context, None if listener is None else _UntilClosed(listener, observation))
        except BaseException as error:
            if token is not None:
                # A dropped coroutine is closed in whichever context collects it, where `detach` would log an error.
                with suppress(ValueError):
                    token.var.reset(token) if isinstance(token, Token) else otel_context.detach(token)
            if not isinstance(error, GeneratorExit):
                observation.end(None, error)
            elif not sys.is_finalizing():
                DROPPED_CALLS.submit(partial(observation.end, None, GeneratorExit(), None, perf_counter()))
            raise
        if token is not None:
            otel_context.detach(token)
        if listener is None:
            observation.end(result)
        return result


class _UntilClosed(ForwardingListener):
    def __init__(self, listener: StreamListener, observation: "_Observation") -> None:
        self.listener = listener
        self._observation = observation

    def on_close(self, stream: Stream) -> None:
        response = None
        try:
            response = stream.response
        except Exception as error:
            faults.report("stream", error)
        self._observation.end(response, stream.error, stream.outcome, stream.ended)
        self.listener.on_close(stream)


class _Observation(Struct, eq=False):
    """One call, from the start of its span to its record in every output. A fault in one output spares the rest."""

    pipeline: Pipeline
    live: LiveCall
    watchers: list[Watcher]
    first_leg: int
    start_ns: int
    started: float
    span: Span | None = None
    span_context: SpanContext | None = None
    metrics_token: object = _NOT_COUNTED
    standard: bool = True
    """No other library records this call's tokens and the standard histograms."""
    ended: bool = False

    def begin(self, current: Context) -> Context | None:
        """Returns the context for the rest of the chain, if it differs."""
        try:
            self.metrics_token = self.pipeline.metrics.started(self.live)
        except Exception as error:
            faults.report("metrics", error)
        try:
            return self._start_span(current)
        except Exception as error:
            faults.report("span", error)
            return None

    def _start_span(self, current: Context) -> Context | None:
        live, source = self.live, self.live.source
        if current:
            if (claimed := overlap.claim_otel_call(current, source.format.operation)) is not None:
                self.standard = False
                return claimed
            self.standard = not overlap.parent_counts_tokens(current, source.format.operation)
        if (tracer := self.pipeline.tracer()) is None:
            return None
        name, attributes = spans.opening(source, source.destination, source.model)
        kind = _SERVER if source.served else _CLIENT
        span = self.span = tracer.start_span(name, current, kind, attributes.copy(), start_time=self.start_ns)
        span_context = span.get_span_context()
        if span_context.is_valid:
            self.span_context, live.traced = span_context, True
        if self.pipeline.settings.capture_content and span.is_recording():
            live.keep_content = True
        return set_span_in_context(span, current)

    def end(
        self,
        response: ChatResponse | None,
        error: BaseException | None = None,
        outcome: Outcome | None = None,
        ended: float | None = None,
    ) -> None:
        if self.ended:
            return
        self.ended = True
        pipeline = self.pipeline
        try:
            call = CompletedCall.of(self.live, response, error, outcome, self.started, ended, self.first_leg)
        except Exception as fault:
            faults.report("call", fault)
            return
        if self.span is not None:
            self._end_span(self.span, call)
        try:
            if self.metrics_token is not _NOT_COUNTED:
                pipeline.metrics.record(call, self.metrics_token, self.span_context, self.standard)
        except Exception as fault:
            faults.report("metrics", fault)
        try:
            SUMMARY.add(call)
            if (console := pipeline.console) is not None:
                console.write(call, self.span_context)
        except Exception as fault:
            faults.report("console", fault)
        for watcher in self.watchers:
            try:
                watcher(call)
            except Exception as fault:
                faults.report("watcher", fault)

    def _end_span(self, span: Span, call: CompletedCall) -> None:
        pipeline = self.pipeline
        try:
            if span.is_recording():
                attributes = spans.describe(span, call, pipeline, self.start_ns, self.standard)
                if pipeline.settings.capture_content:
                    content.capture(call, span, attributes, pipeline.redactor, pipeline.settings.content_on)
                set_valid(span, attributes)
        except Exception as fault:
            faults.report("span", fault)
        try:
            span.end(self.start_ns + int(call.duration * 1e9))
        except Exception as fault:
            faults.report("span", fault)


OBSERVABILITY = Observability()
