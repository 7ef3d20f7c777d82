"""Streams that the application let go of without closing them.

A finaliser can run at any allocation, with any lock held, so it only hands the stream to a thread of ours.
"""

import gc
import weakref
from collections.abc import Callable
from threading import get_ident
from typing import Any

from chatobs.exchange.tap import Tap
from chatobs.safety.background import Worker
from chatobs.safety.coroutines import drive
from chatobs.safety.forking import after_fork

REAPER = Worker("chatobs-dropped-streams")

_open: dict[int, "weakref.ref[Tap]"] = {}
_collecting_thread: int | None = None


def _note_collection(phase: str, _: dict[str, int], get_ident: Callable[[], int] = get_ident) -> None:
    global _collecting_thread
    _collecting_thread = get_ident() if phase == "start" else None


def collecting() -> bool:
    """The cycle collector has interrupted this thread."""
    return _collecting_thread is not None and _collecting_thread == get_ident()


def watch(tap: Tap) -> None:
    """Be ready for a stream to be dropped, or to be open still at exit."""
    if not _open:
        REAPER.start()
        if _note_collection not in gc.callbacks:
            gc.callbacks.append(_note_collection)
    _open[id(tap)] = weakref.ref(tap)


def is_watched(tap: Tap) -> bool:
    return id(tap) in _open


def forget(tap: Tap) -> None:
    _open.pop(id(tap), None)


def end(tap: Tap, release: Callable[[], Any] | None = None) -> None:
    """End a dropped stream at its last read."""
    try:
        tap.close(dropped=True)
    finally:
        forget(tap)
        if release is not None:
            release()
        if tap.aftermath is not None:
            drive(tap.aftermath.run_hooks(can_wait=False))


def end_later(tap: Tap, release: Callable[[], Any] | None = None) -> None:
    REAPER.submit(lambda: end(tap, release))


def end_all() -> None:
    for tap in _live_taps():
        end_later(tap)


def _live_taps() -> list[Tap]:
    return [tap for reference in list(_open.values()) if (tap := reference()) is not None]


def _disown_all() -> None:
    for tap in _live_taps():
        tap.disown()
    _open.clear()


after_fork(_disown_all)
