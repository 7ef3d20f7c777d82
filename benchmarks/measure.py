"""Times one scenario: a forked worker for each library, taking turns on one core."""

import gc
import logging
import multiprocessing
import statistics
import time
import warnings
from contextlib import ExitStack
from multiprocessing.connection import Connection

import chatobs
from benchmarks.libraries import PEERS, switch_on
from benchmarks.scenarios import Scenario

_LEAST_ROUNDS = 5


def _work(scenario: Scenario, library: str, pipe: Connection) -> None:
    """Answer each request with the CPU microseconds of one call, or with `None` if calls are not being recorded."""
    exported = switch_on(library.removesuffix(" alone"), scenario.content, scenario.sampled, scenario.metrics)
    if library in PEERS:  # Some warn on every call, which would bury the table.
        warnings.simplefilter("ignore")
        logging.disable()
    if library == "chatobs":
        chatobs.GlobalChatInterceptors.add(*scenario.interceptors)
    run = (scenario.work if library != "bare" else scenario.bare_work or scenario.work)()
    calls = 0
    while pipe.recv():
        started = time.process_time()
        run(scenario.calls)
        spans = exported()
        spent = time.process_time() - started
        if not calls:
            gc.collect()
            gc.freeze()  # Or a full collection of the imported modules would land in someone's round.
        calls += scenario.calls
        valid = spans == (calls if scenario.has_spans and library != "bare" else 0)
        pipe.send(spent / scenario.calls * 1e6 if valid else None)


def measure(scenario: Scenario, seconds: float, with_peers: bool) -> dict[str, float]:
    """Microseconds for each call: the whole of it under "bare", and what each library adds to that."""
    others = {"peers": list(PEERS) if with_peers else [], "bare": [], "chatobs": ["chatobs alone"]}[scenario.against]
    with ExitStack() as stack:
        pipes = {}
        for library in ("bare", "chatobs", *others):
            pipes[library], theirs = multiprocessing.Pipe()
            worker = multiprocessing.get_context("fork").Process(target=_work, args=(scenario, library, theirs))
            worker.start()
            theirs.close()
            stack.callback(worker.join)
            stack.callback(worker.kill)

        def play_round() -> dict[str, float]:
            times = {}
            for library, pipe in list(pipes.items()):
                pipe.send(True)
                times[library] = pipe.recv()
                if times[library] is None and library in PEERS:
                    del pipes[library]
                elif times[library] is None:
                    raise RuntimeError(f"{scenario.name}: {library} did not give one span for each call")
            return times

        for _ in range(3):
            play_round()
        rounds: list[dict[str, float]] = []
        deadline = time.monotonic() + seconds
        while len(rounds) < _LEAST_ROUNDS or time.monotonic() < deadline:
            rounds.append(play_round())
    added = {name: statistics.median(times[name] - times["bare"] for times in rounds) for name in pipes}
    return added | {"bare": statistics.median(times["bare"] for times in rounds)}
