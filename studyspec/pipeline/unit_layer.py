"""`units.gpkg`: the units' polygons with their values, for a study whose places are public."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from studyspec.data.sample import Sample
from studyspec.errors import StudyspecError
from studyspec.memory import release_freed
from studyspec.spec.plan import Plan


def places_are_public(plan: Plan, sample: Sample) -> bool:
    """Whether the units are polygons, and a replication package would hold back none of the study's inputs."""
    study, data = plan.study, plan.study.data
    if (
        sample.places is None
        or not sample.places.are_polygons
        or (data.location and data.location.displacement)
    ):
        return False
    if data.grid is None and not any(terms.restricted is False for terms in study.sources.values()):
        return False
    from studyspec.pipeline.replication.sharing import decide

    try:
        items, _ = decide(study, study.sources)
    except (StudyspecError, OSError):  # the terms cannot be settled
        return False
    read = {Path(file.name).name for file in sample.inputs}
    from_file = data.grid is not None or any(
        item.at == ("data", "table") and item.path.name in read for item in items
    )
    return from_file and not any(item.why_not for item in items)


def write_unit_layer(plan: Plan, sample: Sample, units: pd.DataFrame, path: Path) -> None:
    """``units`` is in the order of the sample. A panel's unit gets its means, and the number of its rows used."""
    import geopandas

    assert sample.places is not None
    last = np.empty(sample.unit.max() + 1, int)
    last[sample.unit] = np.arange(len(sample))
    table = units.take(last)
    if sample.time is not None:
        table = table.drop(columns=plan.study.data.time)
        for name in table.columns.drop(plan.study.data.unit, errors="ignore"):
            if name.removesuffix("_excluded") in plan.analyses and name not in plan.analyses:
                used = np.bincount(sample.unit[units[name].isna().to_numpy()], minlength=len(last))
                table = table.drop(columns=name).assign(**{f"{name.removesuffix('_excluded')}_rows": used})
            elif units[name].dtype.kind in "biuf":
                table[name] = units[name].groupby(sample.unit).mean().to_numpy()
    # A GeoPackage ignores the case of names, and keeps two of them for itself.
    taken = {"fid", "geom", "geometry"}
    for name in list(table.columns):
        own = name
        while own.casefold() in taken:
            own += "_"
        taken.add(own.casefold())
        table = table.rename(columns={name: own})
    layer = geopandas.GeoDataFrame(table, geometry=sample.places.take(last).polygons, crs=sample.places.crs)
    release_freed(len(sample))
    layer.sort_index().to_file(file := BytesIO(), driver="GPKG", layer="units", index=False)
    path.write_bytes(file.getbuffer())
