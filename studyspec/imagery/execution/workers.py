"""Where chunks are measured: in this process's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from studyspec.errors import StudyError, StudyspecError
from studyspec.extras import require
from studyspec.imagery.cache import Arrays
from studyspec.imagery.downloads import read_ahead, require_fetched
from studyspec.imagery.pixels.chunks import Chunk
from studyspec.imagery.pixels.measures import DirectMeasure, Measure
from studyspec.imagery.pixels.patches import measure_patches
from studyspec.imagery.sources.interface import open_rasters

Task = tuple[Chunk, Sequence[Measure]]
CONNECT_SECONDS = 10


def in_zones(outlines: np.ndarray | None, measures: Sequence[Measure]) -> bool:
    """Whether the footprints are measured by the share of each pixel that they cover, and not as whole patches."""
    direct = [measure for measure in measures if isinstance(measure, DirectMeasure)]
    return bool(direct) and (outlines is not None or any(measure.by_histogram for measure in direct))


def measure_chunk(task: Task, advance: Callable[[int], None] = lambda done: None) -> list[Arrays]:
    chunk, measures = task
    require_fetched(chunk)
    fetched = read_ahead(chunk)
    # Once a block this large is freed, glibc keeps freed memory, and each tile's arrays are not faulted in anew.
    np.empty(31 * 2**20, np.uint8)
    bands = (band for scene in chunk.scenes for band in (*scene.bands.values(), scene.alpha) if band)
    megabytes = 16 if chunk.tiling.aligned else 256
    with open_rasters((band.raster for band in bands), megabytes, fetched) as rasters:
        if in_zones(chunk.outlines, measures):
            from studyspec.imagery.pixels.zonal import measure_zones

            return measure_zones(chunk, cast(Sequence[DirectMeasure], measures), rasters, advance)
        return measure_patches(chunk, measures, rasters, advance)


def measure_chunks(
    tasks: Sequence[Task], scheduler: str | None, advance: Callable[[int], None]
) -> Iterator[tuple[int, list[Arrays]]]:
    """Each task's position and answers, as it finishes."""
    if scheduler is None or not tasks:
        yield from ((index, measure_chunk(task, advance)) for index, task in enumerate(tasks))
        return
    distributed = require("distributed")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StudyspecError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield from _on_cluster(distributed, client, tasks, advance)


def _on_cluster(
    distributed: Any, client: Any, tasks: Sequence[Task], advance: Callable[[int], None]
) -> Iterator[tuple[int, list[Arrays]]]:
    """The scheduler gives a lost worker's chunks to another. A few are sent at a time, to bound its memory."""
    waiting, running, position = iter(enumerate(tasks)), distributed.as_completed(loop=client.loop), {}

    def submit() -> None:
        if following := next(waiting, None):
            future = client.submit(_Sent(following[1]), pure=False, key=f"imagery-{client.id}-{following[0]}")
            position[future.key] = following[0]
            running.add(future)

    for _ in range(2 * max(sum(client.nthreads().values()), 4)):
        submit()
    for future in running:
        try:
            answers = future.result()
        except (distributed.KilledWorker, distributed.client.FutureCancelledError, OSError) as error:
            raise StudyspecError(f"The Dask cluster could not finish reading the imagery: {error}") from None
        if isinstance(answers, StudyspecError):
            raise answers
        index = position[future.key]
        future.release()
        submit()
        advance(len(tasks[index][0].boxes))
        yield index, answers


class _Sent:
    """A task as one opaque callable. Dask would otherwise take its dataclasses apart, looking for futures."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __call__(self) -> list[Arrays] | StudyspecError:
        """A fault in the study is returned: raised, it would reach the caller as a bare Exception."""
        try:
            return measure_chunk(self.task)
        except StudyError as error:
            return StudyError(error.findings)
        except StudyspecError as error:
            return StudyspecError(str(error))
