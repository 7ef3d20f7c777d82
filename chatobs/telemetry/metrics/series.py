"""Finds the cells for a call's labels, once for each combination."""

from __future__ import annotations

from collections.abc import Mapping

from chatobs.call.live import LiveCall
from chatobs.telemetry.metrics import table
from chatobs.telemetry.metrics.cells import Cell, Labels
from chatobs.telemetry.metrics.store import Store
from chatobs.telemetry.metrics.table import Metric
from chatobs.telemetry.redaction import Redactor, label

MAX_REMEMBERED = 4096
_MAX_REMEMBERED_LENGTH = 1024
_IDS = frozenset({"account_id", "bot_id"})
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write", "reasoning")
_MADE_ON_FIRST_USE: dict[str, tuple[Metric, Labels]] = {
    **{kind: (table.TOKENS, ((table.KIND, kind),)) for kind in _TOKEN_KINDS},
    "cost": (table.COST, ()),
    "input_sizes": (table.TOKEN_USAGE, ((table.TOKEN_TYPE, "input"),)),
    "output_sizes": (table.TOKEN_USAGE, ((table.TOKEN_TYPE, "output"),)),
    "ok_durations": (table.DURATION, ((table.OUTCOME, "ok"),)),
    "first_chunk": (table.TIME_TO_FIRST_CHUNK, ()),
    "per_chunk": (table.TIME_PER_OUTPUT_CHUNK, ()),
}


class Cells(dict[str, Cell]):
    """A metric's cells by the value of one further label, made on first use."""

    __slots__ = ("_key", "_known", "_labels", "_metric", "_standard", "_store")

    def __init__(
        self,
        store: Store,
        metric: Metric,
        labels: Labels,
        key: str,
        known: tuple[str, ...] | None = None,
        standard: bool = True,
    ) -> None:
        """With `known`, the label takes words from outside, and all but those are capped."""
        self._store, self._metric, self._labels, self._standard = store, metric, labels, standard
        self._key, self._known = key, known
        for value in table.STARTS_AT_ZERO.get(metric, ()):
            self[value]

    def __missing__(self, value: str) -> Cell:
        labels = (*self._labels, (self._key, label(value)))
        is_capped = self._known is not None and value not in self._known
        if is_capped and not self._store.caps.admits_detail(self._metric.name, labels):
            return self._store.cell(self._metric, (*self._labels, (self._key, table.OVERFLOW)), self._standard)
        cell = self._store.cell(self._metric, labels, self._standard)
        if len(self) < 64:
            self[value] = cell
        return cell


class Series:
    """The cells of one operation, provider, model and set of the application's labels.

    Those of an ordinary call have slots of their own, since each look-up costs a call several cache misses.
    """

    __slots__ = (
        *("store", "lock", "active", "ok", "provider_time", "interceptor_time", "_identity"),
        *("calls", "retries", "time", "anomalies", "remaining", "limit", "durations", "failures"),
        *_MADE_ON_FIRST_USE,
    )

    def __init__(self, store: Store, call: Labels, own: Labels, standard: bool) -> None:
        labels = call + own
        self.store, self.lock = store, store.lock
        self.active = store.cell(table.CALLS_ACTIVE, labels)
        self.calls = Cells(store, table.CALLS, labels, table.OUTCOME)
        self.retries = Cells(store, table.RETRIES, labels, table.REASON, table.COMMON_REASONS)
        self.time = Cells(store, table.TIME_SPENT, labels, table.PHASE)
        self.anomalies = Cells(store, table.ANOMALIES, labels, table.KIND)
        self.remaining = Cells(store, table.RATELIMIT_REMAINING, labels, table.RESOURCE)
        self.limit = Cells(store, table.RATELIMIT_LIMIT, labels, table.RESOURCE)
        self.durations = Cells(store, table.DURATION, call, table.OUTCOME, standard=standard)
        self.failures = Cells(store, table.DURATION, (*call, (table.OUTCOME, "error")), table.ERROR_TYPE, (), standard)

        self.ok = self.calls["ok"]
        self.provider_time, self.interceptor_time = self.time["provider"], self.time["interceptors"]
        self.input: Cell | None = None
        self.output: Cell | None = None
        self.cache_read: Cell | None = None
        self.cache_write: Cell | None = None
        self.reasoning: Cell | None = None
        self.cost: Cell | None = None
        self.input_sizes: Cell | None = None
        self.output_sizes: Cell | None = None
        self.ok_durations: Cell | None = None
        self.first_chunk: Cell | None = None
        self.per_chunk: Cell | None = None
        self._identity = labels, call, standard

    def make(self, slot: str) -> Cell:
        """Fill a slot whose series must not exist before its first value."""
        labels, call, standard = self._identity
        metric, further = _MADE_ON_FIRST_USE[slot]
        if metric.buckets:
            cell = self.store.cell(metric, (*call, *further), standard)
        else:
            cell = self.store.cell(metric, (*labels, *further))
        setattr(self, slot, cell)
        return cell


Key = tuple[str, str, str | None, tuple[str, ...], bool, bool]
"""Operation, provider, model, the values of the application's labels, whether a model answered, and whether the
histograms go to OpenTelemetry too."""


class SeriesIndex(dict[Key, Series]):
    """Use it under the store's lock."""

    __slots__ = ("_by_labels", "_redactor", "label_keys", "store")

    def __init__(self, store: Store, keys: tuple[str, ...], redactor: Redactor) -> None:
        self.store = store
        self.label_keys = keys
        self._redactor = redactor
        self._by_labels: dict[tuple[Labels, bool], Series] = {}

    def emptied(self) -> SeriesIndex:
        return SeriesIndex(self.store, self.label_keys, self._redactor)

    def own_values(self, live: LiveCall, attributes: Mapping[str, object]) -> tuple[str, ...]:
        """This may run the application's masks, so it needs no lock and should have none."""
        values = []
        for key in self.label_keys:
            value = getattr(live, key) if key in _IDS else None
            if value is None:
                value = attributes.get(key)
            values.append((value is not None and self._redactor.label(value)) or table.UNATTRIBUTED)
        return tuple(values)

    def __missing__(self, key: Key) -> Series:
        operation, provider, model, values, answered, standard = key
        call: Labels = ((table.OPERATION, operation), (table.PROVIDER, label(provider)))
        if model:
            call += ((table.MODEL, label(model)),)
        wanted = call, tuple(zip(self.label_keys, values, strict=True))
        call, own = self.store.caps.label_sets(*wanted, answered)
        series = self._by_labels.get((call + own, standard))
        if series is None:
            series = self._by_labels[call + own, standard] = Series(self.store, call, own, standard)
            self.store.used = True
        # What overflows without an answer may yet be admitted with one, so that verdict is not kept.
        if (answered or (call, own) == wanted) and len(provider) + len(model or "") <= _MAX_REMEMBERED_LENGTH:
            if len(self) >= MAX_REMEMBERED:
                self.clear()
            self[key] = series
        return series
