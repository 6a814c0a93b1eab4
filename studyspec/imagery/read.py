"""The imagery stage: from a plan and its sample to direct values and features."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from studyspec.data.sample import Sample
from studyspec.imagery.downloads import Download, Remote, lacking
from studyspec.imagery.execution.counts import stored_pixels
from studyspec.imagery.execution.events import refuse_erased_events
from studyspec.imagery.execution.extents import beyond_scenes
from studyspec.imagery.execution.jobs import Job, chunks_of, run_job
from studyspec.imagery.execution.row_values import (
    for_each_setting,
    row_parts,
    with_mask,
)
from studyspec.imagery.execution.scaled_twice import refuse_scaling_twice
from studyspec.imagery.execution.thresholds import refuse_other_units
from studyspec.imagery.pixels.measures import (
    DirectMeasure,
)
from studyspec.imagery.readings import PARTLY_OUTSIDE, Coverage, Readings
from studyspec.imagery.sources.scenes import Scene
from studyspec.imagery.stage import Stage
from studyspec.spec.plan import Plan


def read_imagery(
    plan: Plan,
    sample: Sample,
    nodes: Sequence[str],
    *,
    scheduler: str | None = None,
    like: Sample | None = None,
) -> Readings:
    """Measure these nodes for every row. ``scheduler`` is the address of a Dask cluster.

    With ``like``, another sample of the study, the pixels have its size and the encoders are those fitted to it,
    so that the features of the two can be compared.
    """
    stage = Stage(plan, sample, Stage(plan, like) if like else None)
    values, features, coverage, examples, views = {}, {}, {}, {}, {}
    viewed = set() if like else plan.viewed_twice
    run = partial(run_job, used=stage.used, scheduler=scheduler)
    for name in dict.fromkeys(str(plan.nodes[node].imagery) for node in nodes):
        selection, sides = stage.selection(name), []
        row_masked = row_parts(selection.catalogue, selection.catalogue.mask)
        incomplete, least = selection.incomplete, np.broadcast_to(1.0, len(sample))
        for job, measures in stage.jobs(name, [node for node in nodes if plan.nodes[node].imagery == name]):
            halves = {
                node: stage.encoding(name).features(node, halves=True) for node in measures if node in viewed
            }
            distinct = list(dict.fromkeys([*chain(*measures.values()), *halves.values()]))
            for node in measures:
                if (direct := plan.nodes[node].direct) and direct.value:
                    extremes = partial(run, with_mask(job, None) if row_masked else job)
                    at = plan.measure_at(node, "value")
                    refuse_scaling_twice(selection.catalogue, direct.value, at)
                    refuse_other_units(selection.catalogue, direct.value, stage.columns, extremes, at)
            node = next(iter(measures))
            if columns := stage.swept_columns(name, node):
                answers = for_each_setting(job, partial(stage.measures, name, node), columns, run)
            else:
                answers = run(job, distinct)
            results = dict(zip(distinct, answers, strict=True))
            for node, halved in halves.items():
                views[node] = results[halved]["values"].reshape(len(sample.table), 2, -1)
            sides.append(job.footprints.side)
            if job.weights:
                incomplete = np.where(incomplete == "", job.weights.selection.incomplete, incomplete)
            for node, own in measures.items():
                for measure in own:
                    measured, usable = results[measure]["values"], results[measure]["usable"]
                    if job.weights:
                        unweighted = job.weights.selection.incomplete != ""
                        measured[unweighted], usable = np.nan, np.where(unweighted, 0, usable)
                    if isinstance(measure, DirectMeasure) and plan.nodes[node].direct and not columns:
                        refuse_erased_events(selection, node, measure, measured, partial(run, job))
                    measured[usable < selection.entry.min_usable] = np.nan
                    totalled = (direct := plan.nodes[node].direct) and direct.reduce in ("sum", "area")
                    if totalled and len(beyond := beyond_scenes(job, usable)):
                        measured[beyond], incomplete = np.nan, incomplete.copy()
                        incomplete[beyond] = PARTLY_OUTSIDE
                    least = np.minimum(least, usable) if usable.min() < 1 else least
                if (direct := plan.nodes[node].direct) and direct.onnx:
                    values[node] = _counted(measured, direct.reduce, job)
                elif direct:
                    assert isinstance(measure, DirectMeasure)
                    values[node] = (
                        measured * stored_pixels(job, measure) if direct.reduce == "sum" else measured
                    )
                elif isinstance(measure, DirectMeasure):
                    features[node] = np.column_stack([results[band]["values"] for band in own]).astype(
                        np.float32
                    )
                    features[node][np.isnan(features[node]).any(axis=1)] = np.nan
                else:
                    features[node] = measured
                    if like is None:
                        examples[name] = stage.encoding(name).examples()
        chips = selection.chips
        coverage[name] = Coverage(
            least,
            selection.sites.by_row(np.fmax.reduce(sides) * (np.nan if chips and not chips.pixel else 1)),
            chips.pixel if chips else max(stage.resolution(name), selection.native.resolution),
            selection.shown.first,
            selection.shown.last,
            tuple(_record(scene) for scene in selection.catalogue.scenes if scene in stage.used.scenes),
            selection.sites.by_row(job.footprints.single_pixels, -1),
            incomplete,
            selection.partly,
            left_out=selection.catalogue.left_out,
            patched=selection.entry.patch is not None,
            chip=selection.sites.of_row if chips else None,
        )
    return Readings(values, features, coverage, tuple(dict.fromkeys(stage.inputs())), examples, views)


def read_patches(
    plan: Plan, sample: Sample, node: str, rows: np.ndarray
) -> tuple[list[np.ndarray], tuple[str, ...], Callable[[np.ndarray], np.ndarray]]:
    """The patches (slices, bands, height, width) of some rows of an encoded node; their bands; its encoder."""
    encoding = Stage(plan, sample).encoding(str(plan.nodes[node].imagery))
    encode = encoding.features(node).encode
    assert encode is not None
    return encoding.patches(np.asarray(rows)), encoding.job.selection.catalogue.visible, encode


def find_downloads(plan: Plan, sample: Sample) -> dict[str, Download]:
    """For each entry of `imagery` that nodes read, the remote blocks under the units that the cache lacks."""
    stage, jobs = Stage(plan, sample), dict[str, list[Job]]()
    for node_name, node in plan.nodes.items():
        if node.reads_pixels:
            name = str(node.imagery)
            if stage.direct_measures(name, node_name):
                own = [job for job, _ in stage.jobs(name, [node_name])]
            else:
                own = [Job(stage.selection(name), stage.footprints(name, encoded=True))]
            known = jobs.setdefault(name, [])
            known += [job for job in own if not any(_same_ground(job, other) for other in known)]
    return {name: lacking(chunk for job in own for chunk in chunks_of(job)) for name, own in jobs.items()}


def _same_ground(job: Job, other: Job) -> bool:
    return job.footprints is other.footprints and not (job.weights or other.weights)


def _counted(counts: np.ndarray, reduce: str, job: Job) -> np.ndarray:
    """From what a model counted in each row's patch, and the usable pixels there."""
    found, pixels = counts.astype(float).T
    if reduce == "area":
        return found * job.selection.sites.by_row(job.footprints.pixel_area) / 1e4
    return found / pixels if reduce == "mean" else found


def _record(scene: Scene) -> dict[str, Any]:
    days = {"date": str(scene.span.first), "end": str(scene.span.last)} if scene.span else {}
    files = {"files": list(dict.fromkeys(raster.name for raster in scene.rasters))}
    remote = [raster.address for raster in scene.rasters if isinstance(raster.address, Remote)]
    if pins := [file.fingerprint for file in remote if file.access.archive]:
        files["fingerprints"] = pins
    return {"name": scene.name, **days, **files, **scene.facts}
