"""Totals for each model since the process started."""

import html
import sys
import threading
from collections.abc import Iterable
from dataclasses import astuple, dataclass

import msgspec

from chatobs.call.completed import CompletedCall
from chatobs.safety.forking import after_fork
from chatobs.telemetry import display
from chatobs.telemetry.redaction import label

MAX_MODELS = 200
OTHER = ("other", "other")

_HEADINGS = ("model", "provider", "calls", "errors", "mean", "max", "tokens in", "tokens out", "cost")
_SHORTEST_NAME = 8
_DROPPED_WHEN_NARROW = ("provider", "max", "mean")


@dataclass(slots=True)  # Every call changes one, and the interpreter writes plain slots faster than those of a Struct.
class Row:
    provider: str
    model: str
    calls: int = 0
    errors: int = 0
    seconds: float = 0.0
    """The time of all calls together."""
    max_seconds: float = 0.0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """USD, of the replies that could be priced."""
    unpriced: int = 0
    """Replies whose usage or price is unknown."""

    def __add__(self, other: "Row") -> "Row":
        pairs = zip(astuple(self)[2:], astuple(other)[2:], strict=True)
        total = Row(
            self.provider, self.model, *(ours if theirs is None else (ours or 0) + theirs for ours, theirs in pairs)
        )
        total.max_seconds = max(self.max_seconds, other.max_seconds)
        return total

    def cells(self) -> tuple[str, ...]:
        cost = "-" if self.cost is None else display.dollars(self.cost) + ("+" if self.unpriced else "")
        times = (display.seconds(self.seconds / self.calls), display.seconds(self.max_seconds)) if self.calls else "--"
        tokens = ("-" if count is None else f"{count:,}" for count in (self.input_tokens, self.output_tokens))
        return label(self.model), label(self.provider), f"{self.calls:,}", f"{self.errors:,}", *times, *tokens, cost


class Summary:
    """A snapshot, which prints as a table."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        merged: dict[tuple[str, str], Row] = {}
        for row in rows:
            key = (row.provider, row.model)
            merged[key] = merged.get(key, Row(*key)) + row
        self.rows = tuple(sorted(merged.values(), key=lambda row: (-(row.cost or 0), -row.calls, row.model)))

    @property
    def total(self) -> Row:
        return sum(self.rows, Row("", "total"))

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(self.rows + other.rows)

    def __bool__(self) -> bool:
        return bool(self.rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Summary) and self.rows == other.rows

    def to_json(self) -> str:
        return msgspec.json.encode(self.rows).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> "Summary":
        """Raises `ValueError` for anything but the output of `to_json`."""
        try:
            return cls(msgspec.json.decode(text, type=list[Row]))
        except msgspec.DecodeError as error:
            raise ValueError(f"expected the output of Summary.to_json(): {error}") from None

    def __repr__(self) -> str:
        return self.table(display.columns(sys.stdout))

    def table(self, columns: int | None = None) -> str:
        """Plain text. To fit into `columns`, lesser figures go first and then long names are shortened."""
        if not self.rows:
            return "No model calls yet."
        table = dict(zip(_HEADINGS, zip(_HEADINGS, *self._body(), strict=True), strict=True))

        def excess() -> int:
            return sum(max(map(display.width, cells)) + 2 for cells in table.values()) - 2 - (columns or sys.maxsize)

        for heading in _DROPPED_WHEN_NARROW:
            if excess() > 0:
                del table[heading]
        longest = max(map(display.width, table["model"]))
        if excess() > max(0, longest - _SHORTEST_NAME):
            del table["errors"]
        if (over := excess()) > 0:
            limit = max(_SHORTEST_NAME, longest - over)
            table["model"] = tuple(display.shortened(cell, limit) for cell in table["model"])
        aligned = [_aligned(cells, left=heading in _HEADINGS[:2]) for heading, cells in table.items()]
        return "\n".join([*("  ".join(line) for line in zip(*aligned, strict=True)), *self._notes()])

    def _repr_html_(self) -> str:
        if not self.rows:
            return f"<p>{self.table()}</p>"

        def line(tag: str, cells: Iterable[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(line("td", cells) for cells in self._body())
        notes = "".join(f"<p>{note}</p>" for note in self._notes())
        # The classes keep MathJax from reading the text between two dollar signs as a formula.
        opening = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<thead>{line('th', _HEADINGS)}</thead><tbody>{body}</tbody></table>{notes}"

    def _body(self) -> list[tuple[str, ...]]:
        return [row.cells() for row in ((*self.rows, self.total) if len(self.rows) > 1 else self.rows)]

    def _notes(self) -> list[str]:
        unpriced = self.total.unpriced
        return [f"Cost unknown for {unpriced:,} {'reply' if unpriced == 1 else 'replies'}."] if unpriced else []


def _aligned(cells: tuple[str, ...], left: bool) -> list[str]:
    width = max(map(display.width, cells))
    gaps = (" " * (width - display.width(cell)) for cell in cells)
    return [cell + gap if left else gap + cell for cell, gap in zip(cells, gaps, strict=True)]


class RunningTotals:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._rows: dict[tuple[str, str | None], Row] = {}
        self._lock = threading.RLock()

    def add(self, call: CompletedCall) -> None:
        """The call counts for the model that was asked last, and each model is charged its own tokens."""
        source = call.live.source
        if source.format.operation == "agent":  # Its model calls count for themselves.
            return
        rows, row = self._rows, None
        with self._lock:
            for leg in call.legs:
                key = (leg.destination.provider, leg.model)
                row = rows.get(key) or self._row(*key)
                if leg.response is not None:
                    usage = leg.response.usage
                    if usage.input_tokens is not None:
                        row.input_tokens = (row.input_tokens or 0) + usage.input_tokens
                    if usage.output_tokens is not None:
                        row.output_tokens = (row.output_tokens or 0) + usage.output_tokens
                    if leg.cost is None:
                        row.unpriced += 1
                    else:
                        row.cost = (row.cost or 0.0) + leg.cost
            row = row or self._row(source.destination.provider, source.model)
            row.calls += 1
            row.seconds += call.duration
            if call.duration > row.max_seconds:
                row.max_seconds = call.duration
            if call.outcome == "error":
                row.errors += 1

    def _row(self, provider: str, model: str | None) -> Row:
        key = (label(provider), label(model or "unknown"))
        if key not in self._rows and len(self._rows) >= MAX_MODELS:
            key = OTHER
        return self._rows.setdefault(key, Row(*key))

    def snapshot(self) -> Summary:
        with self._lock:
            return Summary(list(self._rows.values()))


SUMMARY = RunningTotals()

after_fork(SUMMARY.reset)


def summary() -> Summary:
    """Calls, errors, latency, tokens and cost for each model so far."""
    return SUMMARY.snapshot()
