"""Work spread over the machine's cores. Decoding, NumPy and the kernels all release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Answer = TypeVar("Answer")

MOST_THREADS = 8
REQUESTS = 16
"""Threads that wait for servers, which takes no core."""
_MANY_ROWS = 400_000


def thread_count() -> int:
    """$STUDYSPEC_THREADS, or the cores that this process may use."""
    if (asked := os.environ.get("STUDYSPEC_THREADS", "")).isdecimal():
        return max(int(asked), 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


@contextmanager
def thread_pool(remote: bool = False, requests: int = REQUESTS) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(requests if remote else thread_count())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads(work: Callable[[Item], Answer], items: Iterable[Item], remote: bool = False) -> list[Answer]:
    with thread_pool(remote) as pool:
        return list(pool.map(work, items))


def with_shared_inputs(
    needs: Sequence[Sequence[Key]],
    load: Callable[[Key], Item],
    work: Callable[[int, dict[Key, Item]], Answer],
) -> list[Answer]:
    """``work(i, inputs)`` for each list of ``needs``. An input is loaded once, and freed after its last use.

    The pool takes tasks in order, so a task only ever waits for loads that have already started.
    """
    last_use = {key: index for index, keys in enumerate(needs) for key in keys}
    loaded: dict[Key, Future[Item]] = {}
    running: deque[Future[Answer]] = deque()
    answers = []

    def run(index: int, inputs: dict[Key, Future[Item]]) -> Answer:
        return work(index, {key: future.result() for key, future in inputs.items()})

    with thread_pool() as pool:
        for index, keys in enumerate(needs):
            for key in (key for ahead in needs[index : index + 2] for key in ahead if key not in loaded):
                loaded[key] = pool.submit(load, key)
            running.append(pool.submit(run, index, {key: loaded[key] for key in keys}))
            for key in keys:
                if last_use[key] == index:
                    del loaded[key]
            if len(running) > thread_count():
                answers.append(running.popleft().result())
        return answers + [future.result() for future in running]


def _worth_threads(rows: int) -> bool:
    return rows >= _MANY_ROWS and thread_count() > 1


def for_each(work: Callable[[Item], Answer], items: Iterable[Item], rows: int) -> list[Answer]:
    """For work on arrays of so many ``rows``: in threads only where they are long enough to repay that."""
    return in_threads(work, items) if _worth_threads(rows) else list(map(work, items))


def both(first: Callable[[], Item], second: Callable[[], Answer], rows: int) -> tuple[Item, Answer]:
    """The answers of two such jobs. The second stays in this thread. If both fail, the first's error is raised."""
    if not _worth_threads(rows):
        return first(), second()
    with thread_pool() as pool:
        aside = pool.submit(first)
        try:
            answer = second()
        except Exception:
            aside.result()
            raise
        return aside.result(), answer
