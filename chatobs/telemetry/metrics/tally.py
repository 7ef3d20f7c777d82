"""What a completed call adds to each metric."""

from chatobs.call.completed import CompletedCall
from chatobs.call.live import Leg
from chatobs.call.pricing.rates import MAX_COUNT
from chatobs.call.response import FILTERED, TRUNCATED, ChatResponse
from chatobs.telemetry.metrics.cells import Cell
from chatobs.telemetry.metrics.series import Series, SeriesIndex

Observations = list[tuple[Cell, float]]

_ANOMALY_OF = dict.fromkeys(TRUNCATED, "truncated") | dict.fromkeys(FILTERED, "filtered")
_ORDINARY = frozenset({(), ("stop",), ("end_turn",), ("tool_calls",), ("tool_use",), ("STOP",), ("completed",)})


def tally(call: CompletedCall, index: SeriesIndex, own: tuple[str, ...], standard: bool) -> Observations:
    """Add to the counters and gauges, and return what the histograms are due. Each leg is charged to its own model."""
    source, legs, duration = call.live.source, call.legs, call.duration
    operation, name = source.format.operation, source.format.span_operation
    observations: Observations = []
    call_ended = call.started + duration
    outside = duration
    accounted = True
    if not legs:
        series = index[name, source.destination.provider, source.model, own, False, standard]
    for leg in legs:
        response = leg.response
        if leg.error_type is not None and response is not None and not response.usage and not leg.chunks:
            response = None  # An error inside a 200, before any answer.
        key = name, leg.destination.provider, leg.model, own, response is not None, standard
        series = index[key]
        ended = call_ended if leg.ended is None or leg.ended > call_ended else leg.ended
        spent = ended - leg.started if ended > leg.started else 0.0
        outside -= spent
        if leg.attempts > 1 or leg.error_type is not None:
            spent -= _retries(series, leg, spent, fell_back=leg.error_type is not None and leg is not legs[-1])
        series.provider_time.add(spent)
        if leg.rate_limits:
            _rate_limits(series, leg)
        if response is not None and operation != "agent":
            gap = _reply(series, response, leg.cost, operation == "chat", observations)
            if gap and accounted:  # Once for each call, so that these can be divided by the number of calls.
                accounted = False
                series.anomalies[gap].add(1)

    if outside > 0:
        series.interceptor_time.add(outside)
    if call.outcome == "ok":
        series.ok.add(1)
        durations = series.ok_durations or series.make("ok_durations")
    else:
        series.calls[call.outcome].add(1)
        durations = series.failures[call.error_type] if call.error_type else series.durations[call.outcome]
    observations.append((durations, duration))
    if source.streaming and legs and not source.served and (first := leg.first_chunk_at) is not None:
        observations.append((series.first_chunk or series.make("first_chunk"), max(0.0, first - call.started)))
        if leg.chunks > 1 and leg.last_chunk_at is not None:
            mean = (leg.last_chunk_at - first) / (leg.chunks - 1)
            observations.append((series.per_chunk or series.make("per_chunk"), mean))
    return observations


def _retries(series: Series, leg: Leg, spent: float, fell_back: bool) -> float:
    """Count a leg's retries. Returns the part of the time `spent` on it that went to them."""
    wasted = 0.0
    if leg.attempts > 1:
        wasted = min(spent, max(0.0, leg.last_attempt_started - leg.started))
        for failure in leg.failures[: leg.attempts - 1]:
            series.retries[failure.error_type].add(1)
    if fell_back:
        wasted = spent
        series.retries["fallback"].add(1)
    if wasted:
        series.time["retries"].add(wasted)
    return wasted


def _rate_limits(series: Series, leg: Leg) -> None:
    for resource, remaining, limit in leg.rate_limits:
        if remaining is not None and 0 <= remaining <= MAX_COUNT:
            series.remaining[resource].set(remaining)
        if limit is not None and 0 <= limit <= MAX_COUNT:
            series.limit[resource].set(limit)


def _reply(
    series: Series, response: ChatResponse, cost: float | None, has_output: bool, observations: Observations
) -> str | None:
    """Count a reply's tokens, cost and ending. Returns the anomaly that keeps it from being fully priced, if any."""
    usage = response.usage
    gap = None if cost is not None else "price_unknown"
    if (count := usage.input_tokens) is not None and 0 <= count <= MAX_COUNT:
        (series.input or series.make("input")).add(count)
        observations.append((series.input_sizes or series.make("input_sizes"), count))
    else:
        gap = "usage_missing"
    if (count := usage.output_tokens) is not None and 0 <= count <= MAX_COUNT:
        (series.output or series.make("output")).add(count)
        observations.append((series.output_sizes or series.make("output_sizes"), count))
    elif has_output:
        gap = "usage_missing"
    if (count := usage.cache_read_tokens) is not None and 0 <= count <= MAX_COUNT:
        (series.cache_read or series.make("cache_read")).add(count)
    if (count := usage.cache_write_tokens) is not None and 0 <= count <= MAX_COUNT:
        (series.cache_write or series.make("cache_write")).add(count)
    if (count := usage.reasoning_tokens) is not None and 0 <= count <= MAX_COUNT:
        (series.reasoning or series.make("reasoning")).add(count)
    if cost is not None:
        (series.cost or series.make("cost")).add(cost)
    if response.finish_reasons not in _ORDINARY:
        for kind in {_ANOMALY_OF.get(reason.lower()) for reason in response.finish_reasons}:
            if kind:
                series.anomalies[kind].add(1)
    return gap
