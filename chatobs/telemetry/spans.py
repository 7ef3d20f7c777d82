"""What goes on a span. Only the attributes written here leave the process."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, StatusCode

from chatobs.call.completed import CompletedCall, outcome_of
from chatobs.call.errors import ProviderError
from chatobs.call.live import CallSource, Destination, Leg, LiveCall
from chatobs.safety import faults
from chatobs.telemetry import names
from chatobs.telemetry.redaction import LABELS, Redactor, identifier, label

if TYPE_CHECKING:
    from chatobs.telemetry.pipeline import Pipeline

Attributes = dict[str, Any]

MAX_ITEMS = 128
"""The length of a list attribute."""
_TOO_LARGE = 2**63
_USAGE = tuple(names.USAGE.items())


def opening(source: CallSource, destination: Destination, model: str | None) -> tuple[str, Attributes]:
    """A span's name and first attributes. The result is shared: do not change it."""
    return _opening(source.format.span_operation, destination, model and LABELS[model], source.streaming)


@lru_cache(maxsize=512)
def _opening(operation: str, destination: Destination, model: str | None, streaming: bool) -> tuple[str, Attributes]:
    attributes: Attributes = {
        names.OPERATION: operation,
        names.PROVIDER: label(destination.provider),
        names.REQUEST_MODEL: model,
        names.SERVER_ADDRESS: label(destination.host),
        names.SERVER_PORT: destination.port,
        names.REQUEST_STREAM: streaming,
    }
    return f"{operation} {model}" if model else operation, {key: value for key, value in attributes.items() if value}


def describe(span: Span, call: CompletedCall, pipeline: Pipeline, start_ns: int, with_usage: bool) -> Attributes:
    """Give a recording span its final name, events and status, and return the attributes that it lacks."""
    live, legs = call.live, call.legs
    source = live.source
    attributes: Attributes = {names.OUTCOME: call.outcome}
    attempts = 0
    for leg in legs:
        if leg.failures:
            _add_failures(span, leg, attempts, start_ns - int(call.started * 1e9))
        attempts += leg.attempts
    attributes[names.ATTEMPTS] = attempts
    if legs:
        leg = legs[-1]
        if leg.model != source.model or leg.destination != source.destination:
            name, rerouted = opening(source, leg.destination, leg.model)
            span.update_name(name)
            attributes |= rerouted
        _add_exchange(attributes, leg, call)
        # A served run's usage repeats that of the model calls beneath it.
        if with_usage and not source.served:
            for field, key in _USAGE:
                if (count := getattr(call.usage, field)) is not None and count < _TOO_LARGE:
                    attributes[key] = count
        if call.cost is not None:
            attributes[names.COST] = call.cost
    if call.error_type is not None:
        attributes[names.ERROR_TYPE] = label(call.error_type)
        span.set_status(StatusCode.ERROR)
    if live.interceptors:
        attributes[names.INTERCEPTORS] = _labels(live.interceptors)
    add_caller(attributes, live, call.attributes, pipeline.exported_keys, pipeline.redactor)
    if source.format.operation == "agent" and names.BOT_ID in attributes:
        attributes[names.AGENT_NAME] = attributes[names.BOT_ID]
        span.update_name(f"{source.format.span_operation} {attributes[names.BOT_ID]}")
    return attributes


def _labels(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(LABELS.__getitem__, values[:MAX_ITEMS]))


def _add_exchange(attributes: Attributes, leg: Leg, call: CompletedCall) -> None:
    for parameter, value in leg.parameters.items():
        if parameter != "choice_count" or value != 1:  # The convention has it only for another number.
            attributes[names.PARAMETERS[parameter]] = value
    if leg.request_id:
        attributes[names.REQUEST_ID] = identifier(leg.request_id)
    if leg.first_chunk_at is not None and call.streaming:
        attributes[names.TIME_TO_FIRST_CHUNK] = leg.first_chunk_at - call.started
    if (response := leg.response) is None:
        return
    if response.id:
        attributes[names.RESPONSE_ID] = identifier(response.id)
    if response.model:
        attributes[names.RESPONSE_MODEL] = LABELS[response.model]
    if response.finish_reasons:
        attributes[names.FINISH_REASONS] = _labels(response.finish_reasons)
    if response.tool_names:
        attributes[names.TOOL_CALLS] = _labels(response.tool_names)
    if response.dimensions:
        attributes[names.DIMENSIONS] = response.dimensions


def _add_failures(span: Span, leg: Leg, attempts_before: int, clock_offset_ns: int) -> None:
    for number, failure in enumerate(leg.failures, attempts_before + 1):
        attributes: Attributes = {names.ERROR_TYPE: label(failure.error_type), names.ATTEMPT: number}
        if leg.model:
            attributes[names.REQUEST_MODEL] = label(leg.model)
        span.add_event(names.FAILED_ATTEMPT_EVENT, attributes, clock_offset_ns + int(failure.at * 1e9))


def add_caller(
    attributes: Attributes, live: LiveCall, given: Mapping[str, Any], exported: tuple[str, ...], redactor: Redactor
) -> None:
    """The ids of a call, and those of its attributes that the application chose to export."""
    if live.account_id is not None:
        attributes[names.USER_ID] = redactor.label(live.account_id)
    if live.conversation_id is not None:
        attributes[names.CONVERSATION_ID] = redactor.label(live.conversation_id)
    if live.bot_id is not None:
        attributes[names.BOT_ID] = redactor.label(live.bot_id)
    if live.turn_id is not None:
        attributes[names.TURN_ID] = redactor.label(live.turn_id)
    for key in exported:
        value = given.get(key)
        if value is None and key in ("account_id", "bot_id"):
            value = getattr(live, key)
        if value is not None:
            attributes[names.ATTRIBUTE_PREFIX + key] = _scalar(value, redactor)


def _scalar(value: object, redactor: Redactor) -> object:
    is_number = type(value) in (bool, float) or (type(value) is int and -_TOO_LARGE <= value < _TOO_LARGE)
    return value if is_number else redactor.label(value)


def start_internal(pipeline: Pipeline | None, name: str, attributes: Mapping[str, object]) -> Span:
    """A span for a scope or a tool. With nowhere to send it, a stand-in for the current span."""
    try:
        observed = pipeline is not None and pipeline.settings.observe and not is_suppressed(context.get_current())
        if pipeline is not None and observed and (tracer := pipeline.tracer()) is not None:
            redactor = pipeline.redactor
            safe: Attributes = {key: _scalar(value, redactor) for key, value in attributes.items() if value is not None}
            return tracer.start_span(redactor.label(name), kind=SpanKind.INTERNAL, attributes=safe)
    except Exception as error:
        faults.report("span", error)
    current = trace.get_current_span().get_span_context()
    return trace.NonRecordingSpan(current) if current.is_valid else INVALID_SPAN


def end_internal(span: Span, error: BaseException | None) -> None:
    """An exception's text may quote a prompt or a key, so only its class is recorded."""
    try:
        if error is not None and outcome_of(error) == "error":
            kind = error.error_type if isinstance(error, ProviderError) else type(error).__name__
            span.set_attribute(names.ERROR_TYPE, label(kind))
            span.set_status(StatusCode.ERROR)
        span.end()
    except Exception as fault:
        faults.report("span", fault)


def is_suppressed(current: context.Context) -> bool:
    """OpenTelemetry's instrumentors honour both spellings of the key."""
    return bool(current.get(context._SUPPRESS_INSTRUMENTATION_KEY) or current.get("suppress_instrumentation"))
