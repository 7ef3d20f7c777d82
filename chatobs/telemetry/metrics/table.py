"""Every metric, defined once. OTLP, Prometheus, the dashboards and the docs all take their names from here."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["histogram", "counter", "updown", "gauge"]

SCOPE = "chatobs"

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
MODEL = "gen_ai.request.model"
OUTCOME = "chatobs.outcome"
ERROR_TYPE = "error.type"
TOKEN_TYPE = "gen_ai.token.type"
KIND = "kind"
REASON = "reason"
PHASE = "phase"
RESOURCE = "resource"
CALL_LABELS = (OPERATION, PROVIDER, MODEL)

UNATTRIBUTED = "unattributed"
"""The value of one of the application's labels on a call that lacks it."""
OVERFLOW = "__overflow__"
"""The value of any label that is past its cap."""

# The bounds that OpenTelemetry's GenAI conventions advise, with seconds carried on past ten minutes.
SECONDS = tuple(round(0.01 * 2**step, 2) for step in range(17))
SECONDS_PER_CHUNK = (0.00125, 0.0025, 0.005, *SECONDS[:14])
TOKEN_COUNTS = tuple(float(4**step) for step in range(14))


def prometheus_label(name: str) -> str:
    """An attribute's name as Prometheus's OTLP translation gives it."""
    return re.sub(r"[^a-zA-Z0-9]", "_", name)


@dataclass(frozen=True, slots=True, eq=False)
class Metric:
    name: str
    kind: Kind
    unit: str
    """Seconds or an annotation in braces. Prometheus would append any other unit to the name."""
    description: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()

    @property
    def prometheus_name(self) -> str:
        """The name under Prometheus's default OTLP translation, `UnderscoreEscapingWithSuffixes`."""
        unit = "_seconds" if self.unit == "s" else ""
        return self.name.replace(".", "_") + unit + ("_total" if self.kind == "counter" else "")


DURATION = Metric(
    "gen_ai.client.operation.duration",
    "histogram",
    "s",
    "Duration of a call, with its interceptors, retries and whole stream.",
    (*CALL_LABELS, OUTCOME, ERROR_TYPE),
    SECONDS,
)
TIME_TO_FIRST_CHUNK = Metric(
    "gen_ai.client.operation.time_to_first_chunk",
    "histogram",
    "s",
    "Time from the start of a streamed call to the provider's first chunk.",
    CALL_LABELS,
    SECONDS,
)
TIME_PER_OUTPUT_CHUNK = Metric(
    "gen_ai.client.operation.time_per_output_chunk",
    "histogram",
    "s",
    "Mean time between a stream's chunks, one value for each call.",
    CALL_LABELS,
    SECONDS_PER_CHUNK,
)
TOKEN_USAGE = Metric(
    "gen_ai.client.token.usage",
    "histogram",
    "{token}",
    "Input and output tokens of a reply.",
    (*CALL_LABELS, TOKEN_TYPE),
    TOKEN_COUNTS,
)
CALLS = Metric("chatobs.calls", "counter", "{call}", "Calls that have ended.", (*CALL_LABELS, OUTCOME))
TOKENS = Metric(
    "chatobs.tokens",
    "counter",
    "{token}",
    "Tokens that providers reported. Cache reads and writes are parts of input, and reasoning is a part of output.",
    (*CALL_LABELS, KIND),
)
COST = Metric("chatobs.cost.usd", "counter", "{USD}", "Spend on replies whose price is known.", CALL_LABELS)
RETRIES = Metric(
    "chatobs.retries",
    "counter",
    "{retry}",
    "Failures that were followed by another attempt or by a fallback.",
    (*CALL_LABELS, REASON),
)
TIME_SPENT = Metric("chatobs.time.spent", "counter", "s", "Time of ended calls, by phase.", (*CALL_LABELS, PHASE))
ANOMALIES = Metric(
    "chatobs.anomalies",
    "counter",
    "{anomaly}",
    "Replies that were truncated or filtered, and calls whose usage or price is unknown.",
    (*CALL_LABELS, KIND),
)
CALLS_ACTIVE = Metric("chatobs.calls.active", "updown", "{call}", "Calls in flight.", CALL_LABELS)
RATELIMIT_REMAINING = Metric(
    "chatobs.ratelimit.remaining",
    "gauge",
    "{unit}",
    "What is left of a rate limit, as the provider last said.",
    (*CALL_LABELS, RESOURCE),
)
RATELIMIT_LIMIT = Metric(
    "chatobs.ratelimit.limit",
    "gauge",
    "{unit}",
    "A rate limit, as the provider last said.",
    (*CALL_LABELS, RESOURCE),
)
INTERNAL_ERRORS = Metric(
    "chatobs.internal.errors", "counter", "{error}", "Faults that chatobs absorbed, and limits that it reached."
)
HOOKS_DROPPED = Metric("chatobs.hooks.dropped", "counter", "{hook}", "Background hooks that were dropped unrun.")

METRICS = (
    DURATION,
    TIME_TO_FIRST_CHUNK,
    TIME_PER_OUTPUT_CHUNK,
    TOKEN_USAGE,
    CALLS,
    TOKENS,
    COST,
    RETRIES,
    TIME_SPENT,
    ANOMALIES,
    CALLS_ACTIVE,
    RATELIMIT_REMAINING,
    RATELIMIT_LIMIT,
    INTERNAL_ERRORS,
    HOOKS_DROPPED,
)
HISTOGRAMS = tuple(metric for metric in METRICS if metric.kind == "histogram")
HEALTH = {"internal_error": INTERNAL_ERRORS, "hook_dropped": HOOKS_DROPPED}

OUTCOMES = ("ok", "error", "cancelled", "short_circuit", "denied")
PHASES = ("interceptors", "retries", "provider")
ANOMALY_KINDS = ("truncated", "filtered", "usage_missing", "price_unknown")
COMMON_REASONS = ("429", "500", "502", "503", "timeout", "connection", "fallback")
STARTS_AT_ZERO = {CALLS: OUTCOMES, TIME_SPENT: PHASES, ANOMALIES: ANOMALY_KINDS, RETRIES: COMMON_REASONS}
"""Values of the last label that exist from a model's first call on, so that `increase()` sees their first event."""
