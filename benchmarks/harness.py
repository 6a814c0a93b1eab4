"""Times studyspec beside a peer in one run.

Each module of this package has `cases()`, which prepares its inputs and yields a Case for each comparison
and a Growth or an Interfaces for each job that is timed at two sizes.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

COMPARED = 8.0
"""The seconds that each side of a comparison gets, as in `r_peers.R`: enough to repeat a first call that imports."""


@dataclass(frozen=True)
class Case:
    name: str
    ours: Callable[[], Any]
    peer_name: str = ""
    peer: Callable[[], Any] | None = None
    agree: Callable[[Any, Any], None] | None = None
    """Asserts that our answer and the peer's are equal."""
    target: float | None = None
    """How many times faster than the peer we aim to be."""
    peer_scale: float = 1.0
    """Where the peer does only a part of the job, how many such parts the job has."""
    peer_seconds: float | None = None
    """For a peer that timed itself in another process. ``peer`` then only returns its answer."""


@dataclass(frozen=True)
class Growth:
    """One job at some size and at ten times that size."""

    name: str
    """With the smaller size, as in "matching, 10,000 rows"."""
    job: Callable[[int], Callable[[], Any]]
    """Prepares the inputs of a size, and returns the call to time."""
    size: int


@dataclass(frozen=True)
class Interfaces:
    """One study through each interface, at some size and at ten times that size."""

    name: str
    jobs: Callable[[int], list[Callable[[], Any]]]
    """Prepares the inputs of a size, and returns the calls: in memory, from files, and as a process."""
    size: int
    as_process: bool = False


def best_time(job, budget=2.0):
    """The answer, and the fastest of up to seven runs; a job that takes longer than the budget runs once."""
    times = []
    while len(times) < 7 and sum(times) < budget:
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    return answer, min(times)


def _seconds(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"


def _peak_memory(job):
    """The most that Python and numpy hold during the job, beyond its inputs. Other C libraries are not seen."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:,.0f} MB"


def _compared(case):
    answer, ours = best_time(case.ours, COMPARED)
    against = ["", ""]
    if case.peer:
        theirs, peer = best_time(case.peer, COMPARED)
        if case.agree:
            case.agree(answer, theirs)
        peer = (case.peer_seconds or peer) * case.peer_scale
        against = [_seconds(peer) + " (extrapolated)" * (case.peer_scale != 1), f"{peer / ours:.2f}×"]
    return [case.name, _seconds(ours), case.peer_name, *against, f"{case.target:.3g}×" if case.target else ""]


def _grown(case):
    times, peaks = [], []
    for size in (case.size, 10 * case.size):
        job = case.job(size)
        peaks.append(_peak_memory(job))  # this run also does the imports
        times.append(best_time(job)[1])
    return [case.name, *map(_seconds, times), f"{times[1] / times[0]:.1f}×", *peaks]


def _through(case):
    times = []
    for size in (case.size, 10 * case.size):
        jobs = case.jobs(size)[: 2 + case.as_process]
        if size == case.size:
            jobs[0]()  # the imports
        times.append([_seconds(best_time(job, 0.15)[1]) for job in jobs])
    return [case.name, *map("; ".join, zip(*times, strict=True)), *[""] * (not case.as_process)]


TABLES = {
    Interfaces: (_through, ["Study; and at ten times", "`ss.fit`", "`ss.run` and `save`", "`studyspec run`"]),
    Case: (_compared, ["Case", "studyspec", "Peer", "Peer's time", "Ratio", "Target"]),
    Growth: (_grown, ["Job", "Time", "At ten times the size", "Growth", "Memory", "At ten times the size"]),
}


def print_table(cases: Iterable[Case | Growth | Interfaces]):
    shown = None
    for case in cases:
        measure, header = TABLES[type(case)]
        if header is not shown:
            print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
            shown = header
        print("| " + " | ".join(measure(case)) + " |", flush=True)
