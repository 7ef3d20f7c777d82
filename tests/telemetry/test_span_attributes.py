"""A span gets the same attributes as through the SDK's own method, within the same limits."""

import pytest
import wrapt
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.trace import Span, SpanLimits, TracerProvider

from chatobs.telemetry.attributes import set_valid

VALUES = {
    "model": "another",
    "text": "0123456789",
    "count": 7,
    "cost": 0.5,
    "flag": True,
    "reasons": ("stop", "length"),
}


def new_span(**limits):
    provider = TracerProvider(span_limits=SpanLimits(**limits), shutdown_on_exit=False)
    return provider.get_tracer("test").start_span("chat", attributes={"model": "first", "port": 443})


@pytest.mark.parametrize(
    "limits",
    [
        {},
        *({"max_span_attributes": most} for most in (0, 2, 6, 7, 8, SpanLimits.UNSET)),
        {"max_span_attribute_length": 4},
        {"max_attribute_length": 0},
    ],
    ids=str,
)
def test_the_sdks_limits_apply(limits):
    ours, theirs = new_span(**limits), new_span(**limits)

    set_valid(ours, VALUES)
    theirs.set_attributes(VALUES)

    assert (dict(ours.attributes), ours.dropped_attributes) == (dict(theirs.attributes), theirs.dropped_attributes)


def test_the_sdk_is_in_fact_spared_its_checks(monkeypatch):
    span = new_span()
    for method in ("_set_items", "__setitem__"):
        monkeypatch.setattr(BoundedAttributes, method, None, raising=False)

    set_valid(span, VALUES)

    assert dict(span.attributes) == {"port": 443, **VALUES}


def scrub(original, span, args, keywords):
    return original(dict.fromkeys(args[0], "scrubbed"))


@pytest.mark.parametrize("way", ["wrapt", "function", "instance", "holder"])
def test_an_application_that_scrubs_attributes_is_not_bypassed(way, monkeypatch):
    set_valid(new_span(), VALUES)
    span, original = new_span(), Span.set_attributes

    class Scrubbing(BoundedAttributes):
        def __setitem__(self, key, value):
            super().__setitem__(key, "scrubbed")

        def _set_items(self, attributes):
            super()._set_items(dict.fromkeys(attributes, "scrubbed"))

    if way == "wrapt":
        monkeypatch.setattr(Span, "set_attributes", wrapt.FunctionWrapper(original, scrub))
    elif way == "function":
        monkeypatch.setattr(Span, "set_attributes", lambda span, *args: scrub(original.__get__(span), span, args, {}))
    elif way == "instance":
        span.set_attributes = lambda *args: scrub(original.__get__(span), span, args, {})
    else:
        span._attributes = Scrubbing(128, immutable=False)

    set_valid(span, VALUES)

    assert {span.attributes[key] for key in VALUES} == {"scrubbed"}
