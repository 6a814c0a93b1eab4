"""The default median is refused where it would erase events, such as burns or floods, that show on few dates."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from studyspec.errors import invalid_study
from studyspec.imagery.cache import Arrays
from studyspec.imagery.execution.selection import SceneSelection
from studyspec.imagery.pixels.channels import Channel
from studyspec.imagery.pixels.measures import DirectMeasure
from studyspec.spec.expression import parse_expression

PROBED = 8


def refuse_erased_events(
    selection: SceneSelection,
    node: str,
    measure: DirectMeasure,
    values: np.ndarray,
    read: Callable[..., list[Arrays]],
) -> None:
    """An event is a band leaving zero, or a condition on one band of bytes or classes coming true.

    The median erases events if it keeps fewer than half of the units' pixels that ever have one. ``values`` are
    the node's under the median. The scenes are ``read`` again only if at least half of those show nothing at all.
    """
    entry = selection.entry
    clouded = entry.preset and entry.preset.mask  # there, what passes is noise, and the median is the custom
    several = any(len(dates) > 1 for view in selection.views for dates in view.slices)
    if any(channel.around for channel in measure.channels):
        return
    if "composite" in entry.model_fields_set or clouded or not several or measure.columns:
        return
    blank = measure.per_pixel({channel: np.zeros(1, np.float32) for channel in measure.channels})
    known = np.flatnonzero(np.isfinite(values))
    empty = known[(values[known] == 0) | np.isclose(values[known], blank.item(), rtol=1e-6, atol=0)]
    if np.isnan(blank.item()) or not len(empty) or len(empty) < len(known) / 2:
        return
    # A few rows tell a quantity below a threshold, such as reflectance, from a band that rests at zero.
    events, sites = _events(selection, measure), selection.sites.of_row[empty]
    order = np.lexsort((selection.view_of_row[empty], *selection.sites.places.xy[sites].T))
    few = empty[order[:: -(-len(empty) // PROBED)]]
    for event, probed in zip(events, read(events, rows=few), strict=True):
        if np.median(np.nan_to_num(probed["values"])) > 0.5:
            continue
        kept, ever = (np.nansum(answer["values"]) for answer in read([event, event.by_date("max")]))
        if kept < ever / 2:
            name = selection.catalogue.name
            raise invalid_study(
                f"`{node}` would be read from the median over dates, which erases {1 - kept / ever:.0%} of the "
                f"pixels where `{event.channels[0].band}` shows something on some date",
                "Write `composite: max` for whether it ever happened, `sum` for how often or how much, "
                "or `median` to keep only what lasts.",
                ("imagery", name, "composite"),
            )


def _events(selection: SceneSelection, measure: DirectMeasure) -> list[DirectMeasure]:
    def nonzero(channel: Channel) -> DirectMeasure:
        return DirectMeasure(parse_expression("band != 0"), ("band",), (channel,), "mean")

    first, *others = measure.channels
    stored = selection.catalogue.scenes[0].bands[first.band]
    if not others and (first.classes or (stored.plain and stored.raster.of_bytes)):
        outcomes = measure.per_pixel({first: np.arange(-256, 2**16, dtype=np.float32)})
        if np.isin(outcomes, (0, 1)).all():
            return [replace(measure, reduce="mean")]
    return [nonzero(channel) for channel in measure.channels]
